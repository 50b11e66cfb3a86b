from keras import ops

from fwfm_keras.kernels.fusion import Tensor, swap
from fwfm_keras.layers.base import register
from fwfm_keras.layers.bi_interaction import sum_of_products
from fwfm_keras.layers.quadratic import QuadraticInteraction, pair_dots


@register
class FMInteraction(QuadraticInteraction):
    """`Σ_{i<j} ⟨eᵢ, eⱼ⟩`, in time linear in the number of fields.

    Shapes: `(batch, fields, dim)` -> `(batch, 1)`.

    Reference: Rendle, "Factorization Machines", 2010.
    """

    def partners(self, vectors: Tensor) -> Tensor:
        return ops.sum(vectors, axis=1, keepdims=True) - vectors

    def pair_terms(self, vectors: Tensor) -> Tensor:
        return pair_dots(vectors)

    def call(self, vectors: Tensor) -> Tensor:
        return ops.sum(sum_of_products(swap(vectors)), axis=1, keepdims=True)
