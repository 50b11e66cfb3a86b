from typing import Any

import keras
import numpy as np
from keras import ops

from fwfm_keras.kernels import Tensor
from fwfm_keras.kernels.tiling import fused_in_tiles
from fwfm_keras.layers.attention import AttentionPooling, pool
from fwfm_keras.layers.base import Shape, Term, field_pairs, field_shape, register
from fwfm_keras.layers.pairwise import pair_vectors


@register
class AFMInteraction(Term):
    """`pᵀ Σ_{i<j} aᵢⱼ (eᵢ ⊙ eⱼ)`: `PairwiseProducts`, `AttentionPooling` and a projection.

    As one layer it works on a few rows at a time, and never holds a whole batch's products.

    Shapes: `(batch, fields, dim)` -> `(batch, 1)`.

    Args:
        attention_dim: the width of the attention network.
        dropout: the share of the pairwise products' components that training drops. A row's pairs
            lose the same ones, and the attention network sees them all.
        l2: adds `l2 * ‖W‖²` on the attention matrix to the loss.

    Reference: Xiao et al., "Attentional Factorization Machines", 2017.
    """

    def __init__(
        self, attention_dim: int, dropout: float = 0.0, l2: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.pooling = AttentionPooling(attention_dim, l2, dtype=self.dtype_policy, name="pooling")
        self.dropout = keras.layers.Dropout(dropout, dtype=self.dtype_policy, name="dropout")

    def build(self, input_shape: Shape) -> None:
        fields, dim = field_shape(self, input_shape, least=2)
        self.pairs = fields * (fields - 1) // 2
        self.pooling.build((None, self.pairs, dim))
        # Products of small vectors are tiny. With the usual starting values attention would stay
        # even, and its average of the pairs would be too small to learn from.
        self.pooling.query.assign(8 * self.pooling.query)
        start = keras.initializers.Constant(self.pairs * min(1, 3 / fields))
        self.projection = self.add_weight((dim, 1), start, name="projection")

    def attention(self, vectors: Tensor) -> Tensor:
        """Each field pair's attention weight, as `(batch, pairs)`."""
        return self.pooling.attention(ops.multiply(*pair_vectors(vectors)))

    def pair_terms(self, vectors: Tensor) -> Tensor:
        """Each field pair's share of the output, as `(batch, pairs)`."""
        projected = ops.matmul(ops.multiply(*pair_vectors(vectors)), self.projection)
        return self.attention(vectors) * ops.squeeze(projected, axis=2)

    def call(self, vectors: Tensor, training: bool = False) -> Tensor:
        widest = self.pairs * max(vectors.shape[2], self.pooling.attention_dim)
        pooled = fused_in_tiles(_pool_pairs, vectors, self.pooling.network(), widest)
        return ops.matmul(self.dropout(pooled, training=training), self.projection)

    def get_config(self) -> dict[str, Any]:
        settings = {"attention_dim": self.pooling.attention_dim, "l2": self.pooling.l2}
        return {**super().get_config(), **settings, "dropout": self.dropout.rate}


def _pool_pairs(by_dim: Tensor, *network: Tensor) -> Tensor:
    return pool(_products(by_dim), *network)


@ops.custom_gradient
def _products(by_dim: Tensor) -> Any:
    """Each pair's product, from `(dim, fields, batch)` to `(dim, pairs, batch)`.

    Pooling ignores order, so the pairs come by distance, which takes slices and no gather.
    """
    dim, fields, batch = by_dim.shape
    first, second = field_pairs(fields)
    order = np.lexsort((first, second - first))

    def gradient(upstream: Tensor) -> Tensor:
        # The slices' own gradients would each be padded to the full size.
        places = np.zeros((fields, fields), "int32")
        places[first[order], second[order]] = np.arange(len(order))
        others = ops.cast(1 - np.eye(fields)[:, :, None], upstream.dtype)
        return sum(
            ops.take(upstream, row, axis=1) * others[field] * by_dim[:, field : field + 1]
            for field, row in enumerate(places + places.T)
        )

    # Where the batch's size is known, a slice can be one long run.
    flat, step = (ops.reshape(by_dim, (dim, -1)), batch) if batch else (by_dim, 1)
    products = [flat[:, :-gap] * flat[:, gap:] for gap in range(step, fields * step, step)]
    return ops.reshape(ops.concatenate(products, axis=1), (dim, len(order), -1)), gradient
