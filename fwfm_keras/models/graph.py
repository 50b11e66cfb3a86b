"""Walks a functional model's graph backwards from a tensor."""

from collections.abc import Iterator
from typing import Any

import keras

from fwfm_keras.kernels.private import nested_layers, source, symbolic_outputs


def calls_behind(tensors: Any) -> Iterator[tuple[keras.KerasTensor, Any, list[Any]]]:
    """Yields these symbolic tensors and all that they come from, each with its `source`."""
    seen, waiting = set(), keras.tree.flatten(tensors)
    while waiting:
        if isinstance(each := waiting.pop(), keras.KerasTensor) and id(each) not in seen:
            seen.add(id(each))
            operation, arguments = source(each)
            yield each, operation, arguments
            waiting += keras.tree.flatten(arguments)


def layers_behind(tensor: keras.KerasTensor) -> Iterator[keras.Layer]:
    """Yields the layers that a tensor depends on, at any depth."""
    for made, operation, _ in calls_behind(tensor):
        if isinstance(operation, keras.Function):  # Its other outputs have other layers.
            place = list(map(id, symbolic_outputs(operation))).index(id(made))
            yield from layers_behind(operation.outputs[place % len(operation.outputs)])
        elif isinstance(operation, keras.Layer):
            yield from nested_layers(operation)
