"""Attention over a list's items, for `FieldEmbedding`."""

from typing import Any

import keras
from keras import ops

from fwfm_keras.kernels import Tensor
from fwfm_keras.layers.base import Shape

HIDDEN_UNITS = 8


class ListAttention(keras.layers.Layer):
    """Computes a factor between 0 and 2 for each item of a list, from how it relates to a target.

    The factor is `2 sigmoid(hᵀ ReLU(W (e ⊙ t) + b))`, for the item's vector `e` and the target's
    vector `t`. It starts at 1. A list's factors are not normalised, so that a history with nothing
    like the target can count for little.

    Shapes:
        `(batch, items, dim)` and `(batch, dim)` -> `(batch, items)`.

    Reference:
        Zhou et al., "Deep Interest Network for Click-Through Rate Prediction", 2018.
    """

    def build(self, items_shape: Shape, target_shape: Any = None) -> None:
        self.kernel = self.add_weight(
            (items_shape[-1], HIDDEN_UNITS), "glorot_normal", name="kernel"
        )
        self.bias = self.add_weight((HIDDEN_UNITS,), "zeros", name="bias")
        self.query = self.add_weight((HIDDEN_UNITS,), "zeros", name="query")

    def call(self, items: Tensor, target: Tensor) -> Tensor:
        products = _unit(items) * _unit(target)[:, None, :]
        hidden = ops.relu(ops.matmul(products, self.kernel) + self.bias)
        return 2 * ops.sigmoid(ops.sum(hidden * self.query, axis=2))


def _unit(vectors: Tensor) -> Tensor:
    """Scales the vectors' components to about 1. Products of raw embeddings are too small."""
    return vectors * ops.rsqrt(ops.mean(ops.square(vectors), axis=-1, keepdims=True) + 1e-3)
