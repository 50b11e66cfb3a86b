"""What FM, FwFM, FmFM and FFM have in common."""

from typing import Any

import numpy as np
from keras import ops

from fwfm_keras.fusion import Tensor, fused, sum_over_fields
from fwfm_keras.layers.base import Shape, Term, field_pairs, field_shape


class QuadraticInteraction(Term):
    """A sum over field pairs, computed as `½ Σᵢ ⟨eᵢ, partnersᵢ⟩` without listing the pairs."""

    def build(self, input_shape: Shape) -> None:
        self.fields, self.dim = field_shape(self, input_shape, least=2)

    def partners(self, vectors: Tensor) -> Tensor:
        """What each field's vector is multiplied by: a symmetric linear map of all the vectors."""
        raise NotImplementedError

    def pair_terms(self, vectors: Tensor) -> Tensor:
        """Each field pair's share of the output, as `(batch, pairs)`."""
        raise NotImplementedError

    def call(self, vectors: Tensor) -> Tensor:
        if self.weights:  # TensorFlow's own matrix products are faster than XLA's.
            return fused(_half_dot, [vectors, self.partners(ops.stop_gradient(vectors))])
        return fused(lambda v: _half_dot(v, self.partners(ops.stop_gradient(v))), [vectors])


def pair_dots(vectors: Tensor) -> Tensor:
    """`⟨eᵢ, eⱼ⟩` for each field pair."""
    fields = vectors.shape[1]
    first, second = field_pairs(fields)
    dots = ops.matmul(vectors, ops.transpose(vectors, (0, 2, 1)))
    return ops.take(ops.reshape(dots, (-1, fields * fields)), first * fields + second, axis=1)


@ops.custom_gradient
def _half_dot(vectors: Tensor, partners: Tensor) -> Any:
    # The map is symmetric, so the gradient that would reach the vectors through their partners
    # equals the direct one. Doubling that one saves applying the map a second time.
    def gradient(upstream: Tensor) -> tuple[Tensor, Tensor]:
        upstream = upstream[:, :, None]
        return upstream * partners, 0.5 * upstream * vectors

    return 0.5 * ops.sum(sum_over_fields(vectors, partners), axis=1, keepdims=True), gradient


def pair_grid(values: Tensor, fields: int) -> Tensor:
    """`(pairs, ...)` laid out as `(fields, fields, ...)`, with zeros on and below the diagonal."""
    shape = (fields, fields, *values.shape[1:])
    return ops.scatter(np.stack(field_pairs(fields), axis=1), ops.convert_to_tensor(values), shape)
