"""Ranking with towers, when some fields read both the context and the item."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from fwfm_keras.fields import FieldEncoder
from fwfm_keras.serving.catalog import Catalog
from fwfm_keras.serving.sides import MIXED
from fwfm_keras.serving.towers import Towers, flat


class MixedTowers(Towers):
    """Two towers, and the terms of the mixed fields, which add up to the logit.

    The mixed fields have few ids. Let `x` hold the value of each of them, so that their embeddings
    are `m = x V`. They add `⟨x, w⟩ + ⟨m, P c⟩ + ⟨m, P i⟩ + ½ ⟨m, P m⟩` to the towers' dot product.
    The first two terms need a vector for each context, which the query carries. The other two are
    one small matrix product for each candidate.
    """

    def __init__(self, model: keras.Model, encoder: FieldEncoder, catalog: Catalog) -> None:
        super().__init__(model, encoder, catalog)
        layout, is_mixed = encoder.layout, self.sides.of_field == MIXED
        sizes, lengths = np.array([layout.sizes, layout.lengths])[:, is_mixed]
        self._offsets = np.repeat(sizes.cumsum() - sizes, lengths).astype(np.int32)
        # Row k of these inputs has only the k-th id, in its field's first slot.
        ids = np.concatenate([np.arange(size) for size in sizes])
        slots = np.repeat(lengths.cumsum() - lengths, sizes)
        values = np.eye(lengths.sum(), dtype=np.float32)[slots]
        units = {"ids": (values * ids[:, None]).astype(np.int32), "values": values}
        _, own, vectors, partners = self.one_side(self.sides.alone(MIXED, units), MIXED)
        self._weights, self._vectors = own.numpy().T, flat(vectors).numpy().T
        self._with_mixed = 0.5 * flat(partners).numpy() @ self._vectors
        self._with_item = np.pad(self.shared_columns(partners).numpy().T, [(0, 2), (0, 0)])

    def logits(self, queries: tf.Tensor, items: tf.Tensor, mixed: Any = None) -> tf.Tensor:
        """Takes `(batch, N, dim)` item vectors, and the mixed slots of `batch * N` candidates."""
        dim, size = self._with_item.shape
        queries, with_context = tf.split(queries, [dim, size], axis=1)
        count = tf.shape(mixed["ids"])[0]
        places = mixed["ids"] + self._offsets + size * tf.range(count)[:, None]
        x = tf.scatter_nd(places[..., None], mixed["values"], [count * size])
        x, flat_items = tf.reshape(x, [-1, size]), tf.reshape(items, [-1, dim])
        partners = tf.matmul(x, self._with_mixed) + tf.matmul(flat_items, self._with_item)
        partners = tf.reshape(partners, [*tf.unstack(tf.shape(items)[:2]), size])
        terms = tf.gather(tf.reshape(partners + with_context[:, None], [-1]), places)
        added = tf.reduce_sum(terms * mixed["values"], axis=1, keepdims=True)
        return super().logits(queries, items) + added

    def _check_sides(self, model: keras.Model) -> None:
        """Mixed fields are welcome here."""

    def _query_parts(self, bias: tf.Tensor, own: tf.Tensor, partners: tf.Tensor) -> list[tf.Tensor]:
        with_context = tf.matmul(flat(partners), self._vectors) + self._weights
        return [*super()._query_parts(bias, own, partners), with_context]
