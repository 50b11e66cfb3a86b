"""The model gates, on exact metrics of the evaluation rows."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from fwfm_keras import analysis
from fwfm_keras.config.pipeline import Gates, Limits
from fwfm_keras.tasks import Task

_EPSILON = 1e-7


@dataclass(frozen=True)
class Scores:
    """The same rows as scored by the `candidate` and, if there is one, by the `baseline`."""

    task: Task
    labels: np.ndarray
    weights: np.ndarray
    candidate: np.ndarray
    baseline: np.ndarray | None = None
    groups: np.ndarray | None = None

    @functools.cached_property
    def metrics(self) -> dict[str, float]:
        """The candidate's metrics, and the baseline's under names that start with `baseline_`."""
        found = {"example_count": float(len(self.labels))}
        for prefix, scores in (("", self.candidate), ("baseline_", self.baseline)):
            if scores is not None:
                own = analysis.metrics(
                    self.labels, scores, self.task.name, self.weights, self.groups
                )
                found |= {prefix + name: value for name, value in own.items()}
        return found

    def slices(self, values: pd.Series, min_rows: int) -> Iterator[tuple[str, Self]]:
        for value, rows in values.groupby(values).indices.items():
            if len(rows) >= min_rows and self.weights[rows].any():
                columns = (self.labels, self.weights, self.candidate, self.baseline, self.groups)
                chosen = (None if column is None else column[rows] for column in columns)
                yield str(value), type(self)(self.task, *chosen)  # type: ignore[arg-type]

    def mean(self, values: np.ndarray) -> float:
        return float(np.average(values, weights=self.weights))

    def error(self, values: np.ndarray) -> float:
        """The standard error of `mean`."""
        deviations = self.weights * (values - self.mean(values))
        return float(np.linalg.norm(deviations) / self.weights.sum())

    def losses(self, predictions: np.ndarray | float) -> np.ndarray:
        return self.task.row_losses(self.labels, predictions)


def check_model(scores: Scores, gates: Gates) -> Iterator[str]:
    """Yields the reasons to refuse a model, from all the evaluation rows."""
    if gates.model.beat_base_rate:
        yield from _check_skill(scores, gates.sigmas)
    yield from check_limits(scores, gates.model, gates.sigmas)


def check_limits(scores: Scores, limits: Limits, sigmas: float) -> Iterator[str]:
    """Yields the reasons to refuse a model, from all the rows or from a slice."""
    metrics, name = scores.metrics, scores.task.loss_metric
    if limits.min_auc is not None and metrics.get("auc", np.nan) < limits.min_auc:
        yield f"min_auc: the AUC is {metrics['auc']:.4f}; the limit is {limits.min_auc:g}"
    if limits.max_loss is not None and metrics[name] > limits.max_loss:
        yield f"max_loss: the {name} is {metrics[name]:.4f}; the limit is {limits.max_loss:g}"
    if limits.max_regression is not None and scores.baseline is not None:
        # Row by row, because the luck of the draw is mostly the same for both models.
        allowed = scores.task.loss_ratio(1 + limits.max_regression)
        excess = scores.losses(scores.candidate) - allowed * scores.losses(scores.baseline)
        if scores.mean(excess) > sigmas * scores.error(excess):
            own, served = metrics[name], metrics[f"baseline_{name}"]
            yield (
                f"max_regression: the {name} is {own:.4f}, which is "
                f"{own / max(served, _EPSILON) - 1:.1%} over the served model's {served:.4f}; "
                f"the limit is {limits.max_regression:.1%}"
            )
    if limits.max_calibration_error is not None and "calibration" in metrics:
        predicted, real = scores.mean(scores.candidate), scores.mean(scores.labels)
        variances = scores.weights**2 * scores.task.row_variances(scores.labels, scores.candidate)
        noise = sigmas * np.sqrt(variances.sum()) / scores.weights.sum()
        if abs(predicted - real) > limits.max_calibration_error * real + noise:
            yield (
                f"max_calibration_error: it predicts a click rate of {predicted:.2%} where the "
                f"real one is {real:.2%}; the limit is {limits.max_calibration_error:.0%} apart"
            )


def _check_skill(scores: Scores, sigmas: float) -> Iterator[str]:
    rate, rows = scores.mean(scores.labels), len(scores.labels)
    if np.ptp(scores.labels) == 0:
        yield f"beat_base_rate: all {rows:,} evaluation rows have the label {rate:g}"
        return
    ratio = scores.mean(scores.losses(scores.candidate)) / scores.mean(scores.losses(rate))
    if ratio >= 1:
        yield (
            f"beat_base_rate: the loss is {ratio:.4f} times that of always predicting the mean "
            "label; it must be under 1"
        )
        return
    # Nearly constant scores win by luck half the time, so their order must mean something too.
    ranks = pd.Series(scores.candidate).rank().to_numpy()
    ranks, labels = ranks - scores.mean(ranks), scores.labels - rate
    by_chance = np.sqrt(scores.mean(ranks**2) * scores.mean(labels**2) * np.sum(scores.weights**2))
    evidence = np.sum(scores.weights * ranks * labels) / by_chance if by_chance else 0.0
    if evidence <= sigmas:
        yield (
            f"beat_base_rate: on {rows:,} evaluation rows, the scores' order is {evidence:.1f} "
            f"standard errors better than chance; it must be over {sigmas:g}"
        )
