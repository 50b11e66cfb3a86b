import keras
import numpy as np
from keras import ops

from fwfm_keras.fusion import Tensor, can_fuse, swap
from fwfm_keras.layers.base import Shape, field_pairs, register
from fwfm_keras.layers.quadratic import QuadraticInteraction, half_dot, pair_dots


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
        start = keras.initializers.Constant(self.starting_weight)
        self.pair_weights = self.add_weight((pairs,), start, name="pair_weights")

    def matrix(self) -> Tensor:
        """The weights as a symmetric `(fields, fields)` matrix with a zero diagonal."""
        first, second = field_pairs(self.fields)
        places = np.zeros((self.fields, self.fields), "int32")
        places[first, second] = places[second, first] = 1 + np.arange(len(first))
        return ops.take(ops.pad(self.pair_weights, [(1, 0)]), places, axis=0)

    def _mix(self, by_field: Tensor) -> Tensor:
        # A leading axis makes it a batched product, whose gradient runs four times as fast. A
        # plain one starts sooner, which counts in a small request.
        lead = (1,) if can_fuse() else ()
        matrix = ops.reshape(self.matrix(), (*lead, self.fields, self.fields))
        mixed = ops.matmul(matrix, ops.reshape(by_field, (*lead, self.fields, -1)))
        return ops.reshape(mixed, (self.fields, -1, self.dim))

    def partners(self, vectors: Tensor) -> Tensor:
        return swap(self._mix(swap(vectors)))

    def pair_terms(self, vectors: Tensor) -> Tensor:
        return pair_dots(vectors) * self.pair_weights

    def call(self, vectors: Tensor) -> Tensor:
        by_field = swap(vectors)
        return half_dot(by_field, self._mix(ops.stop_gradient(by_field)), axis=0)
