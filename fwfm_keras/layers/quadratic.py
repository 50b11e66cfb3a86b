"""What FM, FwFM, FmFM and FFM have in common."""

from typing import Any

import numpy as np
from keras import ops

from fwfm_keras.fusion import Tensor, compiled, long_rows, short_sum
from fwfm_keras.layers.base import Shape, Term, field_pairs, field_shape


class QuadraticInteraction(Term):
    """A sum over field pairs, computed as `½ Σᵢ ⟨eᵢ, partnersᵢ⟩` without listing the pairs."""

    def build(self, input_shape: Shape) -> None:
        self.fields, self.dim = field_shape(self, input_shape, least=2)

    @property
    def starting_weight(self) -> float:
        """Where a pair's own weight starts. Many pairs at FM's 1 would swamp the first steps."""
        return min(1.0, 5 / self.fields)

    def partners(self, vectors: Tensor) -> Tensor:
        """What each field's vector is multiplied by: a symmetric linear map of all the vectors."""
        raise NotImplementedError

    def pair_terms(self, vectors: Tensor) -> Tensor:
        """Each field pair's share of the output, as `(batch, pairs)`."""
        raise NotImplementedError

    def call(self, vectors: Tensor) -> Tensor:
        return half_dot(vectors, self.partners(ops.stop_gradient(vectors)), axis=1)


def half_dot(vectors: Tensor, partners: Tensor, axis: int) -> Tensor:
    """`½ Σᵢ ⟨eᵢ, partnersᵢ⟩` over the fields on `axis`, for partners made of constant vectors.

    The map is symmetric, so the gradient that would reach the vectors through their partners
    equals the direct one. Doubling that one saves applying the map a second time.
    """

    @ops.custom_gradient
    def run(vectors: Tensor, partners: Tensor) -> Any:
        def gradient(upstream: Tensor) -> tuple[Tensor, Tensor]:
            upstream = ops.expand_dims(upstream, axis)
            scale = compiled(lambda a, b: a * b)
            return scale(upstream, partners), scale(0.5 * upstream, vectors)

        # Within one XLA program, the sum over components would keep the other from vectorising.
        both = (vectors, partners) if axis else (long_rows(vectors), long_rows(partners))
        products = compiled(lambda a, b: short_sum(a, b, axis))(*both)
        products = ops.reshape(products, (-1, vectors.shape[2]))
        return 0.5 * ops.sum(products, axis=1, keepdims=True), gradient

    return run(vectors, partners)


def pair_dots(vectors: Tensor) -> Tensor:
    """`⟨eᵢ, eⱼ⟩` for each field pair."""
    fields = vectors.shape[1]
    first, second = field_pairs(fields)
    dots = ops.matmul(vectors, ops.transpose(vectors, (0, 2, 1)))
    return ops.take(ops.reshape(dots, (-1, fields * fields)), first * fields + second, axis=1)


def pair_grid(values: Tensor, fields: int) -> Tensor:
    """`(pairs, ...)` laid out as `(fields, fields, ...)`, with zeros on and below the diagonal."""
    shape = (fields, fields, *values.shape[1:])
    return ops.scatter(np.stack(field_pairs(fields), axis=1), ops.convert_to_tensor(values), shape)
