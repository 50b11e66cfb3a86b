"""Predicting a quantity, such as a rating."""

import functools
import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import pyarrow as pa

from fwfm_keras.data.labels import to_targets
from fwfm_keras.layers import Scale
from fwfm_keras.tasks.base import Objective, Task


class Regression(Task):
    """The label is any number, and the loss is the squared error."""

    name = "regression"
    metric_names = ("rmse",)
    loss_metric = "rmse"

    def label_reader(self, positive: str | None, decimal: str | None) -> Callable[[pa.Array], Any]:
        return functools.partial(to_targets, decimal=decimal)

    def activation(self, **options: Any) -> keras.layers.Layer:
        return Scale(**options)

    def objective(self, mean: float, variance: float, keep: float, unit: float | None) -> Objective:
        # The power of ten that is nearest to the labels' standard deviation.
        unit = unit or 10.0 ** round(math.log10(variance) / 2)
        return Objective("mean_squared_error", mean / unit, variance / unit**2, unit)

    def bias_shift(self, scores: Any, weights: Any, mean: float, keep: float) -> float:
        return mean - np.average(scores, weights=weights)

    def metrics(self, labels: Any, scores: Any, weights: Any, groups: Any) -> dict[str, float]:
        return {"rmse": np.sqrt(np.average(self.row_losses(labels, scores), weights=weights))}

    def row_losses(self, labels: Any, scores: Any) -> np.ndarray:
        return (labels - scores) ** 2

    def loss_ratio(self, metric_ratio: float) -> float:
        return metric_ratio**2
