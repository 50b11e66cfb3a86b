"""Scores many items for one context."""

from typing import Any

import keras
import tensorflow as tf

from fwfm_keras import layers
from fwfm_keras.data.tensors import as_read
from fwfm_keras.fields import FIRST_ID, FieldEncoder
from fwfm_keras.fields.joint import low_bits
from fwfm_keras.fields.lookup import TokenTable
from fwfm_keras.models.structure import read
from fwfm_keras.serving.catalog import Catalog
from fwfm_keras.serving.mixed import MixedTowers
from fwfm_keras.serving.sides import ITEM, Columns, Sides, concat
from fwfm_keras.serving.towers import Towers, quadratic_terms

_map = tf.nest.map_structure


class Ranker:
    """Scores `(batch, N)` item keys, through towers if the model has them.

    A key that is not in the catalogue is scored as an item whose values are all out-of-vocabulary.

    Attributes:
        state: The tables and variables that a SavedModel must track.
    """

    def __init__(self, model: keras.Model, encoder: FieldEncoder, catalog: Catalog) -> None:
        self._model, self.sides = model, Sides(encoder, catalog)
        self.towers: Towers | None = None
        terms = quadratic_terms(model, encoder)
        if terms and not self.sides.mixed:
            self.towers = Towers(model, encoder, catalog)
        # FeLV multiplies two pooled vectors, so it is not linear in a field's values.
        elif terms and not isinstance(terms[1].layer, layers.LinearFeLV):
            self.towers = MixedTowers(model, encoder, catalog)
        self._activation = read(model).activation or tf.identity
        # Keys are looked up like tokens, so the reserved ids' rows come first.
        items = concat([self.sides.unseen(ITEM, FIRST_ID), self.sides.encode_items()])
        items = self.towers.items(items) if self.towers else items
        self._items = _map(lambda table: tf.Variable(table, trainable=False), items)
        self._keys = TokenTable([catalog.keys])
        self.state = [self._keys, *tf.nest.flatten(self._items)]
        if self.sides.mixed:
            parts = tf.concat(list(map(self.sides.key_parts, self.sides.item_columns())), 0)
            # With a part of 0, an unknown item gives keys that were never seen.
            self._key_parts = tf.Variable(tf.pad(parts, [(FIRST_ID, 0), (0, 0)]), trainable=False)
            self.state.append(self._key_parts)

    def __call__(self, context: Columns, candidates: tf.Tensor) -> tf.Tensor:
        rows = self._keys(as_read(candidates), 0)
        shape, mixed = tf.shape(rows), [self._mixed(context, rows)] if self.sides.mixed else []
        if self.towers:
            queries, items = self.towers.query(context), tf.gather(self._items, rows)
            return tf.reshape(self._activation(self.towers.logits(queries, items, *mixed)), shape)
        owners = tf.reshape(tf.broadcast_to(tf.range(shape[0])[:, None], shape), [-1])
        inputs = self.sides.join(
            _map(lambda slots: tf.gather(slots, owners), self.sides.encoder.rules(context)),
            _map(lambda slots: tf.gather(slots, tf.reshape(rows, [-1])), self._items),
            *mixed,
        )
        return tf.reshape(tf.cast(self._model(inputs, training=False), tf.float32), shape)

    def _mixed(self, context: Columns, rows: tf.Tensor) -> Any:
        """Encodes the mixed fields of each context with each of its items."""
        sides = self.sides
        keys = low_bits(sides.key_parts(context)[:, None] + tf.gather(self._key_parts, rows))
        keys = tf.reshape(keys, [-1, len(sides.mixed)])
        return sides.encoder.rules.encode(sides.mixed, keys)._asdict()
