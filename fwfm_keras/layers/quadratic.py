"""What FM, FwFM, FmFM and FFM have in common."""

import numpy as np
from keras import ops

from fwfm_keras.kernels import Tensor, field_pairs
from fwfm_keras.layers.base import FACTORIZED_RATE, Shape, Term, field_shape
from fwfm_keras.layers.stacking import OnFields


class QuadraticInteraction(OnFields, Term):
    """The base class of the terms that are a quadratic form of the fields' vectors.

    Such a term is `½ Σᵢ ⟨eᵢ, partners(e)ᵢ⟩`. That is what lets an export compute the items'
    vectors in advance, and rank them with one matrix-vector product. A subclass defines `call`,
    `partners` and `pair_terms`.

    Example:
        >>> isinstance(fk.layers.FwFMInteraction(), fk.layers.QuadraticInteraction)
        True
    """

    default_learning_rate = FACTORIZED_RATE

    def build(self, input_shape: Shape) -> None:
        self.fields, self.dim = field_shape(self, input_shape, least=2)

    @property
    def starting_weight(self) -> float:
        """A pair's initial weight. Many pairs at FM's weight of 1 would swamp the first steps."""
        return min(1.0, 5 / self.fields)

    def partners(self, vectors: Tensor) -> Tensor:
        """What each field's vector is multiplied by: a symmetric linear map of all the vectors."""
        raise NotImplementedError

    def pair_terms(self, vectors: Tensor) -> Tensor:
        """Each field pair's contribution to the output, as `(batch, pairs)`."""
        raise NotImplementedError


def pair_dots(vectors: Tensor) -> Tensor:
    """`⟨eᵢ, eⱼ⟩` for each field pair."""
    fields = vectors.shape[1]
    first, second = field_pairs(fields)
    dots = ops.matmul(vectors, ops.transpose(vectors, (0, 2, 1)))
    return ops.take(ops.reshape(dots, (-1, fields * fields)), first * fields + second, axis=1)


def pair_grid(weights: Tensor, places: np.ndarray) -> Tensor:
    """`(pairs, ...)` laid out as `(fields, fields, ...)`, by places such as `pair_places` gives."""
    padding = [(1, 0)] + [(0, 0)] * (len(weights.shape) - 1)
    return ops.take(ops.pad(weights, padding), places, axis=0)
