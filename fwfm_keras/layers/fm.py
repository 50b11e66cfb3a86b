from keras import ops

from fwfm_keras import kernels
from fwfm_keras.kernels import Tensor
from fwfm_keras.layers.base import register
from fwfm_keras.layers.quadratic import QuadraticInteraction, pair_dots


@register
class FMInteraction(QuadraticInteraction):
    """Computes a factorization machine's pair term, `Σ_{i<j} ⟨eᵢ, eⱼ⟩`.

    Its time is linear in the number of fields, and it has no weights.

    Shapes:
        `(batch, fields, dim)` -> `(batch, 1)`.

    Example:
        >>> float(fk.layers.FMInteraction()(np.ones((1, 3, 2)))[0, 0])  # 3 pairs, each 2
        6.0

    Reference:
        Rendle, "Factorization Machines", 2010.
    """

    has_unweighted_pairs = True

    @kernels.fast_in_training
    def call(self, vectors: Tensor) -> Tensor:
        products = kernels.elementary_symmetric(vectors, order=2)  # Σ_{i<j} eᵢ ⊙ eⱼ
        return ops.sum(products, axis=1, keepdims=True)

    def partners(self, vectors: Tensor) -> Tensor:
        return ops.sum(vectors, axis=1, keepdims=True) - vectors

    def pair_terms(self, vectors: Tensor) -> Tensor:
        return pair_dots(vectors)
