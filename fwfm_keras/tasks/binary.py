"""Predicting the probability of a click, or of any other event."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar

import keras
import numpy as np
import pyarrow as pa
from scipy import optimize, special

from fwfm_keras.data.labels import BinaryLabels
from fwfm_keras.errors import InputError
from fwfm_keras.losses import DownsampledCrossentropy
from fwfm_keras.tasks.auc import auc_influences, aucs, group_auc, group_auc_influences
from fwfm_keras.tasks.base import NO_SIGNAL, Objective, Task

# Float32 rounds a sure prediction to 1, whose log loss would be infinite.
_EPSILON = 1e-7


class Binary(Task):
    """The label is 0 or 1, the score is a probability, and the loss is the log loss."""

    name = "binary"
    label_type = "token"
    data_settings = ("keep_negatives", "positive_label", "trials", "rates")
    metric_names = ("auc", "log_loss", "normalized_entropy", "calibration")
    loss_metric = "log_loss"
    metric_limits: ClassVar = {
        **dict.fromkeys(("auc", "group_auc"), (0, 1)),
        **dict.fromkeys(("log_loss", "normalized_entropy", "calibration"), (0, np.inf)),
    }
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

    def influences(self, labels: Any, scores: Any, weights: Any, groups: Any) -> dict[str, Any]:
        fractions, losses = weights / weights.sum(), self.row_losses(labels, scores)
        rate, loss = fractions @ labels, fractions @ losses
        entropy, base_losses = _entropy(rate), self.row_losses(labels, rate)
        found = {
            "auc": auc_influences(labels, scores, weights),
            "log_loss": fractions * (losses - loss),
            "normalized_entropy": fractions * (losses - loss / entropy * base_losses) / entropy,
            "calibration": fractions * (scores - fractions @ scores / rate * labels) / rate,
        }
        if groups is not None:
            found["group_auc"] = group_auc_influences(labels, scores, weights, groups)
        return found

    def row_losses(self, labels: Any, scores: Any) -> np.ndarray:
        return -np.log(np.where(labels, scores, 1 - scores).clip(_EPSILON))

    def row_variances(self, labels: Any, scores: Any) -> np.ndarray:
        # What the model itself expects, which holds where there are no clicks too.
        return scores * (1 - scores)

    def problems(self, metrics: Mapping[str, float]) -> Iterator[str]:
        if math.isnan(metrics.get("auc", 0)):
            found = "none" if math.isnan(metrics.get("calibration", math.nan)) else "every one"
            yield (
                f"AUC and normalised entropy are undefined, because {found} of these rows is "
                "positive. Measure on more rows, and check the label's column and its positive "
                "value."
            )
        elif math.isnan(metrics.get("group_auc", 0)):
            yield (
                "Group AUC is undefined, because no group has both a positive and a negative row. "
                "The group's column may have a new value in each row, or positives may be too few."
            )
        if (entropy := metrics.get("normalized_entropy", 0)) >= 1:
            yield (
                f"The model does not beat the base rate: its log loss is {entropy:.3f} times that "
                f"of always predicting the mean label. {_likely_cause(metrics)}"
            )

    def check(self, labels: Any, scores: Any) -> None:
        if len(strays := labels[(labels != 0) & (labels != 1)]):
            raise InputError(f"`labels` must be 0 or 1, and one is {strays[0]:g}.")
        if len(strays := scores[(scores < 0) | (scores > 1)]):
            raise InputError(f"`predictions` must be probabilities, and one is {strays[0]:g}.")


def _likely_cause(metrics: Mapping[str, float]) -> str:
    auc, calibration = metrics.get("auc", 0.5), metrics.get("calibration", 1)
    if auc < 0.4:
        return (
            f"Its AUC of {auc:.3f} is below chance, so the label may mean the opposite here, or "
            "there may be too few positives to tell."
        )
    if auc < 0.55:
        return f"Its AUC of {auc:.3f} is close to chance. {NO_SIGNAL}"
    if not 0.75 < calibration < 1.33:
        return (
            f"It predicts {calibration:.2f} times the observed positives, so these rows have "
            "another rate than the training rows. One of the two may have been sampled."
        )
    return (
        f"Its AUC of {auc:.3f} is above chance, but its scores are too confident. It has probably "
        "overfitted: train on more rows, or for fewer epochs, or without the fields of rare ids."
    )


def _entropy(rate: float) -> float:
    return -rate * math.log(rate) - (1 - rate) * math.log1p(-rate) if 0 < rate < 1 else math.nan
