import keras

from fwfm_keras import kernels
from fwfm_keras.kernels import Tensor
from fwfm_keras.layers.base import Shape, register
from fwfm_keras.layers.quadratic import QuadraticInteraction, pair_dots, pair_grid


@register
class FwFMInteraction(QuadraticInteraction):
    """Computes FwFM's pair term, `Σ_{i<j} rᵢⱼ ⟨eᵢ, eⱼ⟩`, with a trained weight for each field pair.

    Shapes:
        `(batch, fields, dim)` -> `(batch, 1)`.

    Example:
        >>> layer = fk.layers.FwFMInteraction()
        >>> layer(keras.Input((3, 16))).shape, layer.count_params()
        ((None, 1), 3)

    Reference:
        Pan et al., "Field-weighted Factorization Machines for Click-Through Rate Prediction in
        Display Advertising", 2018.
    """

    def build(self, input_shape: Shape) -> None:
        super().build(input_shape)
        pairs = self.fields * (self.fields - 1) // 2
        start = keras.initializers.Constant(self.starting_weight)
        self.pair_weights = self.add_weight((pairs,), start, name="pair_weights")

    @kernels.fast_in_training
    def call(self, vectors: Tensor) -> Tensor:
        return kernels.quadratic_form(vectors, self.matrix()) / 2  # ½ Σᵢⱼ rᵢⱼ ⟨eᵢ, eⱼ⟩

    def matrix(self) -> Tensor:
        """The weights as a symmetric `(fields, fields)` matrix with a zero diagonal."""
        return pair_grid(self.pair_weights, kernels.pair_places(self.fields))

    def partners(self, vectors: Tensor) -> Tensor:
        return kernels.mix(vectors, self.matrix())

    def pair_terms(self, vectors: Tensor) -> Tensor:
        return pair_dots(vectors) * self.pair_weights
