"""The forms in which a layer takes a layout's ids: a matrix, or a dict or list of columns."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from keras import ops

from fwfm_keras.errors import InputError
from fwfm_keras.kernels import Tensor
from fwfm_keras.layout import FieldLayout


def check_inputs(layout: FieldLayout, inputs: Any) -> None:
    """Refuses inputs that do not fit the layout. They may be symbolic."""
    if layout.has_values:
        if not (isinstance(inputs, Mapping) and {"ids", "values"} <= set(inputs)):
            raise InputError('This layout takes a dict of "ids" and "values".')
        _check_matrix(layout, inputs["ids"])
    elif isinstance(inputs, Mapping | list | tuple):
        _check_columns(layout.names, _in_order(layout, inputs))
    else:
        _check_matrix(layout, inputs)


def as_matrix(layout: FieldLayout, ids: Any) -> Tensor:
    """Checked ids of a layout without values, as one `(batch, fields)` matrix."""
    if not isinstance(ids, Mapping | list | tuple):
        return ids
    columns = [ops.reshape(ops.cast(own, "int32"), (-1, 1)) for own in _in_order(layout, ids)]
    return ops.concatenate(columns, axis=1)


def _in_order(layout: FieldLayout, columns: Any) -> Any:
    if not isinstance(columns, Mapping):
        return columns
    if absent := [name for name in layout.names if name not in columns]:
        # Keras reorders dicts, so their order cannot say which size is whose.
        advice = " A list of sizes has no names: give a dict of sizes, or a list of inputs."
        raise InputError(
            f"The inputs lack the fields {absent}. They have {list(columns)}."
            + (advice if layout.is_unnamed else "")
        )
    return [columns[name] for name in layout.names]


def _check_matrix(layout: FieldLayout, ids: Tensor) -> None:
    is_open = isinstance(ids, keras.KerasTensor) and ids.shape[1:] == (None,)
    if not is_open and tuple(ids.shape[1:]) != (layout.num_slots,):
        raise InputError(f"Expected ids of shape (batch, {layout.num_slots}), not {ids.shape}.")


def _check_columns(names: tuple[str, ...], columns: Any) -> None:
    if len(columns) != len(names):
        raise InputError(f"Expected {len(names)} inputs, one for each field, not {len(columns)}.")
    for name, column in zip(names, columns, strict=True):
        shape = () if isinstance(column, Mapping) else np.shape(column)
        if not len(shape) or tuple(shape[1:]) not in ((), (1,)):
            raise InputError(f"Field {name!r} needs the shape (batch,) or (batch, 1), not {shape}.")


def check_order(layout: FieldLayout, inputs: Any) -> None:
    """Refuses a list of symbolic inputs whose names show that it is not in the fields' order."""
    if not isinstance(inputs, list | tuple):
        return
    given = [own.name for own in inputs]
    pairs = zip(given, layout.names, strict=True)
    if any(own != name and own in layout.names for own, name in pairs):
        raise InputError(
            f"The inputs are in the order {given}, but the fields in the order "
            f"{list(layout.names)}. Give the inputs in that order, or as a dict."
        )
