"""Every private name of Keras and TensorFlow that this package uses. None has a public equivalent.

`tests/kernels/test_private.py` checks each of them, and that no other file uses one.
"""

import contextlib
from collections.abc import Callable
from typing import Any

import keras
from keras.src.backend.common.masking import get_keras_mask

if ON_TENSORFLOW := keras.backend.backend() == "tensorflow":
    import tensorflow as tf
    from tensorflow.python.eager import record
    from tensorflow.python.ops.resource_variable_ops import variable_accessed
    from tensorflow.python.util import deprecation


def nested_layers(model: keras.Layer) -> list[Any]:
    """The model and every layer in it, at any depth. `model.layers` stops at the first level."""
    return model._flatten_layers()


def source(tensor: keras.KerasTensor) -> tuple[Any, list[Any]]:
    """The layer or op that made a symbolic tensor, and the arguments that it was given."""
    # The public `layer.input` covers only a layer's first call.
    operation, call, _ = tensor._keras_history
    arguments = operation._inbound_nodes[call].arguments
    return operation, [*arguments.args, *arguments.kwargs.values()]


def symbolic_outputs(layer: keras.Layer) -> list[keras.KerasTensor]:
    """What all the symbolic calls of a layer gave."""
    return keras.tree.flatten([node.outputs for node in layer._inbound_nodes])


def mask_of(tensor: Any) -> Any:
    """The mask that a tensor carries, or None. Keras shows it only to a layer's `call`."""
    return get_keras_mask(tensor)


def variable_index(optimizer: keras.Optimizer, variable: Any) -> int:
    """The variable's position among those that the optimiser was built with."""
    return optimizer._get_variable_index(variable)


def in_xla() -> bool:
    """Whether TensorFlow is tracing code that XLA will compile."""
    return ON_TENSORFLOW and tf.__internal__.get_enclosing_xla_context() is not None


def read_with_gradient(variable: Any, read: Callable[[], Any], gradient: Callable[..., Any]) -> Any:
    """`read()`, which reads a TensorFlow variable, with `gradient` in place of its own.

    `tf.custom_gradient` does this too, but it copies the whole variable.
    """
    with record.stop_recording():
        result = read()
    variable_accessed(variable)
    record.record_operation("Gather", [result], [variable.handle], gradient)
    return result


def is_watched(tensor: Any) -> bool:
    """Whether a gradient tape is following the tensor."""
    return record.should_record_backprop([tensor])


def no_deprecation_warnings() -> contextlib.AbstractContextManager[None]:
    """A block in which TensorFlow does not log its warnings about `tf.compat.v1`."""
    return deprecation.silence()
