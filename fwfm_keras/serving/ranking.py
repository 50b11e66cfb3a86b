"""Scores many items for one context."""

from collections.abc import Iterator, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from fwfm_keras import layers
from fwfm_keras.data.tensors import as_read, to_tensor
from fwfm_keras.errors import InputError
from fwfm_keras.fields import FIRST_ID, UNSEEN, FieldEncoder
from fwfm_keras.fields.joint import Hashes, low_bits
from fwfm_keras.fields.lookup import TokenTable
from fwfm_keras.models.structure import LINEAR, Call, read
from fwfm_keras.serving.catalog import Catalog

Columns = Mapping[str, tf.Tensor]

CONTEXT, ITEM, MIXED = range(3)
_ITEMS_AT_ONCE = 4096
_map = tf.nest.map_structure


class Sides:
    """Divides the slots of a layout between the context and the item.

    A joint field may be on neither side. It is then `mixed`: it has an id only for both.
    """

    def __init__(self, encoder: FieldEncoder, catalog: Catalog) -> None:
        self.encoder, self.catalog = encoder.for_serving(), catalog
        fields, items = self.encoder.fitted, set(catalog.item_fields)
        sides = [
            ITEM if items >= set(own.sources) else MIXED if items & set(own.sources) else CONTEXT
            for own in fields
        ]
        self.mixed = [field for field, side in zip(fields, sides, strict=True) if side == MIXED]
        self.of_field = np.repeat(sides, [len(field.parts()) for field in fields])
        self._of_slot = self.of_field[encoder.layout.slot_fields]

    def encode_items(self) -> Any:
        """Encodes the item slots of the whole catalogue."""
        return _concat([self.encoder.rules(columns) for columns in self.item_columns()])

    def item_columns(self) -> Iterator[Columns]:
        for batch in self.catalog.rows.to_batches():
            yield {name: to_tensor(batch[name]) for name in self.catalog.item_fields}

    def key_parts(self, columns: Columns) -> tf.Tensor:
        """Returns the part that one side's columns have in the key of each mixed field."""
        names = [name for name in columns if any(name in own.sources for own in self.mixed)]
        return Hashes.of_tensors(columns, names).keys(own.sources for own in self.mixed)

    def unseen(self, side: int, rows: Any) -> Any:
        """Returns the slots of one side, with one out-of-vocabulary value in each field."""
        layout = self.encoder.layout
        is_first = np.diff(layout.slot_fields, prepend=-1)[self._of_slot == side]
        ids = tf.fill([rows, len(is_first)], UNSEEN)
        if not layout.has_values:
            return ids
        return {"ids": ids, "values": tf.tile(is_first[None].astype(np.float32), [rows, 1])}

    def join(self, *sides: Any) -> Any:
        """Builds the model's inputs from as many rows of the context, item and any mixed slots."""
        order = np.argsort(np.argsort(self._of_slot, kind="stable"))
        return _map(lambda *blocks: tf.gather(tf.concat(blocks, 1), order, axis=1), *sides)


