"""Copies of a compiled model's weights and optimiser state, to which training can go back."""

import keras
import numpy as np


def snapshot(model: keras.Model) -> list[np.ndarray]:
    return _values(_variables(model))


def optimizer_state(model: keras.Model) -> list[np.ndarray]:
    """The optimiser's part of a snapshot, which its `set_weights` takes."""
    return _values(model.optimizer.variables)


def restore(model: keras.Model, state: list[np.ndarray]) -> None:
    for variable, value in zip(_variables(model), state, strict=True):
        variable.assign(value)


def _variables(model: keras.Model) -> list[keras.Variable]:
    return [*model.variables, *model.optimizer.variables]


def _values(variables: list[keras.Variable]) -> list[np.ndarray]:
    return list(map(keras.ops.convert_to_numpy, variables))
