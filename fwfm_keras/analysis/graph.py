"""Reads a functional model's graph backwards, from a tensor to what made it."""

from collections.abc import Iterator
from typing import Any

import keras

from fwfm_keras.errors import InputError
from fwfm_keras.kernels import Tensor
from fwfm_keras.kernels.private import source
from fwfm_keras.layers.base import LayoutLayer

# These leave each field in its place. After any other layer we cannot tell which field is which.
_KEEP_FIELDS = (
    keras.layers.Activation,
    keras.layers.BatchNormalization,
    keras.layers.Dense,
    keras.layers.Dropout,
    keras.layers.GaussianNoise,
    keras.layers.LayerNormalization,
)


def output_of(model: keras.Model) -> Tensor:
    """The model's one output, a number for each row."""
    outputs = getattr(model, "outputs", None) or []
    if len(outputs) != 1 or outputs[0].shape[1:] not in ((), (1,)):
        raise InputError(
            "Explaining needs a functional model, `keras.Model(inputs, output)`, whose one output "
            f"has the shape (batch, 1). This one has {[output.shape for output in outputs]}."
        )
    return outputs[0]


def upstream(tensor: Tensor) -> Iterator[tuple[Any, list[Any]]]:
    """The `source` of the tensor and of all that it depends on, each once."""
    waiting, seen = [tensor], set()
    while waiting:
        tensor = waiting.pop()
        if isinstance(tensor, keras.KerasTensor) and id(tensor) not in seen:
            seen.add(id(tensor))
            operation, arguments = source(tensor)
            yield operation, arguments
            waiting += keras.tree.flatten(arguments)


def field_names(layer: Any, argument: Any) -> tuple[str, ...] | None:
    """The fields that a layer sees in its argument, or None if they cannot be traced."""
    if isinstance(layer, LayoutLayer):
        return layer.layout.names
    if not isinstance(argument, keras.KerasTensor):
        return None
    earlier, arguments = source(argument)
    if isinstance(earlier, (LayoutLayer, *_KEEP_FIELDS)):
        return field_names(earlier, arguments[0])
    return None
