"""Copies of a compiled model's weights and optimiser state, to which training can go back."""

import keras
import numpy as np


def snapshot(model: keras.Model) -> list[np.ndarray]:
    return list(map(keras.ops.convert_to_numpy, _variables(model)))


def restore(model: keras.Model, state: list[np.ndarray]) -> None:
    for variable, value in zip(_variables(model), state, strict=True):
        variable.assign(value)


def _variables(model: keras.Model) -> list[keras.Variable]:
    return [*model.variables, *model.optimizer.variables]
