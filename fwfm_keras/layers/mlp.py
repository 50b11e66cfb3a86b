import math
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from fwfm_keras.kernels import Tensor
from fwfm_keras.layers.base import Shape, Term, positive, register, stacked_shape
from fwfm_keras.layers.stacking import OnFields


@register
class MLP(OnFields, Term):
    """Flattens its input, and applies ReLU layers and a linear output.

    Args:
        hidden_units: the size of each hidden layer.
        dropout: the fraction of each hidden layer's units that training drops.
        batch_norm: whether each hidden layer has batch normalisation before its ReLU.

    Shapes:
        `(batch, ...)` -> `(batch, 1)`.

    Example:
        >>> fk.layers.MLP([64, 32], dropout=0.1)(keras.Input((5, 16))).shape
        (None, 1)
    """

    def __init__(
        self,
        hidden_units: Sequence[int],
        dropout: float = 0.0,
        batch_norm: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.hidden_units = tuple(positive("hidden_units", units) for units in hidden_units)
        self.dropout = dropout
        self.batch_norm = batch_norm

    def build(self, input_shape: Shape) -> None:
        self.width = math.prod(stacked_shape(self, input_shape)[1:])
        steps = [step for units in self.hidden_units for step in self._block(units)]
        steps.append(keras.layers.Dense(1, dtype=self.dtype_policy))
        shape = (None, self.width)
        for step in steps:
            step.build(shape)
            shape = step.compute_output_shape(shape)
        self.steps = steps

    def _block(self, units: int) -> list[keras.layers.Layer]:
        policy = self.dtype_policy
        steps = [keras.layers.Dense(units, None if self.batch_norm else "relu", dtype=policy)]
        if self.batch_norm:
            # Keras's defaults suit long epochs and large activations; these have neither.
            steps.append(keras.layers.BatchNormalization(momentum=0.9, epsilon=1e-5, dtype=policy))
            steps.append(keras.layers.ReLU(dtype=policy))
        if self.dropout:
            steps.append(keras.layers.Dropout(self.dropout, dtype=policy))
        return steps

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        hidden = ops.reshape(inputs, (-1, self.width))
        for step in self.steps:
            hidden = step(hidden)
        return hidden

    def get_config(self) -> dict[str, Any]:
        settings = {"dropout": self.dropout, "batch_norm": self.batch_norm}
        return {**super().get_config(), "hidden_units": list(self.hidden_units), **settings}
