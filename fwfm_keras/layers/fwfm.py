import keras
from keras import ops

from fwfm_keras.fusion import Tensor
from fwfm_keras.layers.base import Shape, register
from fwfm_keras.layers.quadratic import QuadraticInteraction, pair_dots, pair_grid


@register
class FwFMInteraction(QuadraticInteraction):
    """`Σ_{i<j} rᵢⱼ ⟨eᵢ, eⱼ⟩`: a trained weight for each field pair.

    Shapes: `(batch, fields, dim)` -> `(batch, 1)`.

    Example:
        >>> layer = FwFMInteraction()
        >>> layer(keras.Input((3, 16))).shape, layer.pair_weights.shape
        ((None, 1), TensorShape([3]))

    Reference: Pan et al., "Field-weighted Factorization Machines for Click-Through Rate
    Prediction in Display Advertising", 2018.
    """

    def build(self, input_shape: Shape) -> None:
        super().build(input_shape)
        pairs = self.fields * (self.fields - 1) // 2
        start = keras.initializers.Constant(1.0)
        self.pair_weights = self.add_weight((pairs,), start, name="pair_weights")

    def matrix(self) -> Tensor:
        """The weights as a symmetric `(fields, fields)` matrix with a zero diagonal."""
        upper = pair_grid(self.pair_weights, self.fields)
        return upper + ops.transpose(upper)

    def partners(self, vectors: Tensor) -> Tensor:
        return ops.matmul(self.matrix(), vectors)

    def pair_terms(self, vectors: Tensor) -> Tensor:
        return pair_dots(vectors) * self.pair_weights
