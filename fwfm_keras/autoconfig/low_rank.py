"""Estimates what a factorization machine would learn of one pair of columns, from embeddings."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from fwfm_keras.autoconfig.survey import Survey
from fwfm_keras.autoconfig.trial import PENALTY, Trial

_RANK, _SWEEPS = 4, 5


def low_rank_effects(log: Survey, columns: Sequence[str], trial: Trial) -> np.ndarray:
    """Returns a dot product for each row, from embeddings that were fitted to the rows it sees.

    Alternating least squares fits them to the trial's residuals. A single column gives zeros.
    """
    folds, effects = trial.folds, np.zeros_like(trial.predictions)
    if len(columns) == 1:
        return effects
    first, second = (log.columns[name].codes[folds.rows] for name in columns)
    slopes = trial.slopes(trial.predictions, trial.labels)
    shape = first.max() + 1, second.max() + 1
    for fold in folds.judged:
        seen, own = folds.sees[fold][folds.of_row], folds.of_row == fold
        places = first[seen], second[seen]
        residuals, curvatures = (sparse.csr_array((one[seen], places), shape) for one in slopes)
        right = np.random.default_rng(0).normal(0, 0.5, (shape[1], _RANK))
        for _ in range(_SWEEPS):
            left = _best_given(right, residuals, curvatures)
            right = _best_given(left, residuals.T, curvatures.T)
        effects[own] = np.sum(left[first[own]] * right[second[own]], axis=1)
    return effects


def _best_given(others: np.ndarray, residuals: Any, curvatures: Any) -> np.ndarray:
    """Solves a ridge regression for each row of the matrices, on the other column's embeddings."""
    squares = (others[:, :, None] * others[:, None, :]).reshape(len(others), -1)
    hessians = (curvatures @ squares).reshape(-1, _RANK, _RANK) + PENALTY * np.eye(_RANK)
    return np.linalg.solve(hessians, (residuals @ others)[..., None])[..., 0]