class Towers:
    """Splits a model into two towers, whose dot product is exactly the model's logit.

    The interaction is `½ ⟨e, P e⟩` for a symmetric linear map `P`. Write the embeddings `e` as a
    context part `c` plus an item part `i`. The interaction is then
    `½ ⟨c, P c⟩ + ⟨P c, i⟩ + ½ ⟨i, P i⟩`. So the query vector is `P c` and the item vector is `i`.
    Two more dimensions carry the terms that depend on one side only.

    Args:
        model: An FM, FwFM, FmFM or FFM. It can be a preset or your own model of the same layers.
        encoder: The model's encoder.
        catalog: The items.

    Example:
        >>> encoder = fk.FieldEncoder({"site": fk.Categorical(1), "ad": fk.Categorical(1)})
        >>> _ = encoder.adapt({"site": ["a", "b"], "ad": ["x", "y"]})
        >>> catalog = Catalog.read({"ad": ["x", "y"]}, "ad", encoder.fields)
        >>> towers = Towers(fk.models.FM(encoder.layout, 4), encoder, catalog)
        >>> queries = towers.query({"site": tf.constant(["a"])})
        >>> (queries.numpy() @ towers.items().numpy().T).shape  # One logit for each item.
        (1, 2)
    """

    def __init__(self, model: keras.Model, encoder: FieldEncoder, catalog: Catalog) -> None:
        if (terms := _quadratic_terms(model, encoder)) is None:
            raise InputError(
                f"{model.name} has no exact towers. They need a float32 model whose logit is a "
                "bias, a linear term and one quadratic interaction, as in FM, FwFM, FmFM and FFM."
            )
        bias, linear, pairs = terms
        self._linear, self._pairs = linear.layer, pairs.layer
        self._before_terms = keras.Function(
            model.inputs, [bias.output, pairs.argument, linear.argument]
        )
        self.sides = Sides(encoder, catalog)
        if self.sides.mixed:
            raise InputError(
                f"{model.name} has no exact towers, because its field {self.sides.mixed[0].name!r} "
                "reads both the context and the item. Leave that field out, or use `rank`."
            )
        # Keep only the item dimensions that interact with the context. FFM also has others.
        is_item = self.sides.of_field[:, None] == ITEM
        probe = np.random.default_rng(0).normal(size=(4, *pairs.argument.shape[1:])) * ~is_item
        reached = np.any(self._pairs.partners(tf.constant(probe, tf.float32)), axis=0)
        self._shared = np.flatnonzero(reached & is_item)

    def query(self, columns: Columns) -> tf.Tensor:
        """Returns `(batch, dim)` query vectors, given a `(batch,)` tensor per context field."""
        sides = self.sides
        context = sides.encoder.rules(
            {name: columns[name] for name in sides.catalog.context_fields}
        )
        inputs = sides.join(context, sides.unseen(ITEM, _rows(context)))
        bias, own, _, partners = self._one_side(inputs, CONTEXT)
        return tf.concat([self._shared_columns(partners), bias + own, tf.ones_like(own)], 1)

    def items(self, encoded: Any = None) -> tf.Tensor:
        """Returns `(items, dim)` item vectors, in the catalogue's order."""
        encoded = self.sides.encode_items() if encoded is None else encoded
        blocks = []
        for start in range(0, _rows(encoded), _ITEMS_AT_ONCE):
            item = _map(lambda slots, start=start: slots[start : start + _ITEMS_AT_ONCE], encoded)
            inputs = self.sides.join(self.sides.unseen(CONTEXT, _rows(item)), item)
            _, own, vectors, _ = self._one_side(inputs, ITEM)
            blocks.append(tf.concat([self._shared_columns(vectors), tf.ones_like(own), own], 1))
        return tf.concat(blocks, 0)

    def _one_side(self, inputs: Any, side: int) -> tuple[tf.Tensor, ...]:
        """Returns the bias, and one side's own terms, embeddings `e` and partners `P e`."""
        bias, vectors, linear_input = self._before_terms(tf.nest.flatten(inputs))
        mask = (self.sides.of_field == side).astype(np.float32)
        linear = self._linear.field_terms(linear_input)
        vectors *= mask[:, None]
        partners = self._pairs.partners(vectors)
        own = tf.reduce_sum(linear * mask + 0.5 * tf.reduce_sum(vectors * partners, 2), 1, True)
        return bias, own, vectors, partners

    def _shared_columns(self, vectors: tf.Tensor) -> tf.Tensor:
        flat = tf.reshape(vectors, [-1, vectors.shape[1] * vectors.shape[2]])
        return tf.gather(flat, self._shared, axis=1)


class Ranker:
    """Scores `(batch, N)` item keys, through towers if the model has them.

    A key that is not in the catalogue is scored as an item whose values are all out-of-vocabulary.

    Attributes:
        state: The tables and variables that a SavedModel must track.
    """

    def __init__(self, model: keras.Model, encoder: FieldEncoder, catalog: Catalog) -> None:
        self._model, self.sides = model, Sides(encoder, catalog)
        has_towers = _quadratic_terms(model, encoder) and not self.sides.mixed
        self.towers = Towers(model, encoder, catalog) if has_towers else None
        self._activation = read(model).activation or tf.identity
        # Keys are looked up like tokens, so the reserved ids' rows come first.
        items = _concat([self.sides.unseen(ITEM, FIRST_ID), self.sides.encode_items()])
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
        shape = tf.shape(rows)
        if self.towers:
            queries, items = self.towers.query(context), tf.gather(self._items, rows)
            logits = tf.matmul(tf.expand_dims(queries, 1), items, transpose_b=True)
            return tf.reshape(self._activation(tf.reshape(logits, [-1, 1])), shape)
        owners = tf.reshape(tf.broadcast_to(tf.range(shape[0])[:, None], shape), [-1])
        inputs = self.sides.join(
            _map(lambda slots: tf.gather(slots, owners), self.sides.encoder.rules(context)),
            _map(lambda slots: tf.gather(slots, tf.reshape(rows, [-1])), self._items),
            *([self._mixed(context, rows)] if self.sides.mixed else []),
        )
        return tf.reshape(tf.cast(self._model(inputs, training=False), tf.float32), shape)

    def _mixed(self, context: Columns, rows: tf.Tensor) -> Any:
        """Encodes the mixed fields of each context with each of its items."""
        sides = self.sides
        keys = low_bits(sides.key_parts(context)[:, None] + tf.gather(self._key_parts, rows))
        keys = tf.reshape(keys, [-1, len(sides.mixed)])
        return sides.encoder.rules.encode(sides.mixed, keys)._asdict()


def _quadratic_terms(model: keras.Model, encoder: FieldEncoder) -> list[Call] | None:
    """Returns the bias, linear and pair terms, if towers can reproduce the logit exactly."""
    terms = read(model).match(layers.Bias, LINEAR, layers.QuadraticInteraction)
    if not terms or not (embedding := terms[-1].embedding):
        return None
    exact = all(
        layer.compute_dtype == "float32"
        and getattr(layer, "layout", encoder.layout).lengths == encoder.layout.lengths
        for layer in (embedding, *(term.layer for term in terms))
    )
    return terms if exact else None


def _concat(encoded: list[Any]) -> Any:
    return _map(lambda *blocks: tf.concat(blocks, 0), *encoded)


def _rows(encoded: Any) -> tf.Tensor:
    return tf.shape(tf.nest.flatten(encoded)[0])[0]
