"""A quick cross-validated model of the sample, on which `init` tries out what a field would add.

The model is additive: each value of each column has one weight. So a choice is judged by what it
adds to the other columns, and not by what it repeats of them.
"""

import heapq
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from fwfm_keras.autoconfig import evidence
from fwfm_keras.autoconfig.readings.base import Reading
from fwfm_keras.autoconfig.split import Split
from fwfm_keras.autoconfig.survey import Survey
from fwfm_keras.fields import Timestamp
from fwfm_keras.fields.histogram import NumberKind

# The L2 penalty on one weight, in the units of the loss's curvature. FwFM's is about the same.
PENALTY = 5.0
_FOLDS, _SWEEPS, _RANGES = 5, 2, 16
_MOST_COLUMNS = 40
_LARGEST_STEP = 2.0
# With a time, the first fold ends at this fraction of the rows, and the last one at that. The
# latest rows will validate the model, so they have no part in choosing its fields.
_FIRST_END, _LAST_END = 0.5, 0.9


class Folds(NamedTuple):
    """The sampled rows that take part, divided so that each is predicted from others only.

    Attributes:
        rows: their positions in the sample.
        units: a number for each row, which the rows of a group, or the copies of a row, share.
        of_row: each row's fold.
        sees: a matrix that says, for each fold, which folds it is predicted from.
    """

    rows: np.ndarray
    units: np.ndarray
    of_row: np.ndarray
    sees: np.ndarray

    @classmethod
    def of(cls, hashes: np.ndarray, times: np.ndarray | None) -> Self:
        """Keeps rows with equal hashes together. With times, a fold sees only earlier ones."""
        _, units = np.unique(hashes, return_inverse=True)
        if times is None:
            of_row = (hashes % _FOLDS).astype(np.int64)
            return cls(np.arange(len(units)), units, of_row, ~np.eye(_FOLDS, dtype=bool))
        starts = np.full(units.max() + 1, np.inf)
        np.minimum.at(starts, units, np.nan_to_num(times, nan=-np.inf))
        order = np.lexsort((units, starts[units]))
        _, firsts = np.unique(units[order], return_index=True)
        ends = np.linspace(_FIRST_END, _LAST_END, _FOLDS)
        of_row = np.searchsorted(ends, firsts[units] / len(units), side="right")
        rows = np.flatnonzero(of_row < _FOLDS)
        return cls(rows, units[rows], of_row[rows], np.tri(_FOLDS, k=-1, dtype=bool))

    @property
    def judged(self) -> list[int]:
        """The folds that have others to be predicted from."""
        return [fold for fold, seen in enumerate(self.sees) if seen.any()]

    @property
    def is_judged(self) -> np.ndarray:
        """Whether each row is in such a fold."""
        return np.isin(self.of_row, self.judged)

    def sums(self, codes: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        """Adds up the values, or counts the rows, in a matrix of shape `(codes, folds)`."""
        size = (codes.max() + 1) * _FOLDS
        return np.bincount(codes * _FOLDS + self.of_row, values, size).reshape(-1, _FOLDS)

    def seen(self, codes: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        """Returns, for each row, the sum over the rows that it sees and that have its code."""
        sums = self.sums(codes, values).astype(np.float32) @ self.sees.T.astype(np.float32)
        return sums.ravel().take(codes * _FOLDS + self.of_row)


class Trial:
    """Fits the additive model once for each fold.

    Attributes:
        labels: the label of each row of `folds`. A regression's are standardised.
        effects: what each column adds to each row's prediction, with the strongest column first.
            A wide log has only its strongest columns here.
        predictions: each row's logit, from a model that has not seen it.
    """

    def __init__(
        self,
        log: Survey,
        readings: Mapping[str, Reading],
        labels: np.ndarray,
        is_binary: bool,
        split: Split,
    ) -> None:
        used = {name: one for name, one in readings.items() if one.field}
        self.folds = Folds.of(_unit_hashes(log, used, split.group), split.times)
        self.is_binary, self.labels = is_binary, labels[self.folds.rows]
        if not is_binary:
            self.labels = 2 * (self.labels - self.labels.mean()) / (self.labels.std() or 1)
        coded = (
            (name, _codes(log, name, one)[self.folds.rows])
            for name, one in used.items()
            if not isinstance(one.field, Timestamp)
        )
        strongest = dict(heapq.nlargest(_MOST_COLUMNS, coded, lambda one: self._strength(one[1])))
        self.effects = {name: np.zeros(len(self.labels), np.float32) for name in strongest}
        self.predictions = np.zeros(len(self.labels), np.float32)
        # Small columns go first, so that a large one learns only what is particular to a value.
        columns = dict(sorted(strongest.items(), key=lambda one: one[1].max()))
        for fold in self.folds.judged:
            self._fit(columns, fold)

    def slopes(self, predictions: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns each row's residual, and the curvature of its loss."""
        if not self.is_binary:  # At this scale, the loss is in nats, as the log loss is.
            return (labels - predictions) / 4, np.full_like(predictions, 1 / 4)
        rates = expit(predictions)
        return labels - rates, rates * (1 - rates)

    def _strength(self, codes: np.ndarray) -> float:
        return float(evidence.predict(codes, self.labels) @ (self.labels - self.labels.mean()))

    def _fit(self, columns: dict[str, np.ndarray], fold: int) -> None:
        """Takes Newton steps on one column after another, and predicts the fold's own rows."""
        is_seen = self.folds.sees[fold][self.folds.of_row]
        labels = self.labels[is_seen].astype(np.float32)
        mean = (labels.sum() + 0.5) / (len(labels) + 1)
        start = np.log(mean / (1 - mean)) if self.is_binary else mean
        seen = {name: codes[is_seen] for name, codes in columns.items()}
        weights = {name: np.zeros(codes.max() + 1) for name, codes in columns.items()}
        predictions = np.full(len(labels), start, np.float32)
        for name in [*columns] * _SWEEPS:
            own, slopes = weights[name], self.slopes(predictions, labels)
            residuals, curvatures = (np.bincount(seen[name], one, len(own)) for one in slopes)
            step = (residuals - PENALTY * own) / (curvatures + PENALTY)
            step = step.clip(-_LARGEST_STEP, _LARGEST_STEP)
            own += step
            predictions += step.astype(np.float32).take(seen[name])
        rows = self.folds.of_row == fold
        if fold == self.folds.judged[0]:  # The earliest rows see no others, so they get this model.
            rows |= ~self.folds.is_judged
        self.predictions[rows] = start
        for name, codes in columns.items():
            self.effects[name][rows] = effect = weights[name][codes[rows]]
            self.predictions[rows] += effect


def _codes(log: Survey, name: str, reading: Reading) -> np.ndarray:
    if isinstance(reading.field, NumberKind) and reading.numbers is not None:
        return evidence.range_codes(reading.numbers, _RANGES)
    return log.columns[name].codes


def _unit_hashes(log: Survey, names: Iterable[str], group: str | None) -> np.ndarray:
    """Hashes each row's group. A row that has none is known by its values in all the fields."""
    hashes = log.row_hashes(names)
    if group is None:
        return hashes
    column = log.columns[group]
    return np.where(column.is_filled, log.row_hashes([group]), hashes)
