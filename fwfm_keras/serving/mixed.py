"""Ranking with towers, when some fields read both the context and the item."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from fwfm_keras.fields import FieldEncoder
from fwfm_keras.layers import FieldEmbedding
from fwfm_keras.serving.catalog import Catalog
from fwfm_keras.serving.sides import MIXED, Columns
from fwfm_keras.serving.towers import Head, Towers, dot, flat


class MixedTowers(Towers):
    """Two towers, and the terms of the mixed fields, which add up to the logit.

    Write the mixed fields' embeddings as `m = x V`, for a small basis `V`. A field with few ids,
    such as a target statistic, has its embeddings in `V` and the value of each id in `x`. A field
    with many, such as a cross, has unit vectors in `V` and its embedding in `x`.

    These fields add their linear terms and `⟨m, P c⟩ + ⟨m, P i⟩ + ½ ⟨m, P m⟩` to the towers' dot
    product. The first needs a vector for each context, and the others need one small matrix product
    for each candidate.
    """

    def __init__(self, model: keras.Model, encoder: FieldEncoder, catalog: Catalog) -> None:
        super().__init__(model, encoder, catalog)
        layout, table = encoder.layout, next(iter(self.heads.values())).pairs.embedding
        self._table, dim = table, table.embedding_dim
        # Each mixed slot's field.
        self._fields = layout.slot_fields[self.sides.of_field[layout.slot_fields] == MIXED]
        sizes, lengths = np.array([layout.sizes, layout.lengths])[:, self._fields]
        self._is_large = (sizes > dim) & (lengths == 1)
        small, large = np.unique(self._fields[~self._is_large]), self._fields[self._is_large]

        rows = [table.layout.offsets[at] + np.arange(layout.sizes[at]) for at in small]
        blocks = [*(table.gather(np.int32(own)) for own in rows), *[np.eye(dim)] * len(large)]
        owners = np.repeat([*small, *large], [len(block) for block in blocks])
        basis = np.zeros((len(owners), layout.num_fields, dim), np.float32)
        basis[np.arange(len(owners)), owners] = np.concatenate(blocks)
        self._basis = basis.reshape(len(basis), -1).T
        self._small_size = sum(map(len, rows))
        starts = [np.argmax(owners == at) for at in self._fields[~self._is_large]]
        self._starts = np.array(starts, np.int32)
        self._products = {
            label: self._matrices(head, tf.constant(basis)) for label, head in self.heads.items()
        }

    def scores(self, context: Columns, items: tf.Tensor, mixed: Any = None) -> dict[str, tf.Tensor]:
        """Takes `(batch, N, dim)` item vectors, and the mixed slots of `batch * N` candidates."""
        ids, *given = tf.nest.flatten(mixed)
        values = given[0] if given else tf.ones_like(ids, tf.float32)
        x, scores = self._coordinates(ids, values), {}
        shape = [*tf.unstack(tf.shape(items)[:2]), x.shape[1]]
        for label, (query, context_partners) in self.queries_and_partners(context).items():
            head, (with_mixed, with_item, weights) = self.heads[label], self._products[label]
            with_context = tf.matmul(flat(context_partners), self._basis) + weights
            partners = tf.matmul(x, with_mixed)
            partners += tf.matmul(tf.reshape(items, [-1, len(with_item)]), with_item)
            partners = tf.reshape(tf.reshape(partners, shape) + with_context[:, None], tf.shape(x))
            logits = dot(query, items) + tf.reduce_sum(x * partners, 1, keepdims=True)
            if not head.linear.embedding:
                linear = self._look_up(head.linear.layer.table, ids, self._fields)[:, :, 0]
                logits += tf.reduce_sum(linear * values, 1, keepdims=True)
            scores[label] = head.activation(logits)
        return scores

    def _check_sides(self, model: keras.Model) -> None:
        """Mixed fields are welcome here."""

    def _matrices(self, head: Head, basis: tf.Tensor) -> tuple[np.ndarray, ...]:
        """Returns `½ V P Vᵀ`, the map from an item's vector to `V P i`, and `x`'s own weights."""
        partners = head.pairs.layer.partners(basis)
        padding = [(0, 1 + len(self.heads)), (0, 0)]
        with_item = np.pad(self.shared_columns(partners).numpy().T, padding)
        weights = np.zeros(len(basis), np.float32)
        if head.linear.embedding:  # FiLV is linear in the embeddings.
            weights = head.linear.layer.field_terms(basis).numpy().sum(axis=1)
        return 0.5 * flat(partners).numpy() @ self._basis, with_item, weights

    def _coordinates(self, ids: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
        """Returns `x`, which has the small fields first."""
        count, size, blocks = tf.shape(ids)[0], self._small_size, []
        if size:
            own_ids, own_values = (_chosen(each, ~self._is_large) for each in (ids, values))
            places = own_ids + self._starts + size * tf.range(count)[:, None]
            x = tf.scatter_nd(places[..., None], own_values, [count * size])
            blocks.append(tf.reshape(x, [-1, size]))
        if self._is_large.any():
            own_ids, own_values = (_chosen(each, self._is_large) for each in (ids, values))
            vectors = self._look_up(self._table, own_ids, self._fields[self._is_large])
            blocks.append(flat(vectors * own_values[..., None]))
        return tf.concat(blocks, 1)

    @staticmethod
    def _look_up(table: FieldEmbedding, ids: tf.Tensor, fields: np.ndarray) -> tf.Tensor:
        return table.gather(ids + table.layout.offsets[fields].astype(np.int32))


def _chosen(slots: tf.Tensor, mask: np.ndarray) -> tf.Tensor:
    return slots if mask.all() else tf.gather(slots, np.flatnonzero(mask), axis=1)
