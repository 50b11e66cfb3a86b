from keras import ops

from fwfm_keras.kernels import Tensor, field_pairs
from fwfm_keras.layers.base import Shape, field_shape, register, stacked_shape
from fwfm_keras.layers.stacking import OnFields


def pair_vectors(vectors: Tensor) -> tuple[Tensor, Tensor]:
    """The first and the second field's vector of each pair, each `(batch, pairs, dim)`."""
    first, second = field_pairs(vectors.shape[1])
    return ops.take(vectors, first, axis=1), ops.take(vectors, second, axis=1)


@register
class PairwiseProducts(OnFields):
    """Computes `eᵢ ⊙ eⱼ` for each field pair, in the order (0, 1), (0, 2) ... (1, 2) and so on.

    Shapes:
        `(batch, fields, dim)` -> `(batch, pairs, dim)`.

    Example:
        >>> fk.layers.PairwiseProducts()(keras.Input((5, 16))).shape
        (None, 10, 16)
    """

    def call(self, vectors: Tensor) -> Tensor:
        return ops.multiply(*pair_vectors(vectors))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        fields, dim = field_shape(self, input_shape, least=2)
        return (stacked_shape(self, input_shape)[0], fields * (fields - 1) // 2, dim)
