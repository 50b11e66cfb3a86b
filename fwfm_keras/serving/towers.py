"""Splits a factorization machine into a context tower and an item tower."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from fwfm_keras import layers
from fwfm_keras.errors import InputError
from fwfm_keras.fields import FieldEncoder
from fwfm_keras.models import heads
from fwfm_keras.models.structure import LINEAR, Call, read
from fwfm_keras.serving.catalog import Catalog
from fwfm_keras.serving.scorer import only_or_all
from fwfm_keras.serving.sides import CONTEXT, ITEM, Columns, Sides


class Head(NamedTuple):
    """The terms of one label's logit, and the activation that makes its score."""

    bias: Call
    linear: Call
    pairs: Call
    activation: Any


class OneSide(NamedTuple):
    """What one side gives to one label: the bias, the side's own terms, and the partners `P e`."""

    bias: tf.Tensor
    own: tf.Tensor
    partners: tf.Tensor


class Towers:
    """Splits a model into two towers, whose dot product is exactly the model's logit.

    The interaction is `½ ⟨e, P e⟩` for a symmetric linear map `P`. Write the embeddings `e` as a
    context part `c` plus an item part `i`. The interaction is then
    `½ ⟨c, P c⟩ + ⟨P c, i⟩ + ½ ⟨i, P i⟩`. So the query vector is `P c` and the item vector is `i`.
    Two more dimensions carry the terms that depend on one side only.

    Several labels share the item vectors, which have one more dimension for each further label.
    Bias fields are blank, as in the served score.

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
        self.sides = Sides(encoder, catalog)
        if not (found := quadratic_heads(model, self.sides)):
            raise InputError(
                f"{model.name} has no exact towers. They need a float32 model whose logit is a "
                "bias, a linear term and one quadratic interaction, as in FM, FwFM, FmFM and FFM. "
                "A list may attend only to a field on its own side: the context or the item."
            )
        self._check_sides(model)
        self.heads, vectors = found, next(iter(found.values())).pairs.argument
        arguments = [[head.bias.output, head.linear.argument] for head in found.values()]
        self._before_terms = keras.Function(model.inputs, [vectors, arguments])
        # Keep only the item dimensions that interact with the context. FFM also has others.
        is_item = self.sides.of_field[:, None] == ITEM
        probe = np.random.default_rng(0).normal(size=(4, *vectors.shape[1:])) * ~is_item
        partners = [h.pairs.layer.partners(tf.constant(probe, tf.float32)) for h in found.values()]
        self._shared = np.flatnonzero(np.any(partners, axis=(0, 1)) & is_item)

    def query(self, columns: Columns) -> Any:
        """Returns `(batch, dim)` query vectors, given a tensor for each context field.

        If the model has several labels, it returns a dict of them by label.
        """
        return only_or_all(
            {label: query for label, (query, _) in self.queries_and_partners(columns).items()}
        )

    def items(self, encoded: Iterable[Any] | None = None) -> tf.Tensor:
        """Returns `(items, dim)` item vectors, in the catalogue's order."""
        blocks = []
        for item in self.sides.encode_items() if encoded is None else encoded:
            vectors, by_label = self._one_side(ITEM, item)
            own = [side.own for side in by_label.values()]
            blocks.append(tf.concat([self.shared_columns(vectors), tf.ones_like(own[0]), *own], 1))
        return tf.concat(blocks, 0)

    def scores(self, context: Columns, items: tf.Tensor, mixed: Any = None) -> dict[str, tf.Tensor]:
        """Returns each label's `(batch * N, 1)` scores, given `(batch, N, dim)` item vectors."""
        return {
            label: self.heads[label].activation(dot(query, items))
            for label, (query, _) in self.queries_and_partners(context).items()
        }

    def _check_sides(self, model: keras.Model) -> None:
        if self.sides.mixed:
            raise InputError(
                f"{model.name} has no exact towers, because its field {self.sides.mixed[0].name!r} "
                "reads both the context and the item. Leave that field out, or use `rank`."
            )

    def queries_and_partners(self, columns: Columns) -> dict[str, tuple[tf.Tensor, tf.Tensor]]:
        """Returns each label's query vectors, and the partners that they were made of."""
        context = {name: columns[name] for name in self.sides.catalog.context_fields}
        _, by_label = self._one_side(CONTEXT, self.sides.encode(CONTEXT, context))
        queries = {}
        for label, (bias, own, partners) in by_label.items():
            # Of the item's own terms, a query picks the one for its label.
            picks = [tf.ones_like(own) if one == label else tf.zeros_like(own) for one in by_label]
            query = tf.concat([self.shared_columns(partners), bias + own, *picks], 1)
            queries[label] = query, partners
        return queries

    def _one_side(self, side: int, slots: Any) -> tuple[tf.Tensor, dict[str, OneSide]]:
        """Returns one side's embeddings `e`, and what the side gives to each label."""
        vectors, arguments = self._before_terms(tf.nest.flatten(self.sides.alone(side, slots)))
        mask = (self.sides.of_field == side).astype(np.float32)
        vectors *= mask[:, None]
        by_label = {}
        for (label, head), (bias, linear_input) in zip(self.heads.items(), arguments, strict=True):
            linear = head.linear.layer.field_terms(linear_input)
            partners = head.pairs.layer.partners(vectors)
            own = tf.reduce_sum(linear * mask + 0.5 * tf.reduce_sum(vectors * partners, 2), 1, True)
            by_label[label] = OneSide(bias, own, partners)
        return vectors, by_label

    def shared_columns(self, vectors: tf.Tensor) -> tf.Tensor:
        """Returns the dimensions of the item's vectors that interact with the context."""
        return tf.gather(flat(vectors), self._shared, axis=1)


def dot(queries: tf.Tensor, items: tf.Tensor) -> tf.Tensor:
    """Returns `(batch * N, 1)` products of `(batch, dim)` queries and `(batch, N, dim)` items."""
    return tf.reshape(tf.matmul(queries[:, None], items, transpose_b=True), [-1, 1])


def flat(vectors: tf.Tensor) -> tf.Tensor:
    return tf.reshape(vectors, [-1, vectors.shape[1] * vectors.shape[2]])


def quadratic_heads(model: keras.Model, sides: Sides) -> dict[str, Head]:
    """Returns each label's terms if towers can reproduce all the logits exactly, or else none."""
    found = {}
    for label, own in heads(model).items():
        if not (head := _quadratic_head(own, sides)):
            return {}
        found[label] = head
    return found if len({head.pairs.embedding for head in found.values()}) == 1 else {}


def _quadratic_head(model: keras.Model, sides: Sides) -> Head | None:
    structure, layout = read(model), sides.encoder.layout
    # The term of the bias fields is 0 when they are blank.
    served = [t for t in structure.terms if type(t.layer) is not layers.FieldBias or not t.direct]
    kinds = layers.Bias, LINEAR, layers.QuadraticInteraction
    terms = structure._replace(terms=tuple(served)).match(*kinds)
    if not terms or not (embedding := terms[-1].embedding):
        return None
    exact = all(
        layer.compute_dtype == "float32"
        and getattr(layer, "layout", layout).lengths == layout.lengths
        for layer in (embedding, *(term.layer for term in terms))
    )
    # Attention makes a list's vector depend on another field too.
    side_of = dict(zip(embedding.layout.names, sides.of_field, strict=False))
    if not exact or any(side_of[a] != side_of[b] for a, b in embedding.layout.attended.items()):
        return None
    bias, linear, pairs = terms
    return Head(bias, linear, pairs, structure.activation or tf.identity)
