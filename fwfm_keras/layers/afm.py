from typing import Any

import keras
from keras import ops

from fwfm_keras import kernels
from fwfm_keras.kernels import Tensor
from fwfm_keras.layers.attention import AttentionPooling
from fwfm_keras.layers.base import Shape, Term, field_shape, register
from fwfm_keras.layers.pairwise import pair_vectors
from fwfm_keras.layers.stacking import OnFields


@register
class AFMInteraction(OnFields, Term):
    """Computes AFM's pair term, `pᵀ Σ_{i<j} aᵢⱼ (eᵢ ⊙ eⱼ)`, where `a` is the pairs' attention.

    It equals `PairwiseProducts`, `AttentionPooling` and a projection. In training it works on a few
    rows at a time, so that it never holds the products of a whole batch.

    Args:
        attention_dim: the size of the attention network's hidden layer.
        dropout: the fraction of the products' components that training drops. All of a row's pairs
            lose the same components, and the attention network sees them all.
        l2: adds `l2 * ‖W‖²`, for the attention network's matrix, to the loss.

    Shapes:
        `(batch, fields, dim)` -> `(batch, 1)`.

    Example:
        >>> fk.layers.AFMInteraction(attention_dim=8)(keras.Input((5, 16))).shape
        (None, 1)

    Reference:
        Xiao et al., "Attentional Factorization Machines", 2017.
    """

    has_unweighted_pairs = True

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

    @kernels.fast_in_training
    def call(self, vectors: Tensor, training: bool = False) -> Tensor:
        pooled = kernels.attention_pool_of_pairs(vectors, self.pooling.network())  # Σ aᵢⱼ eᵢ ⊙ eⱼ
        return ops.matmul(self.dropout(pooled, training=training), self.projection)

    def attention(self, vectors: Tensor) -> Tensor:
        """Each field pair's attention weight, as `(batch, pairs)`."""
        return self.pooling.attention(ops.multiply(*pair_vectors(vectors)))

    def pair_terms(self, vectors: Tensor) -> Tensor:
        """Each field pair's contribution to the output, as `(batch, pairs)`."""
        projected = ops.matmul(ops.multiply(*pair_vectors(vectors)), self.projection)
        return self.attention(vectors) * ops.squeeze(projected, axis=2)

    def get_config(self) -> dict[str, Any]:
        settings = {"attention_dim": self.pooling.attention_dim, "l2": self.pooling.l2}
        return {**super().get_config(), **settings, "dropout": self.dropout.rate}
