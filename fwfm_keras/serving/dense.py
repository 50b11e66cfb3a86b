"""A model's inputs beside the encoder's. They are numbers, which an export passes on unchanged."""

from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from fwfm_keras.data import ColumnType, VectorColumn
from fwfm_keras.errors import InputError
from fwfm_keras.fields import FieldEncoder


class DenseInputs:
    """Finds a functional model's further inputs, and puts them beside the encoded fields.

    Attributes:
        sizes: each further input's name, and how many numbers it takes in a row.
    """

    def __init__(self, model: keras.Model, encoder: FieldEncoder) -> None:
        self.sizes: dict[str, int] = {}
        self._model, self._names = model, []
        encoded = keras.tree.flatten(encoder.layout.inputs())
        if len(getattr(model, "inputs", None) or []) <= len(encoded):
            return
        paths, inputs = zip(*keras.tree.flatten_with_path(model.input), strict=True)
        # An input in a dict is known by its key.
        keys = [path[-1] if isinstance(path[-1], str) else None for path in paths]
        self._names = [key or tensor.name for key, tensor in zip(keys, inputs, strict=True)]
        self._places = [_place(like, inputs, self._names) for like in encoded]
        for place, (name, tensor) in enumerate(zip(self._names, inputs, strict=True)):
            if place not in self._places:
                self._add(name, tensor, encoder)

    @property
    def columns(self) -> dict[str, ColumnType]:
        return dense_columns(self.sizes)

    def join(self, encoded: Any, columns: Mapping[str, Any]) -> Any:
        """Returns all of the model's inputs, given the encoded fields and the dense columns."""
        if not self.sizes:
            return encoded
        # Keras refuses a mixture of arrays and tensors.
        tensors = map(tf.convert_to_tensor, keras.tree.flatten(encoded))
        given = dict(zip(self._places, tensors, strict=True))
        for place, like in enumerate(keras.tree.flatten(self._model.input)):
            if place not in given:
                numbers = tf.cast(columns[self._names[place]], like.dtype)
                given[place] = tf.reshape(numbers, [-1, *like.shape[1:]])
        return keras.tree.pack_sequence_as(self._model.input, [given[at] for at in sorted(given)])

    def _add(self, name: str, tensor: keras.KerasTensor, encoder: FieldEncoder) -> None:
        if not keras.backend.is_float_dtype(tensor.dtype):
            raise InputError(
                f"The model's input {name!r} takes {tensor.dtype}. Beside the encoder's inputs, an "
                "export can pass on only floats. Make this input a field of the encoder."
            )
        if len(tensor.shape) > 2 or None in tensor.shape[1:]:
            raise InputError(
                f"The model's input {name!r} has the shape {tensor.shape}. An export needs "
                "(batch, size) with a fixed size. Reshape it inside the model."
            )
        size = tensor.shape[1] if tensor.shape[1:] else 1
        kind = column_type(size)
        if name in self.sizes or encoder.columns.get(name, kind) != kind:
            raise InputError(
                f"The model's input {name!r} has the name of another input, or of a column that a "
                "field reads in another way. Rename it."
            )
        self.sizes[name] = size


def dense_columns(sizes: Mapping[str, int]) -> dict[str, ColumnType]:
    return {name: column_type(size) for name, size in sizes.items()}


def column_type(size: int) -> ColumnType:
    return "number" if size == 1 else VectorColumn(size)


def _place(like: keras.KerasTensor, inputs: Any, names: list[str]) -> int:
    """Finds the model's input that takes the encoder's `ids` or `values`."""
    is_float = keras.backend.is_float_dtype
    fitting = [
        place
        for place, tensor in enumerate(inputs)
        if tensor.shape[1:] == like.shape[1:] and is_float(tensor.dtype) == is_float(like.dtype)
    ]
    named = [place for place in fitting if like.name in (names[place], inputs[place].name)]
    if len(found := named or fitting) != 1:
        raise InputError(
            f"The model needs one input for the encoder's {like.name!r}, of the shape {like.shape} "
            f"and the type {like.dtype}. Its inputs are {names}. Build it on "
            "`encoder.layout.inputs()` and any further inputs of floats."
        )
    return found[0]
