from typing import Any

import keras

from fwfm_keras.kernels import Tensor
from fwfm_keras.layers.base import register


@register
class Scale(keras.layers.Activation):
    """A regression's last layer: the logit times `factor`.

    The training recipe sets it to the labels' order of magnitude, so that weights have their usual
    size whatever the labels' unit.
    """

    def __init__(self, factor: float = 1.0, activation: str = "linear", **kwargs: Any) -> None:
        super().__init__(activation, **kwargs)
        self.factor = factor

    def call(self, inputs: Tensor) -> Tensor:
        return super().call(inputs) * self.factor

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "factor": self.factor}
