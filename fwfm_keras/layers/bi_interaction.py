from typing import Any

import keras
from keras import ops

from fwfm_keras.fusion import Tensor, compiled, short_sum, swap
from fwfm_keras.layers.base import Shape, field_shape, register


@ops.custom_gradient
def sum_of_products(by_field: Tensor) -> Any:
    """`Σ_{i<j} eᵢ ⊙ eⱼ`, as `½ ((Σ eᵢ)² - Σ eᵢ²)`, from `(fields, batch, dim)`."""

    def forward(vectors: Tensor) -> tuple[Tensor, Tensor]:
        total = short_sum(vectors)
        return total, 0.5 * (ops.square(total) - short_sum(vectors, vectors))

    def backward(upstream: Tensor, total: Tensor, vectors: Tensor) -> Tensor:
        # One long axis vectorises better than batch and dim apart.
        vectors = ops.reshape(vectors, (vectors.shape[0], -1))
        return ops.reshape(upstream, (-1,)) * (ops.reshape(total, (-1,)) - vectors)

    def gradient(upstream: Tensor) -> Tensor:
        return ops.reshape(compiled(backward)(upstream, total, by_field), ops.shape(by_field))

    total, products = compiled(forward)(by_field)
    return products, gradient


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
