from typing import Any

import keras
from keras import ops

from fwfm_keras.fusion import Tensor, compiled, long_rows, short_sum, swap
from fwfm_keras.layers.base import Shape, field_shape, register


@ops.custom_gradient
def sum_of_products(by_field: Tensor) -> Any:
    """`Σ_{i<j} eᵢ ⊙ eⱼ`, as `½ ((Σ eᵢ)² - Σ eᵢ²)`, from `(fields, batch, dim)`."""

    def forward(vectors: Tensor) -> tuple[Tensor, Tensor]:
        total = short_sum(vectors)
        return total, 0.5 * (ops.square(total) - short_sum(vectors, vectors))

    def gradient(upstream: Tensor) -> Tensor:
        backward = compiled(lambda upstream, total, vectors: upstream * (total - vectors))
        flat = backward(ops.reshape(upstream, (-1,)), total, vectors)
        return ops.reshape(flat, ops.shape(by_field))

    vectors = long_rows(by_field)
    total, products = compiled(forward)(vectors)
    return ops.reshape(products, (-1, by_field.shape[2])), gradient


@register
class BiInteraction(keras.layers.Layer):
    """`Σ_{i<j} eᵢ ⊙ eⱼ`: FM's pair term before its sum over components.

    Shapes: `(batch, fields, dim)` -> `(batch, dim)`.

    Reference: He and Chua, "Neural Factorization Machines for Sparse Predictive Analytics", 2017.
    """

    def call(self, vectors: Tensor) -> Tensor:
        return sum_of_products(swap(vectors))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], field_shape(self, input_shape, least=2)[1])
