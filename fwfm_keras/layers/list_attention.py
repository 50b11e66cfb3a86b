"""Attention over a list's items, for `FieldEmbedding`."""

import keras
from keras import ops

from fwfm_keras.kernels import Tensor
from fwfm_keras.kernels.xla import fused
from fwfm_keras.layers.base import Shape

HIDDEN_UNITS = 8
# Products of embeddings are small, and this brings them near the size that a network expects.
_INPUT_SCALE = 10.0
# Scores stay within this of 0, so that their exponentials are safe in float16 too.
_MAX_SCORE = 4.0


class ListAttention(keras.layers.Layer):
    """Divides a list's total value anew among its items, by how each relates to a target.

    An item's score is `hᵀ ReLU(W (e ⊙ t) + b)`, for its vector `e` and the target's vector `t`. Its
    new value is proportional to its old value times the exponential of its score. So a mean becomes
    a softmax, and padding stays 0. `h` starts at zero, which changes no value.

    Shapes:
        Items `(items, batch, dim)`, their values `(items, batch)` and the target `(batch, dim)`
        -> `(items, batch)`. The items come first, as they lie in memory after a lookup.

    Reference:
        Zhou et al., "Deep Interest Network for Click-Through Rate Prediction", 2018.
    """

    def build(self, items_shape: Shape) -> None:
        self.kernel = self.add_weight(
            (items_shape[-1], HIDDEN_UNITS), "glorot_normal", name="kernel"
        )
        self.bias = self.add_weight((HIDDEN_UNITS,), "zeros", name="bias")
        self.query = self.add_weight((HIDDEN_UNITS,), "zeros", name="query")

    def call(self, items: Tensor, values: Tensor, target: Tensor) -> Tensor:
        # On a CPU, TensorFlow is fast at products of two matrices, and slow at broadcasts and sums.
        products = fused(ops.multiply, items, _INPUT_SCALE * target)
        hidden = ops.matmul(ops.reshape(products, (-1, items.shape[2])), self.kernel)
        hidden = ops.relu(ops.add(hidden, self.bias))
        scores = ops.matmul(hidden, ops.expand_dims(self.query, 1))
        scores = _MAX_SCORE * ops.tanh(ops.reshape(scores, (items.shape[0], -1)) / _MAX_SCORE)
        weighted = values * ops.exp(scores)
        before, after = (ops.sum(ops.abs(x), axis=0) for x in (values, weighted))
        return weighted * (before / ops.where(after > 0, after, 1))
