"""Predicting a quantity, such as a rating."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar

import keras
import numpy as np
import pyarrow as pa

from fwfm_keras.data.labels import to_targets
from fwfm_keras.layers import Scale
from fwfm_keras.tasks.base import NO_SIGNAL, Objective, Task


class Regression(Task):
    """The label is any number, and the loss is the squared error."""

    name = "regression"
    metric_names = ("rmse", "r2")
    loss_metric = "rmse"
    metric_limits: ClassVar = {"rmse": (0, np.inf), "r2": (-np.inf, 1)}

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
        error = np.average(self.row_losses(labels, scores), weights=weights)
        variance = np.average(_squared_deviations(labels, weights), weights=weights)
        is_constant = np.ptp(labels[weights > 0]) == 0
        return {"rmse": np.sqrt(error), "r2": np.nan if is_constant else 1 - error / variance}

    def influences(self, labels: Any, scores: Any, weights: Any, groups: Any) -> dict[str, Any]:
        fractions, errors = weights / weights.sum(), self.row_losses(labels, scores)
        deviations = _squared_deviations(labels, weights)
        error, variance = fractions @ errors, fractions @ deviations
        return {
            "rmse": fractions * (errors - error) / (2 * np.sqrt(error)),
            "r2": fractions * (error / variance * deviations - errors) / variance,
        }

    def row_losses(self, labels: Any, scores: Any) -> np.ndarray:
        return (labels - scores) ** 2

    def loss_ratio(self, metric_ratio: float) -> float:
        return metric_ratio**2

    def problems(self, metrics: Mapping[str, float]) -> Iterator[str]:
        r2 = metrics.get("r2", 1)
        if math.isnan(r2):
            yield "R² is undefined, because all these rows have the same label."
        elif r2 <= 0:
            cause = "These labels may have another unit or mean than the training rows' labels."
            yield (
                f"The model does not beat the base rate: its RMSE is {math.sqrt(1 - r2):.3f} times "
                f"that of always predicting the mean label. {cause if r2 < -1 else NO_SIGNAL}"
            )


def _squared_deviations(labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (labels - np.average(labels, weights=weights)) ** 2
