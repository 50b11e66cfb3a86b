"""What FM, FwFM, FmFM and FFM have in common."""

from collections.abc import Callable
from typing import Any

import numpy as np
from keras import ops

from fwfm_keras.kernels.fusion import Tensor, compiled, long_rows, short_sum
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


def half_dot(
    mix: Callable[..., Tensor],
    vectors: Tensor,
    *weights: Tensor,
    outer: Callable[[Tensor, Tensor], Tensor] | None = None,
    axis: int = 1,
) -> Tensor:
    """`½ Σᵢ ⟨eᵢ, mix(e, *weights)ᵢ⟩` over the fields on `axis`, for a symmetric linear map `mix`.

    By symmetry, the vectors' gradient is the mixed vectors, which saves a second use of the map.
    `outer(a, b)` is the gradient of `⟨a, mix(b, weights)⟩` with respect to the weights.
    """

    @ops.custom_gradient
    def run(vectors: Tensor, *weights: Tensor) -> Any:
        partners = mix(vectors, *weights)

        def gradient(upstream: Tensor) -> tuple[Tensor, ...]:
            upstream, scale = ops.expand_dims(upstream, axis), compiled(lambda a, b: a * b)
            own = scale(upstream, partners)
            return (own, outer(scale(0.5 * upstream, vectors), vectors)) if outer else (own,)

        # Within one XLA program, the sum over components would keep the other from vectorising.
        both = (vectors, partners) if axis else (long_rows(vectors), long_rows(partners))
        products = compiled(lambda a, b: short_sum(a, b, axis))(*both)
        products = ops.reshape(products, (-1, vectors.shape[2]))
        return 0.5 * ops.sum(products, axis=1, keepdims=True), gradient

    return run(vectors, *weights)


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
