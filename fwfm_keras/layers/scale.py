from typing import Any

import keras

from fwfm_keras.kernels import Tensor
from fwfm_keras.layers.base import register


@register
class Scale(keras.layers.Activation):
    """Multiplies its input by a constant. It is the last layer of a regression.

    `fwfm train` sets the factor to the labels' order of magnitude, so that the weights have their
    usual size whatever the labels' unit is.

    Args:
        factor: the constant.
        activation: applied before the multiplication.

    Example:
        >>> float(fk.layers.Scale(100.0)(np.full((1, 1), 0.5))[0, 0])
        50.0
    """

    def __init__(self, factor: float = 1.0, activation: str = "linear", **kwargs: Any) -> None:
        super().__init__(activation, **kwargs)
        self.factor = factor

    def call(self, inputs: Tensor) -> Tensor:
        return super().call(inputs) * self.factor

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "factor": self.factor}
