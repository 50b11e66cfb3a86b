"""One label's rows with their scores, and the sums that the gates make of them."""

import dataclasses
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from fwfm_keras import analysis
from fwfm_keras.config import Config
from fwfm_keras.tasks import Task

_FEWEST_GROUPS = 30


@dataclass(frozen=True)
class Scores:
    """The same rows as scored by the `candidate` and, if there is one, by the `baseline`.

    A baseline score is NaN where the row cannot judge the baseline, which may have learned it.

    Attributes:
        counts_rows: whether a row stands for as many rows as its weight, as in an aggregated log.
    """

    task: Task
    labels: np.ndarray
    weights: np.ndarray
    candidate: np.ndarray
    baseline: np.ndarray | None = None
    groups: np.ndarray | None = None
    counts_rows: bool = False

    @classmethod
    def of(
        cls,
        config: Config,
        label: str,
        rows: pd.DataFrame,
        candidate: np.ndarray,
        baseline: np.ndarray | None = None,
    ) -> Self:
        """Takes rows that all count for the label."""
        data, weight = config.data, config.data.weighted_by
        weights = rows[weight].to_numpy(np.float64) if weight else np.ones(len(rows))
        groups = rows[data.group].to_numpy() if data.group else None
        labels = rows[label].to_numpy(np.float64)
        return cls(config.task, labels, weights, candidate, baseline, groups, data.counts_rows)

    @property
    def counts(self) -> np.ndarray:
        """How many observations each row is."""
        return self.weights if self.counts_rows else np.ones(len(self.labels))

    @property
    def rows(self) -> int:
        """The number of rows that the expanded log would have."""
        return round(self.counts.sum())

    @property
    def squared_weights(self) -> np.ndarray:
        """For each row, the sum of the squared weights of its observations."""
        return self.weights if self.counts_rows else self.weights**2

    @functools.cached_property
    def metrics(self) -> dict[str, float]:
        """The candidate's metrics, and the baseline's as `baseline_*` if it has every row."""
        found = {"example_count": float(self.rows)}
        for prefix, scores in (("", self.candidate), ("baseline_", self.baseline)):
            if scores is not None and self.weights.any() and not np.isnan(scores).any():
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
        return (self if rows.all() else self.take(rows)) if self.weights[rows].any() else None

    def take(self, rows: np.ndarray) -> Self:
        columns = {name: own for name, own in vars(self).items() if isinstance(own, np.ndarray)}
        return dataclasses.replace(self, **{name: own[rows] for name, own in columns.items()})

    def slices(self, values: pd.Series, min_rows: int) -> Iterator[tuple[str, Self]]:
        counts = self.counts
        for value, rows in values.groupby(values).indices.items():
            if round(counts[rows].sum()) >= min_rows and self.weights[rows].any():
                yield str(value), self.take(rows)

    def mean(self, values: np.ndarray) -> float:
        return float(np.average(values, weights=self.weights))

    def error(self, values: np.ndarray) -> float:
        """The standard error of `mean`. The rows of a group count as one draw."""
        deviations = values - self.mean(values)
        if self.groups is not None:
            numbers, names = pd.factorize(self.groups)
            if len(names) >= _FEWEST_GROUPS:
                sums = np.bincount(numbers, self.weights * deviations)
                return float(np.linalg.norm(sums) / self.weights.sum())
        return self.noise(deviations**2)

    def noise(self, variances: np.ndarray | float) -> float:
        """The standard error of a `mean` of independent values that have these variances."""
        return float(np.sqrt(np.sum(self.squared_weights * variances)) / self.weights.sum())

    def losses(self, predictions: np.ndarray | float) -> np.ndarray:
        return self.task.row_losses(self.labels, predictions)


def predicts_rates(task: Task) -> bool:
    """Whether the labels are events, such as clicks, and the scores are their probabilities."""
    return "calibration" in task.metric_names
