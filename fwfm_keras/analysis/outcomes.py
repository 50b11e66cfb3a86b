"""Labelled rows, on which any model's scores can be measured with confidence intervals."""

import dataclasses
import functools
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fwfm_keras import tasks
from fwfm_keras.analysis.copies import find_copies
from fwfm_keras.analysis.intervals import Estimate, estimate
from fwfm_keras.analysis.scoring import checked_columns
from fwfm_keras.tasks.auc import group_codes


@dataclasses.dataclass(frozen=True)
class Outcomes:
    """The labels of some rows.

    Attributes:
        units: numbers the sets of rows that are drawn together.
        counts_rows: whether a row of weight 5 stands for five rows, as in an aggregated log.
        is_alone: marks the rows that are in no group, although `groups` gives each a number.
    """

    task: tasks.Task
    labels: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None = None
    units: np.ndarray | None = None
    counts_rows: bool = False
    is_alone: np.ndarray | None = None

    @property
    def rows(self) -> int:
        return round(self.weights.sum()) if self.counts_rows else len(self.labels)

    @functools.cached_property
    def unit_counts(self) -> np.ndarray:
        """How many independent units each unit stands for."""
        if self.units is None:
            return self.weights if self.counts_rows else np.ones(len(self.labels))
        counts = np.ones(self.units.max() + 1)
        if self.counts_rows and self.is_alone is not None:
            counts[self.units[self.is_alone]] = self.weights[self.is_alone]
        return counts

    @property
    def mean_label(self) -> float:
        return float(np.average(self.labels, weights=self.weights))

    def take(self, rows: np.ndarray) -> Self:
        groups, units = (
            None if keys is None else pd.factorize(keys[rows])[0]
            for keys in (self.groups, self.units)
        )
        # The rows of a single group vary only among themselves.
        units = units if units is not None and units.any() else None
        is_alone = None if self.is_alone is None else self.is_alone[rows]
        columns = self.labels[rows], self.weights[rows], groups, units
        return type(self)(self.task, *columns, self.counts_rows, is_alone)

    def counted_once(self) -> Self:
        """Takes counted rows to be one observation each, as those of a sample are."""
        units = self.units
        if units is not None and self.is_alone is not None:
            own_numbers = len(units) + np.arange(len(units))
            units = pd.factorize(np.where(self.is_alone, own_numbers, units))[0]
        return type(self)(self.task, self.labels, np.ones(len(self.labels)), units, units)

    def with_copies(self, keys: np.ndarray, scores: np.ndarray) -> Self:
        """Makes each row one unit with its copies. `keys` has a hash of each row's fields."""
        if self.units is not None:  # A copy is in the same group as its row.
            return self
        variances = self.task.row_variances(self.labels, scores)
        return dataclasses.replace(self, units=find_copies(keys, self.labels, variances))

    def measure(self, scores: np.ndarray) -> "Measurement":
        columns = self.labels, scores, self.weights, self.groups
        values = {name: float(value) for name, value in self.task.metrics(*columns).items()}
        with np.errstate(divide="ignore", invalid="ignore"):  # for the undefined metrics
            influences = self.task.influences(*columns)
        if self.units is not None:
            influences = {name: np.bincount(self.units, own) for name, own in influences.items()}
        if "skipped_groups" in values and self.counts_rows and self.is_alone is not None:
            values["skipped_groups"] += float(np.sum(self.weights[self.is_alone] - 1))
        return Measurement(self.task, values, influences, self.unit_counts)


@dataclasses.dataclass(frozen=True)
class Measurement:
    """One model's metrics, and each unit's influence on them."""

    task: tasks.Task
    values: dict[str, float]
    influences: dict[str, np.ndarray]
    counts: np.ndarray

    @functools.cached_property
    def estimates(self) -> dict[str, Estimate]:
        limits = self.task.metric_limits
        return {
            name: estimate(value, self.influences[name], self.counts, limits.get(name))
            if name in self.influences
            else Estimate(value)
            for name, value in self.values.items()
        }

    def minus(self, other: Self) -> dict[str, Estimate]:
        """Subtracts another model's metrics on the same rows. Luck that both share cancels out."""
        gaps = {name: value - other.values[name] for name, value in self.values.items()}
        return {
            name: estimate(gap, self.influences[name] - other.influences[name], self.counts)
            if name in self.influences
            else Estimate(gap)
            for name, gap in gaps.items()
        }


def confidence_intervals(
    labels: ArrayLike,
    predictions: ArrayLike,
    task: str = "binary",
    weights: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    baseline: ArrayLike | None = None,
    *,
    counts_rows: bool = False,
) -> dict[str, Estimate]:
    """Computes `metrics`, each with its 95% confidence interval.

    Args:
        labels: 0 or 1 for each row, or any number for regression.
        predictions: A probability for each row, or any number for regression.
        task: "binary" or "regression".
        weights: The sample weight of each row.
        groups: A key for each row. Only rows of different groups count as independent.
        baseline: Another model's predictions. If they are given, the result is the paired
            difference: each metric of `predictions` minus that of `baseline`.
        counts_rows: Whether the weights are frequencies, as in an aggregated log. A row of weight 5
            is then five independent observations, and otherwise one.

    Returns:
        An `Estimate` for each metric, with `value`, `low` and `high`.

    Example:
        >>> log = fk.data.generate_clicks(1000, probability=True)
        >>> auc = confidence_intervals(log["click"], log["probability"])["auc"]
        >>> auc.low < auc.value < auc.high
        True
    """
    truth, scores, weight = checked_columns(labels, predictions, task, weights)
    codes = None if groups is None else group_codes(groups, len(truth))
    outcomes = Outcomes(tasks.get(task), truth, weight, codes, codes, counts_rows)
    if baseline is None:
        return outcomes.measure(scores).estimates
    _, others, _ = checked_columns(truth, baseline, task, weight)
    return outcomes.measure(scores).minus(outcomes.measure(others))
