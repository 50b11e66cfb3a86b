"""Turns the totals of an aggregated log into weighted rows whose labels are 0 or 1."""

from typing import Any

import numpy as np
import pyarrow as pa
from scipy import stats

from fwfm_keras.data.fingerprints import scramble, uniform
from fwfm_keras.data.outcomes import with_columns


class Totals:
    """Divides each row's trials into pieces, within which all the labels are the same.

    Think of a row's trials as standing in a line, with the positives of every label at the front.
    Each label's count cuts that line. So 10 trials with 3 clicks and 1 conversion become 1 click
    that converts, 2 clicks that do not, and 7 non-clicks.

    Args:
        batch: rows whose labels are counts or rates, as `Outcomes` gives them.
        data: the `data` section of a configuration.

    Attributes:
        weights: the number of trials in each piece, with the shape `(rows, labels + 1)`.
    """

    def __init__(self, batch: pa.RecordBatch, data: Any) -> None:
        self._batch, self._data = batch, data
        trials = batch[data.weighted_by].to_numpy()
        self._counts: dict[str, np.ndarray] = {}
        for name, label in data.labels.items():
            values, out_of = batch[name].to_numpy(), self._counts.get(label.given, trials)
            # As in any log, a conversion that follows no click does not count.
            self._counts[name] = np.minimum(values if data.trials else _of(values, out_of), out_of)
        cuts = np.column_stack([*self._counts.values(), trials])
        self._ends = np.sort(np.nan_to_num(cuts), axis=1)
        self.weights = np.diff(self._ends, axis=1, prepend=0)

    def rows(self, weights: np.ndarray) -> pa.RecordBatch:
        """Returns a row for each piece that has some of these weights."""
        rows, pieces = np.nonzero(weights)
        batch, ends = self._batch.take(rows), self._ends[rows, pieces]
        labels: dict[str, np.ndarray] = {}
        for name, label in self._data.labels.items():
            counts = self._counts[name][rows]
            is_known = ~np.isnan(counts) & (labels[label.given] == 1 if label.given else True)
            labels[name] = np.where(is_known, ends <= counts, np.nan)
        return with_columns(batch, {**labels, self._data.weighted_by: weights[rows, pieces]})


def expanded(batch: pa.RecordBatch, data: Any) -> pa.RecordBatch:
    """Returns all the pieces of rows whose labels are counts or rates."""
    totals = Totals(batch, data)
    return totals.rows(totals.weights)


def drawn(weights: np.ndarray, chances: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Picks each trial independently with its row's chance, and returns the weights picked.

    Taking an exact tenth of the clicks and of the non-clicks would leak: both sides would have the
    same click-through rate in every row, and a model that overfits would look best.

    Args:
        weights: the `Totals.weights` to pick from.
        chances: a probability for each row.
        seeds: a hash for each row, which alone decides its luck.
    """
    picked = weights * (chances == 1)[:, None]
    rows, pieces = np.nonzero(weights * ((chances > 0) & (chances < 1))[:, None])
    sizes = weights[rows, pieces].astype(np.float64)
    trials = np.ceil(sizes)  # A fractional count is as many smaller trials.
    luck = uniform(scramble(seeds[rows] + pieces.astype(np.uint64)))
    picked[rows, pieces] = sizes * (stats.binom.ppf(luck, trials, chances[rows]) / trials)
    return picked


def _of(rates: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """Multiplies rates by their trials, and undoes the rounding of a rate such as 1 / 3."""
    counts = rates * trials
    return np.where(np.isclose(counts, counts.round(), rtol=1e-5, atol=0), counts.round(), counts)
