"""Gives a quantity more knots or finer buckets, where those clearly predict better."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf
from scipy import sparse

from fwfm_keras.autoconfig.readings.base import Reading
from fwfm_keras.autoconfig.survey import Survey
from fwfm_keras.autoconfig.trial import PENALTY, Trial
from fwfm_keras.fields import FIRST_ID, Bucketized, Field, Spline
from fwfm_keras.fields.base import KINDS
from fwfm_keras.fields.histogram import NumberKind

_FINER: dict[Field, str] = {
    Spline(knots=16): "more knots predict better",
    Bucketized(): "buckets predict better than a spline",
    Bucketized(64): "fine buckets predict better",
    Bucketized(256): "single amounts matter, so fine buckets predict better",
}
_CELLS = 1024
# A finer field must gain this many standard errors, and this many nats.
_ERRORS, _LEAST_GAIN = 2.5, 5.0


def refine_quantities(
    log: Survey, readings: Mapping[str, Reading], trial: Trial
) -> dict[str, Reading]:
    """Returns the best reading of each quantity that is in the trial."""
    names = [name for name in trial.effects if isinstance(readings[name].field, NumberKind)]
    return {name: _refined(log, readings[name], trial.effects[name], trial) for name in names}


def _refined(log: Survey, reading: Reading, effect: np.ndarray, trial: Trial) -> Reading:
    assert reading.field
    assert reading.numbers is not None
    curve = _Curve(reading.numbers[trial.folds.rows], effect, trial, log.fraction)
    default, best, best_gain = curve.gains(reading.field), reading, _LEAST_GAIN
    for field, reason in _FINER.items():
        if field == reading.field or (log.is_large and isinstance(field, Spline)):
            continue
        gains = np.bincount(trial.folds.units, curve.gains(field) - default)
        # What is inferred for rows outside the sample has up to twice the variance.
        error = np.sqrt((2 - log.fraction) * gains @ gains)
        if gains.sum() > max(_ERRORS * error, best_gain):
            best = reading._replace(field=field, reason=f"{reading.reason}; {reason}")
            best_gain = gains.sum()
    return best


class _Curve:
    """Fits a function of one column to what the other columns leave of the label."""

    def __init__(
        self, numbers: np.ndarray, effect: np.ndarray, trial: Trial, fraction: float
    ) -> None:
        self._folds, self._fraction = trial.folds, fraction
        residuals, curvatures = trial.slopes(trial.predictions, trial.labels)
        self._slopes = residuals + curvatures * effect, curvatures
        self._cells, self._numbers = _in_cells(numbers)
        self._counts = Spline().count(pa.chunked_array([self._numbers[self._cells]]))
        self._sums = [self._folds.sees @ self._folds.sums(self._cells, x).T for x in self._slopes]

    def gains(self, field: Field) -> np.ndarray:
        """Estimates how much the field lowers each row's loss, if the whole log trains it."""
        effects, (residuals, curvatures) = self._held_out(field), self._slopes
        in_sample = effects * (residuals - curvatures * effects / 2)
        # A fit's noise costs in inverse proportion to its rows. This is the gain with no noise.
        in_the_limit = effects * residuals / 2
        return self._fraction * in_sample + (1 - self._fraction) * in_the_limit

    def _held_out(self, field: Field) -> np.ndarray:
        """Returns each row's effect, after one Newton step on the rows that it sees."""
        basis, (residuals, curvatures) = self._basis(field), self._sums
        slopes = residuals @ basis
        if isinstance(field, Bucketized):  # A row has one bucket, so each is fitted on its own.
            weights = slopes / (curvatures @ basis + PENALTY)
        else:
            dense, penalty = basis.toarray(), PENALTY * np.eye(basis.shape[1])
            hessians = dense.T * curvatures[:, None] @ dense + penalty
            weights = np.linalg.solve(hessians, slopes[..., None])[..., 0]
        return (weights @ basis.T)[self._folds.of_row, self._cells]

    def _basis(self, field: Field) -> Any:
        """Returns a sparse matrix with the value that the field gives each id in each cell."""
        fitted: Any = KINDS[field.kind].learn("number", field, self._counts)
        ids, values = fitted.encode([fitted], tf.constant(self._numbers[:, None]), None)
        values = np.ones(ids.shape) if values is None else values.numpy()
        places = np.indices(ids.shape)[0].ravel(), ids.numpy().ravel()
        shape = len(self._numbers), FIRST_ID + fitted.parts()[0].size
        return sparse.csr_array((values.ravel(), places), shape)


def _in_cells(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Joins close numbers, so that a fit is quick. Returns each row's cell, and a number in it."""
    distinct, codes, counts = np.unique(numbers, return_inverse=True, return_counts=True)
    # A common value takes more than its share of the cells, but cannot take them all.
    before = np.cumsum(np.sqrt(counts)) - np.sqrt(counts)
    places = before if len(distinct) <= _CELLS else np.floor(_CELLS * before / before[-1])
    places[np.isnan(distinct)] = np.inf
    _, firsts, cells = np.unique(places, return_index=True, return_inverse=True)
    return cells[codes], distinct[firsts].astype(np.float32)
