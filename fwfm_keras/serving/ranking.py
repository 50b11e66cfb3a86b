"""Scoring many items under one context."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from fwfm_keras import layers
from fwfm_keras.analysis.graph import source
from fwfm_keras.errors import InputError
from fwfm_keras.fields import UNSEEN, Categorical, FieldEncoder
from fwfm_keras.fields.kinds import FIRST_ID
from fwfm_keras.fields.tensors import as_read, to_tensor
from fwfm_keras.fields.tokens import FittedCategorical, TokenTable
from fwfm_keras.serving.catalog import Catalog

Columns = Mapping[str, tf.Tensor]

_ITEMS_AT_ONCE = 4096
_map = tf.nest.map_structure


class Sides:
    """A layout's slots, divided between the context and the item."""

    def __init__(self, encoder: FieldEncoder, catalog: Catalog) -> None:
        self.encoder, self.catalog = encoder, catalog
        self.is_item = np.array(
            [field.name in catalog.item_fields for field in encoder.fitted for _ in field.parts()]
        )
        self._item_slots = self.is_item[encoder.layout.slot_fields]

    def encode_items(self) -> Any:
        """The item slots of the whole catalogue."""
        rows, names = self.catalog.rows, self.catalog.item_fields
        return _concat(
            [
                self.encoder.rules({name: to_tensor(batch[name]) for name in names})
                for batch in rows.to_batches()
            ]
        )

    def unseen(self, item: bool, rows: Any) -> Any:
        """One side's slots, with one unseen value in each field."""
        layout = self.encoder.layout
        is_first = np.diff(layout.slot_fields, prepend=-1)[self._item_slots == item]
        ids = tf.fill([rows, len(is_first)], UNSEEN)
        if not layout.has_values:
            return ids
        return {"ids": ids, "values": tf.tile(is_first[None].astype(np.float32), [rows, 1])}

    def join(self, context: Any, item: Any) -> Any:
        """The model's inputs, from as many rows of each side."""
        order = np.argsort(np.argsort(self._item_slots, kind="stable"))
        return _map(lambda *both: tf.gather(tf.concat(both, 1), order, axis=1), context, item)


class Towers:
    """A model split so that its logit is a query vector times an item vector, exactly.

    The pair term is `½ ⟨e, P e⟩` for a symmetric map `P`. With `e` as a context part `c` plus an
    item part `i`, that is `½ ⟨c, P c⟩ + ⟨P c, i⟩ + ½ ⟨i, P i⟩`. So the query is `P c` and the item
    is `i`, and two more columns carry what depends on one side alone.

    Args:
        model: an FM, FwFM, FmFM or FFM.
        encoder: the model's encoder.
        catalog: the items.
    """

    def __init__(self, model: keras.Model, encoder: FieldEncoder, catalog: Catalog) -> None:
        if (terms := _quadratic_terms(model)) is None:
            raise InputError(f"{model.name} has no exact towers; FM, FwFM, FmFM and FFM do.")
        bias, self._linear, self._pairs = terms
        _, (linear_input,) = source(self._linear.output)
        self._before_terms = keras.Function(
            model.inputs, [bias.output, self._pairs.input, linear_input]
        )
        self.sides = Sides(encoder, catalog)
        # Only item columns that the context can reach: FFM has others that meet only the item.
        is_item = self.sides.is_item[:, None]
        probe = np.random.default_rng(0).normal(size=(4, *self._pairs.input.shape[1:])) * ~is_item
        reached = np.any(self._pairs.partners(tf.constant(probe, tf.float32)), axis=0)
        self._shared = np.flatnonzero(reached & is_item)

    def query(self, columns: Columns) -> tf.Tensor:
        """`(batch, width)` from a `(batch,)` tensor for each context field."""
        sides = self.sides
        context = sides.encoder.rules(
            {name: columns[name] for name in sides.catalog.context_fields}
        )
        inputs = sides.join(context, sides.unseen(True, _rows(context)))
        bias, own, _, partners = self._one_side(inputs, ~sides.is_item)
        return tf.concat([self._shared_columns(partners), bias + own, tf.ones_like(own)], 1)

    def items(self, encoded: Any = None) -> tf.Tensor:
        """`(items, width)`, in the catalogue's order."""
        encoded = self.sides.encode_items() if encoded is None else encoded
        blocks = []
        for start in range(0, _rows(encoded), _ITEMS_AT_ONCE):
            item = _map(lambda slots, start=start: slots[start : start + _ITEMS_AT_ONCE], encoded)
            inputs = self.sides.join(self.sides.unseen(False, _rows(item)), item)
            _, own, vectors, _ = self._one_side(inputs, self.sides.is_item)
            blocks.append(tf.concat([self._shared_columns(vectors), tf.ones_like(own), own], 1))
        return tf.concat(blocks, 0)

    def _one_side(self, inputs: Any, fields: np.ndarray) -> tuple[tf.Tensor, ...]:
        """The bias, the terms within the given fields, their vectors, and the partners of those."""
        bias, vectors, linear_input = self._before_terms(tf.nest.flatten(inputs))
        mask = fields.astype(np.float32)
        linear = self._linear.field_terms(linear_input)
        vectors *= mask[:, None]
        partners = self._pairs.partners(vectors)
        own = tf.reduce_sum(linear * mask + 0.5 * tf.reduce_sum(vectors * partners, 2), 1, True)
        return bias, own, vectors, partners

    def _shared_columns(self, vectors: tf.Tensor) -> tf.Tensor:
        flat = tf.reshape(vectors, [-1, vectors.shape[1] * vectors.shape[2]])
        return tf.gather(flat, self._shared, axis=1)


