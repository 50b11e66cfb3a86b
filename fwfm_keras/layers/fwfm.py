import keras
import numpy as np
from keras import ops

from fwfm_keras.kernels.fusion import Tensor, can_fuse, swap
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

    def partners(self, vectors: Tensor) -> Tensor:
        return swap(_mix(swap(vectors), self.matrix()))

    def pair_terms(self, vectors: Tensor) -> Tensor:
        return pair_dots(vectors) * self.pair_weights

    def call(self, vectors: Tensor) -> Tensor:
        return half_dot(_mix, swap(vectors), self.matrix(), outer=_outer, axis=0)


def _mix(by_field: Tensor, matrix: Tensor) -> Tensor:
    mixed = ops.matmul(_as_rows(matrix), _as_rows(by_field))
    return ops.reshape(mixed, (by_field.shape[0], -1, by_field.shape[2]))


def _outer(first: Tensor, second: Tensor) -> Tensor:
    products = ops.matmul(_as_rows(first), ops.swapaxes(_as_rows(second), -1, -2))
    return ops.reshape(products, (first.shape[0], first.shape[0]))


def _as_rows(by_field: Tensor) -> Tensor:
    # A leading axis makes products batched ones, which run four times as fast on long rows. A
    # plain one starts sooner, which counts in a small request.
    return ops.reshape(by_field, (*(1,) * can_fuse(), by_field.shape[0], -1))
