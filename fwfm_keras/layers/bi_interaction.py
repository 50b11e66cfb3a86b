import keras

from fwfm_keras.fusion import Tensor, fused, sum_over_fields
from fwfm_keras.layers.base import Shape, field_shape, register


@register
class BiInteraction(keras.layers.Layer):
    """`Σ_{i<j} eᵢ ⊙ eⱼ`: FM's pair term before its sum over components.

    Shapes: `(batch, fields, dim)` -> `(batch, dim)`.

    Reference: He and Chua, "Neural Factorization Machines for Sparse Predictive Analytics", 2017.
    """

    def call(self, vectors: Tensor) -> Tensor:
        return fused(lambda v: 0.5 * (sum_over_fields(v) ** 2 - sum_over_fields(v, v)), [vectors])

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], field_shape(self, input_shape, least=2)[1])