class Ranker:
    """Scores `(batch, N)` item keys. A key outside the catalogue is an item of unseen values.

    Attributes:
        state: what a SavedModel must track.
    """

    def __init__(self, model: keras.Model, encoder: FieldEncoder, catalog: Catalog) -> None:
        self._model, self.sides = model, Sides(encoder, catalog)
        self.towers = Towers(model, encoder, catalog) if _quadratic_terms(model) else None
        # Keys are looked up like tokens, so the reserved ids' rows come first.
        items = _concat([self.sides.unseen(True, FIRST_ID), self.sides.encode_items()])
        items = self.towers.items(items) if self.towers else items
        self._items = _map(lambda table: tf.Variable(table, trainable=False), items)
        self._keys = TokenTable(
            [FittedCategorical(name="", field=Categorical(), tokens=catalog.keys)]
        )
        self.state = [self._keys, *tf.nest.flatten(self._items)]

    def __call__(self, context: Columns, candidates: tf.Tensor) -> tf.Tensor:
        rows = self._keys(as_read(candidates), 0)
        if self.towers:
            queries, items = self.towers.query(context), tf.gather(self._items, rows)
            logits = tf.matmul(tf.expand_dims(queries, 1), items, transpose_b=True)
            return self._model.layers[-1](tf.squeeze(logits, 1))
        shape = tf.shape(rows)
        owners = tf.reshape(tf.broadcast_to(tf.range(shape[0])[:, None], shape), [-1])
        inputs = self.sides.join(
            _map(lambda slots: tf.gather(slots, owners), self.sides.encoder.rules(context)),
            _map(lambda slots: tf.gather(slots, tf.reshape(rows, [-1])), self._items),
        )
        return tf.reshape(tf.cast(self._model(inputs, training=False), tf.float32), shape)


def _quadratic_terms(model: keras.Model) -> list[Any] | None:
    """The bias, linear and pair layers, if the model is an activation of just their sum."""
    linear = layers.LinearLW | layers.LinearFeLV | layers.LinearFiLV
    kinds = (layers.Bias, linear, layers.QuadraticInteraction)
    others = (layers.FieldEmbedding, keras.layers.Add, keras.layers.Activation)
    steps = [
        step
        for step in getattr(model, "operations", ())
        if not isinstance(step, keras.layers.InputLayer)
    ]
    found = [[step for step in steps if isinstance(step, kind)] for kind in (*kinds, *others)]
    if len(steps) != len(found) or any(len(matches) != 1 for matches in found):
        return None
    *terms, embedding, total, activation = (matches[0] for matches in found)
    is_sum = set(map(id, total.input)) == {id(term.output) for term in terms}
    is_last = activation.input is total.output
    return terms if is_sum and is_last and embedding.compute_dtype == "float32" else None


def _concat(encoded: list[Any]) -> Any:
    return _map(lambda *blocks: tf.concat(blocks, 0), *encoded)


def _rows(encoded: Any) -> tf.Tensor:
    return tf.shape(tf.nest.flatten(encoded)[0])[0]
