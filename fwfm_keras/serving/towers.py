"""Splits a factorization machine into a context tower and an item tower."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from fwfm_keras import layers
from fwfm_keras.errors import InputError
from fwfm_keras.fields import FieldEncoder
from fwfm_keras.models.structure import LINEAR, Call, read
from fwfm_keras.serving.catalog import Catalog
from fwfm_keras.serving.sides import CONTEXT, ITEM, Columns, Sides, count_rows

_ITEMS_AT_ONCE = 4096
_map = tf.nest.map_structure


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
        if (terms := quadratic_terms(model, encoder)) is None:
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
        self._check_sides(model)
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
        inputs = sides.alone(CONTEXT, context)
        bias, own, _, partners = self.one_side(inputs, CONTEXT)
        return tf.concat(self._query_parts(bias, own, partners), 1)

    def items(self, encoded: Any = None) -> tf.Tensor:
        """Returns `(items, dim)` item vectors, in the catalogue's order."""
        encoded = self.sides.encode_items() if encoded is None else encoded
        blocks = []
        for start in range(0, count_rows(encoded), _ITEMS_AT_ONCE):
            item = _map(lambda slots, start=start: slots[start : start + _ITEMS_AT_ONCE], encoded)
            inputs = self.sides.alone(ITEM, item)
            _, own, vectors, _ = self.one_side(inputs, ITEM)
            blocks.append(tf.concat([self.shared_columns(vectors), tf.ones_like(own), own], 1))
        return tf.concat(blocks, 0)

    def logits(self, queries: tf.Tensor, items: tf.Tensor, mixed: Any = None) -> tf.Tensor:
        """Returns `(batch * N, 1)` logits, given `(batch, N, dim)` item vectors."""
        return tf.reshape(tf.matmul(queries[:, None], items, transpose_b=True), [-1, 1])

    def _check_sides(self, model: keras.Model) -> None:
        if self.sides.mixed:
            raise InputError(
                f"{model.name} has no exact towers, because its field {self.sides.mixed[0].name!r} "
                "reads both the context and the item. Leave that field out, or use `rank`."
            )

    def _query_parts(self, bias: tf.Tensor, own: tf.Tensor, partners: tf.Tensor) -> list[tf.Tensor]:
        return [self.shared_columns(partners), bias + own, tf.ones_like(own)]

    def one_side(self, inputs: Any, side: int) -> tuple[tf.Tensor, ...]:
        """Returns the bias, and one side's own terms, embeddings `e` and partners `P e`."""
        bias, vectors, linear_input = self._before_terms(tf.nest.flatten(inputs))
        mask = (self.sides.of_field == side).astype(np.float32)
        linear = self._linear.field_terms(linear_input)
        vectors *= mask[:, None]
        partners = self._pairs.partners(vectors)
        own = tf.reduce_sum(linear * mask + 0.5 * tf.reduce_sum(vectors * partners, 2), 1, True)
        return bias, own, vectors, partners

    def shared_columns(self, vectors: tf.Tensor) -> tf.Tensor:
        """Returns the dimensions of the item's vectors that interact with the context."""
        return tf.gather(flat(vectors), self._shared, axis=1)


def flat(vectors: tf.Tensor) -> tf.Tensor:
    return tf.reshape(vectors, [-1, vectors.shape[1] * vectors.shape[2]])


def quadratic_terms(model: keras.Model, encoder: FieldEncoder) -> list[Call] | None:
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
