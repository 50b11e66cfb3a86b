"""The model gates, on exact metrics of the evaluation rows."""

import dataclasses
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from fwfm_keras import analysis
from fwfm_keras.config import Config
from fwfm_keras.config.pipeline import Gates, Limits
from fwfm_keras.tasks import Task

_EPSILON = 1e-7
# However few the rows are, chance excuses at most this much more loss than `max_regression`.
_MOST_EXCUSED = 0.015
# The rows must also show that the excess is less than this.
_MOST_DOUBT = 0.04
_FEWEST_GROUPS = 30


@dataclass(frozen=True)
class Scores:
    """The same rows as scored by the `candidate` and, if there is one, by the `baseline`.

    A baseline score is NaN where the row cannot judge the baseline, which may have learned it.
    """

    task: Task
    labels: np.ndarray
    weights: np.ndarray
    candidate: np.ndarray
    baseline: np.ndarray | None = None
    groups: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        config: Config,
        rows: pd.DataFrame,
        candidate: np.ndarray,
        baseline: np.ndarray | None = None,
    ) -> Self:
        data = config.data
        weights = rows[data.weight].to_numpy(np.float64) if data.weight else np.ones(len(rows))
        groups = rows[data.group].to_numpy() if data.group else None
        labels = rows[data.label].to_numpy(np.float64)
        return cls(config.task, labels, weights, candidate, baseline, groups)

    @functools.cached_property
    def metrics(self) -> dict[str, float]:
        """The candidate's metrics, and the baseline's as `baseline_*` if it has every row."""
        found = {"example_count": float(len(self.labels))}
        for prefix, scores in (("", self.candidate), ("baseline_", self.baseline)):
            if scores is not None and not np.isnan(scores).any():
                own = analysis.metrics(
                    self.labels, scores, self.task.name, self.weights, self.groups
                )
                found |= {prefix + name: value for name, value in own.items()}
        return found

    @functools.cached_property
    def paired(self) -> Self | None:
        """The rows that both models have scores for, or None if there are none."""
        if self.baseline is None:
            return None
        rows = ~np.isnan(self.baseline)
        return self if rows.all() else self.take(rows) if self.weights[rows].any() else None

    def take(self, rows: np.ndarray) -> Self:
        columns = {name: own for name, own in vars(self).items() if isinstance(own, np.ndarray)}
        return dataclasses.replace(self, **{name: own[rows] for name, own in columns.items()})

    def slices(self, values: pd.Series, min_rows: int) -> Iterator[tuple[str, Self]]:
        for value, rows in values.groupby(values).indices.items():
            if len(rows) >= min_rows and self.weights[rows].any():
                yield str(value), self.take(rows)

    def mean(self, values: np.ndarray) -> float:
        return float(np.average(values, weights=self.weights))

    def error(self, values: np.ndarray) -> float:
        """The standard error of `mean`. The rows of a group count as one draw."""
        deviations = self.weights * (values - self.mean(values))
        if self.groups is not None:
            numbers, names = pd.factorize(self.groups)
            if len(names) >= _FEWEST_GROUPS:
                deviations = np.bincount(numbers, deviations)
        return float(np.linalg.norm(deviations) / self.weights.sum())

    def losses(self, predictions: np.ndarray | float) -> np.ndarray:
        return self.task.row_losses(self.labels, predictions)


def check_model(
    scores: Scores, gates: Gates, pooled: Scores | None = None, is_routine: bool = False
) -> Iterator[str]:
    """Yields the reasons to refuse a model, from all the evaluation rows.

    `pooled` is those rows together with the earlier days' held-out rows, if there are any. A
    routine candidate is the baseline after another night's training, and is seldom much worse.
    """
    if gates.model.beat_base_rate:
        yield from _check_skill(scores, gates.sigmas)
    yield from (reasons := list(check_limits(scores, gates.model, gates.sigmas)))
    limit, paired = gates.model.max_regression, (pooled or scores).paired
    if limit is not None and paired and not any(own.startswith("max_regr") for own in reasons):
        yield from _check_chance(paired, limit, min(gates.sigmas, 1 if is_routine else 2))


def check_limits(scores: Scores, limits: Limits, sigmas: float) -> Iterator[str]:
    """Yields the reasons to refuse a model, from all the rows or from a slice."""
    metrics, name = scores.metrics, scores.task.loss_metric
    if limits.min_auc is not None and metrics.get("auc", np.nan) < limits.min_auc:
        yield f"min_auc: the AUC is {metrics['auc']:.4f}; the limit is {limits.min_auc:g}"
    if limits.max_loss is not None and metrics[name] > limits.max_loss:
        yield f"max_loss: the {name} is {metrics[name]:.4f}; the limit is {limits.max_loss:g}"
    limit, paired = limits.max_regression, scores.paired
    if limit is not None and paired and _is_worse(paired, limit, sigmas):
        yield f"{_regression(paired)}; the limit is {limit:.1%}"
    if limits.max_calibration_error is not None and "calibration" in metrics:
        predicted, real = scores.mean(scores.candidate), scores.mean(scores.labels)
        variances = scores.weights**2 * scores.task.row_variances(scores.labels, scores.candidate)
        noise = sigmas * np.sqrt(variances.sum()) / scores.weights.sum()
        if abs(predicted - real) > limits.max_calibration_error * real + noise:
            yield (
                f"max_calibration_error: it predicts a click rate of {predicted:.2%} where the "
                f"real one is {real:.2%}; the limit is {limits.max_calibration_error:.0%} apart"
            )


def _check_chance(scores: Scores, limit: float, sigmas: float) -> Iterator[str]:
    """On few rows the standard error is large, and must not excuse a much worse model."""
    if _is_worse(scores, limit + _MOST_EXCUSED, 0):
        yield f"{_regression(scores)}; the limit is {limit:.1%}"
    elif _is_worse(scores, limit + _MOST_DOUBT, -sigmas):
        yield (
            f"{_regression(scores)}, and so few rows cannot rule out that it is "
            f"{limit + _MOST_DOUBT:.1%} worse. A larger `data.validation_share` gives more"
        )


def _is_worse(scores: Scores, fraction: float, errors: float) -> bool:
    """Whether the loss is over the baseline's by `fraction` and so many standard errors more.

    It compares row by row, because the luck of the draw is mostly the same for both models.
    """
    assert scores.baseline is not None
    allowed = scores.task.loss_ratio(1 + fraction) * scores.losses(scores.baseline)
    excess = scores.losses(scores.candidate) - allowed
    return scores.mean(excess) > errors * scores.error(excess)


def _regression(scores: Scores) -> str:
    name = scores.task.loss_metric
    own, served = scores.metrics[name], scores.metrics[f"baseline_{name}"]
    change = own / max(served, _EPSILON) - 1
    return (
        f"max_regression: on {len(scores.labels):,} rows the {name} is {own:.4f}, which is "
        f"{abs(change):.1%} {'over' if change > 0 else 'under'} the served model's {served:.4f}"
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
