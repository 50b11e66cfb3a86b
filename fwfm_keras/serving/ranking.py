"""Scores many items for one context."""

import itertools
from typing import Any

import tensorflow as tf

from fwfm_keras import layers
from fwfm_keras.data.tensors import as_read
from fwfm_keras.fields import FIRST_ID
from fwfm_keras.fields.joint import low_bits
from fwfm_keras.fields.lookup import TokenTable
from fwfm_keras.serving.catalog import Catalog
from fwfm_keras.serving.mixed import MixedTowers
from fwfm_keras.serving.scorer import Scorer
from fwfm_keras.serving.sides import CONTEXT, ITEM, MIXED, Columns, Sides, concat
from fwfm_keras.serving.towers import Towers, quadratic_heads

_map = tf.nest.map_structure


class Ranker:
    """Scores `(batch, N)` item keys for each label, through towers if the model has them.

    A key that is not in the catalogue is scored as an item whose values are all out-of-vocabulary.

    Attributes:
        state: The tables and variables that a SavedModel must track.
    """

    def __init__(self, scorer: Scorer, catalog: Catalog) -> None:
        self._scorer, self.sides = scorer, Sides(scorer.encoder, catalog)
        self.towers = _towers(scorer, self.sides)
        # Keys are looked up like tokens, so the reserved ids' rows come first.
        pieces = itertools.chain([self.sides.unseen(ITEM, FIRST_ID)], self.sides.encode_items())
        items = self.towers.items(pieces) if self.towers else concat(list(pieces))
        self._items = _map(lambda table: tf.Variable(table, trainable=False), items)
        self._keys = TokenTable([catalog.keys])
        self._dense = {
            name: _item_table([columns[name] for columns in self.sides.item_columns()])
            for name in scorer.dense.sizes
            if name in catalog.item_fields
        }
        self.state = [self._keys, *tf.nest.flatten(self._items), *self._dense.values()]
        if self.sides.mixed:
            self._key_parts = _item_table(
                list(map(self.sides.key_parts, self.sides.item_columns()))
            )
            self.state.append(self._key_parts)

    def __call__(self, context: Columns, candidates: tf.Tensor) -> dict[str, tf.Tensor]:
        rows = self._keys(as_read(candidates), 0)
        mixed = [self._mixed(context, rows)] if self.sides.mixed else []
        if self.towers:
            by_head = self.towers.scores(context, tf.gather(self._items, rows), *mixed)
            scores = self._scorer.by_label(by_head)
        else:
            scores = self._scorer(self._inputs(context, rows, mixed))
        return {label: tf.reshape(own, tf.shape(rows)) for label, own in scores.items()}

    def _inputs(self, context: Columns, rows: tf.Tensor, mixed: list[Any]) -> Any:
        """Builds the whole model's inputs for each context with each of its items."""
        shape, dense = tf.shape(rows), self._scorer.dense
        owners = tf.reshape(tf.broadcast_to(tf.range(shape[0])[:, None], shape), [-1])
        rows = tf.reshape(rows, [-1])
        encoded = self.sides.join(
            _map(lambda slots: tf.gather(slots, owners), self.sides.encode(CONTEXT, context)),
            _map(lambda slots: tf.gather(slots, rows), self._items),
            *mixed,
        )
        numbers = {name: tf.gather(table, rows) for name, table in self._dense.items()}
        numbers |= {name: tf.gather(context[name], owners) for name in dense.sizes.keys() - numbers}
        return dense.join(encoded, numbers)

    def _mixed(self, context: Columns, rows: tf.Tensor) -> Any:
        """Encodes the mixed fields of each context with each of its items."""
        sides = self.sides
        keys = low_bits(sides.key_parts(context)[:, None] + tf.gather(self._key_parts, rows))
        encoded = sides.encode_mixed(tf.reshape(keys, [-1, len(sides.mixed)]))
        # A hashed cross would put an unknown item into some trained bucket.
        is_known = tf.reshape(rows >= FIRST_ID, [-1, 1])
        return _map(lambda *both: tf.where(is_known, *both), encoded, sides.unseen(MIXED, 1))


def _towers(scorer: Scorer, sides: Sides) -> Towers | None:
    if not (found := quadratic_heads(scorer.model, sides)):
        return None
    if not sides.mixed:
        return Towers(scorer.model, scorer.encoder, sides.catalog)
    # FeLV multiplies two pooled vectors, so it is not linear in a field's values.
    if any(isinstance(head.linear.layer, layers.LinearFeLV) for head in found.values()):
        return None
    return MixedTowers(scorer.model, scorer.encoder, sides.catalog)


def _item_table(blocks: list[tf.Tensor]) -> tf.Variable:
    """Returns a row for each item, after rows of zeros for the reserved ids."""
    reserved = tf.zeros([FIRST_ID, *blocks[0].shape[1:]], blocks[0].dtype)
    return tf.Variable(tf.concat([reserved, *blocks], 0), trainable=False)
