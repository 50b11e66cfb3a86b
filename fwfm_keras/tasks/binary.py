"""Predicting the probability of a click."""

import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import pyarrow as pa
from scipy import optimize, special

from fwfm_keras.data.labels import BinaryLabels
from fwfm_keras.errors import InputError
from fwfm_keras.losses import DownsampledCrossentropy
from fwfm_keras.tasks.auc import aucs, group_auc
from fwfm_keras.tasks.base import Objective, Task

# Float32 rounds a sure prediction to 1, whose log loss would be infinite.
_EPSILON = 1e-7


class Binary(Task):
    """The label is 0 or 1, the score is a probability, and the loss is the log loss."""

    name = "binary"
    label_type = "token"
    data_settings = ("keep_negatives", "positive_label")
    metric_names = ("auc", "log_loss", "normalized_entropy", "calibration")
    loss_metric = "log_loss"
    score_range = (0, 1)

    def label_reader(self, positive: str | None, decimal: str | None) -> Callable[[pa.Array], Any]:
        return BinaryLabels(positive)

    def activation(self, **options: Any) -> keras.layers.Layer:
        return keras.layers.Activation("sigmoid", **options)

    def objective(self, mean: float, variance: float, keep: float, unit: float | None) -> Objective:
        loss = DownsampledCrossentropy(keep) if keep < 1 else "binary_crossentropy"
        return Objective(loss, math.log(keep * mean / (1 - mean)), _entropy(mean))

    def bias_shift(self, scores: Any, weights: Any, mean: float, keep: float) -> float:
        # The rows are what down-sampling left, so their odds are that much higher.
        logits = special.logit(scores.clip(1e-12, 1 - 1e-12)) - np.log(keep)
        return optimize.brentq(
            lambda shift: np.average(special.expit(logits + shift), weights=weights) - mean,
            -100,
            100,
        )

    def metrics(self, labels: Any, scores: Any, weights: Any, groups: Any) -> dict[str, float]:
        rate = np.average(labels, weights=weights)
        log_loss = np.average(self.row_losses(labels, scores), weights=weights)
        return {
            "auc": aucs(labels, scores, weights)[0],
            "log_loss": log_loss,
            "normalized_entropy": log_loss / _entropy(rate),
            "calibration": np.average(scores, weights=weights) / (rate or np.nan),
            **({} if groups is None else group_auc(labels, scores, weights, groups)),
        }

    def row_losses(self, labels: Any, scores: Any) -> np.ndarray:
        return -np.log(np.where(labels, scores, 1 - scores).clip(_EPSILON))

    def row_variances(self, labels: Any, scores: Any) -> np.ndarray:
        # What the model itself expects, which holds where there are no clicks too.
        return scores * (1 - scores)

    def check(self, labels: Any, scores: Any) -> None:
        if len(strays := labels[(labels != 0) & (labels != 1)]):
            raise InputError(f"`labels` must be 0 or 1, and one is {strays[0]:g}.")
        if len(strays := scores[(scores < 0) | (scores > 1)]):
            raise InputError(f"`predictions` must be probabilities, and one is {strays[0]:g}.")


def _entropy(rate: float) -> float:
    return -rate * math.log(rate) - (1 - rate) * math.log1p(-rate) if 0 < rate < 1 else math.nan
