from typing import Any

import keras
from keras import ops

from fwfm_keras.kernels.fusion import Tensor, compiled, long_rows, short_sum, swap
from fwfm_keras.layers.base import Shape, field_shape, item_width, register, without_masked


def _sums(vectors: Tensor) -> tuple[Tensor, Tensor]:
    """`Σ eᵢ` and `Σ_{i<j} eᵢ ⊙ eⱼ` over the first axis, the second as `½ ((Σ eᵢ)² - Σ eᵢ²)`."""
    total = short_sum(vectors)
    return total, 0.5 * (ops.square(total) - short_sum(vectors, vectors))


@ops.custom_gradient
def sum_of_products(by_field: Tensor) -> Any:
    """`Σ_{i<j} eᵢ ⊙ eⱼ`, from `(fields, batch, dim)`."""

    def gradient(upstream: Tensor) -> Tensor:
        backward = compiled(lambda upstream, total, vectors: upstream * (total - vectors))
        flat = backward(ops.reshape(upstream, (-1,)), total, vectors)
        return ops.reshape(flat, ops.shape(by_field))

    vectors = long_rows(by_field)
    total, products = compiled(_sums)(vectors)
    return ops.reshape(products, (-1, by_field.shape[2])), gradient


@register
class BiInteraction(keras.layers.Layer):
    """`Σ_{i<j} eᵢ ⊙ eⱼ`: FM's pair term before its sum over components.

    Shapes: `(batch, items, dim)` -> `(batch, dim)`. The number of items may vary, and masked ones
    are left out.

    Reference: He and Chua, "Neural Factorization Machines for Sparse Predictive Analytics", 2017.
    """

    def call(self, vectors: Tensor, mask: Tensor | None = None) -> Tensor:
        by_item = swap(without_masked(vectors, mask))
        # XLA would compile again for each length.
        return _sums(by_item)[1] if vectors.shape[1] is None else sum_of_products(by_item)

    def compute_mask(self, vectors: Tensor, mask: Tensor | None = None) -> None:
        return None

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        if len(input_shape) == 3 and input_shape[1] is None:
            return (input_shape[0], item_width(self, input_shape))
        return (input_shape[0], field_shape(self, input_shape, least=2)[1])
