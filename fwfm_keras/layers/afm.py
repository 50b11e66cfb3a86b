from typing import Any

import keras
from keras import ops

from fwfm_keras.fusion import Tensor, fused, tile_for
from fwfm_keras.layers.attention import AttentionPooling, pool
from fwfm_keras.layers.base import Shape, Term, field_shape, register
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
        pooled = fused(
            _pool_pairs,
            [vectors],
            self.pooling.network(),
            tile=tile_for(self.pairs * max(vectors.shape[2], self.pooling.attention_dim)),
        )
        return ops.matmul(self.dropout(pooled, training=training), self.projection)

    def get_config(self) -> dict[str, Any]:
        settings = {"attention_dim": self.pooling.attention_dim, "l2": self.pooling.l2}
        return {**super().get_config(), **settings, "dropout": self.dropout.rate}


def _pool_pairs(vectors: Tensor, *network: Tensor) -> Tensor:
    # Pooling ignores order, so the pairs come by distance, which takes slices and no gather.
    by_dim = ops.transpose(vectors)
    products = [by_dim[:, :-gap] * by_dim[:, gap:] for gap in range(1, by_dim.shape[1])]
    return pool(ops.concatenate(products, axis=1), *network)
