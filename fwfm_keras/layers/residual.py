from typing import Any

import keras
from keras import ops

from fwfm_keras.kernels import Tensor
from fwfm_keras.layers.base import Shape, positive, register


@register
class ResidualUnit(keras.layers.Layer):
    """Computes the residual unit `ReLU(x + W₂ ReLU(W₁ x + b₁) + b₂)`.

    Args:
        units: the size of the inner layer.
        dropout: the fraction of the inner layer's units that training drops.

    Shapes:
        `(batch, size)` -> `(batch, size)`.

    Example:
        >>> fk.layers.ResidualUnit(32)(keras.Input((80,))).shape
        (None, 80)

    Reference:
        Shan et al., "Deep Crossing", 2016.
    """

    def __init__(self, units: int, dropout: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.inner = keras.layers.Dense(positive("units", units), "relu", dtype=self.dtype_policy)
        self.dropout = keras.layers.Dropout(dropout, dtype=self.dtype_policy)

    def build(self, input_shape: Shape) -> None:
        self.inner.build(input_shape)
        self.outer = keras.layers.Dense(input_shape[-1], dtype=self.dtype_policy)
        self.outer.build((None, self.inner.units))

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        return ops.relu(inputs + self.outer(self.dropout(self.inner(inputs), training=training)))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "units": self.inner.units, "dropout": self.dropout.rate}
