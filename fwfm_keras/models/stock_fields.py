"""Names the fields of a tensor that a user has put together from Keras's own layers."""

from collections import Counter
from typing import Any

import keras

from fwfm_keras.kernels.private import source
from fwfm_keras.layers.stacking import StackFields
from fwfm_keras.models.graph import calls_behind


def stock_field_names(vectors: Any) -> tuple[str, ...] | None:
    """Names the fields of a symbolic `(batch, fields, dim)` tensor whose parts can be traced.

    That is a list which was given to an interaction layer, a stack or concatenation of the fields'
    vectors, or the output of one `Embedding`. A field takes the name of the model input that it
    comes from, or else of the layer that made it. In a dict of vectors, it has its key.
    """
    if not isinstance(vectors, keras.KerasTensor) or vectors.ndim != 3 or not vectors.shape[1]:
        return None
    layer, arguments = source(vectors)
    if isinstance(layer, keras.layers.Embedding):
        return _distinct([_name(vectors)] * vectors.shape[1])
    if isinstance(layer, StackFields):
        return layer.names or _distinct([_name(part) for part in arguments[0]])
    # Keras does not export the classes of its ops, so they are recognised by name.
    kind = type(layer).__name__
    if kind in ("Stack", "Concatenate") and layer.axis in (1, -2):
        names: list[str] = []
        for part in arguments[0]:
            names += [_name(part)] * (1 if kind == "Stack" else part.shape[1])
        return _distinct(names)
    return None


def _name(tensor: Any) -> str:
    layers = (layer for _, layer, _ in calls_behind(tensor))
    inputs = [layer.name for layer in layers if isinstance(layer, keras.layers.InputLayer)]
    if len(inputs) == 1:
        return inputs[0]
    return source(tensor)[0].name if inputs else "constant"


def _distinct(names: list[str]) -> tuple[str, ...]:
    """Numbers the names that occur several times."""
    totals, result = Counter(names), list(names)
    for name in (name for name, total in totals.items() if total > 1):
        places = [place for place, each in enumerate(names) if each == name]
        prefix = name
        while any(f"{prefix}_{n}" in result for n in range(len(places))):
            prefix += "_"
        for number, place in enumerate(places):
            result[place] = f"{prefix}_{number}"
    return tuple(result)
