"""Exact metrics. Keras's AUC uses 200 thresholds, which cannot tell small probabilities apart."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fwfm_keras.errors import InputError
from fwfm_keras.models.assembly import Task

# Float32 rounds a sure prediction to 1, whose log loss would be infinite.
_EPSILON = 1e-7


def metrics(
    labels: ArrayLike,
    predictions: ArrayLike,
    task: Task = "binary",
    weights: ArrayLike | None = None,
    groups: ArrayLike | None = None,
) -> dict[str, float]:
    """How good the predictions are. A figure that these labels leave undefined is NaN.

    Args:
        labels: 0 or 1 for each row, or any number for regression.
        predictions: probabilities, or any numbers for regression.
        task: "binary" or "regression".
        weights: how many rows each row stands for.
        groups: the user, or other key, within which the rows are ranked.

    Returns:
        For regression, `rmse`. Otherwise `auc`, `log_loss`, `normalized_entropy` (the log loss
        over that of always predicting these labels' mean) and `calibration` (predicted clicks over
        real ones). With groups also `group_auc`, the groups' AUCs weighted by their rows, and
        `skipped_groups`, the number that had one class only.

    Example:
        >>> metrics([0, 0, 1, 1], [0.001, 0.002, 0.003, 0.004])["auc"]
        1.0
    """
    truth, scores, weight = checked_columns(labels, predictions, task, weights)
    if task == "regression":
        return {"rmse": float(np.sqrt(np.average((truth - scores) ** 2, weights=weight)))}
    rate = np.average(truth, weights=weight)
    likelihood = np.where(truth, scores, 1 - scores).clip(_EPSILON)
    log_loss = np.average(-np.log(likelihood), weights=weight)
    entropy = -rate * np.log(rate) - (1 - rate) * np.log1p(-rate) if 0 < rate < 1 else np.nan
    found = {
        "auc": _aucs(truth, scores, weight)[0],
        "log_loss": log_loss,
        "normalized_entropy": log_loss / entropy,
        "calibration": np.average(scores, weights=weight) / (rate or np.nan),
    }
    if groups is not None:
        found |= _group_auc(truth, scores, weight, groups)
    return {name: float(value) for name, value in found.items()}


def checked_columns(
    labels: ArrayLike, predictions: ArrayLike, task: Task, weights: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Labels, predictions and weights as flat arrays that suit the task."""
    if task not in ("binary", "regression"):
        raise InputError(f"`task` must be 'binary' or 'regression', not {task!r}.")
    truth = numbers("labels", labels)
    scores = numbers("predictions", predictions, len(truth))
    weight = np.ones(len(truth)) if weights is None else numbers("weights", weights, len(truth))
    if (weight < 0).any():
        raise InputError(f"`weights` must not be negative, and one is {weight.min():g}.")
    if not weight.any():
        raise InputError("There are no rows to measure, or all have the weight 0.")
    if task == "binary":
        check_binary(truth)
        if len(strays := scores[(scores < 0) | (scores > 1)]):
            raise InputError(f"`predictions` must be probabilities, and one is {strays[0]:g}.")
    return truth, scores, weight


def numbers(name: str, values: ArrayLike, rows: int | None = None) -> np.ndarray:
    """The argument `name` as one finite number for each row."""
    try:
        column = np.asarray(values, np.float64).ravel()
    except (TypeError, ValueError) as error:
        raise InputError(f"`{name}` must be numbers: {error}") from None
    if rows is not None and len(column) != rows:
        raise InputError(f"There are {len(column):,} `{name}` for {rows:,} rows.")
    if len(strays := np.flatnonzero(~np.isfinite(column))):
        raise InputError(f"`{name}` must be finite, and row {strays[0]} is {column[strays[0]]}.")
    return column


def check_binary(labels: np.ndarray) -> None:
    if len(strays := labels[(labels != 0) & (labels != 1)]):
        raise InputError(f"`labels` must be 0 or 1, and one is {strays[0]:g}.")


def _group_auc(
    labels: np.ndarray, scores: np.ndarray, weights: np.ndarray, groups: ArrayLike
) -> dict[str, float]:
    codes, _ = pd.Series(groups).factorize(use_na_sentinel=False)
    if len(codes) != len(labels):
        raise InputError(f"There are {len(codes):,} `groups` for {len(labels):,} rows.")
    aucs = _aucs(labels, scores, weights, codes)
    known = ~np.isnan(aucs)
    sizes = np.bincount(codes, weights)[known]
    mean = np.average(aucs[known], weights=sizes) if known.any() else np.nan
    return {"group_auc": mean, "skipped_groups": np.sum(~known)}


def _aucs(
    labels: np.ndarray, scores: np.ndarray, weights: np.ndarray, groups: np.ndarray | None = None
) -> np.ndarray:
    """Each group's chance that a click outscores a non-click, with a tie as half."""
    if groups is None:
        order, groups = np.argsort(scores), np.zeros(len(scores), int)
    else:  # One integer key sorts several times faster than `np.lexsort` does two.
        order = np.argsort(groups * len(scores) + np.unique(scores, return_inverse=True)[1])
        groups = groups[order]
    # Tied rows of one group are taken together.
    starts = np.flatnonzero(np.r_[True, (np.diff(scores[order]) != 0) | (np.diff(groups) != 0)])
    groups = groups[starts]
    clicks, others = (np.add.reduceat((weights * y)[order], starts) for y in (labels, 1 - labels))
    all_others = np.bincount(groups, others)
    earlier_groups = np.cumsum(all_others) - all_others
    beaten = np.cumsum(others) - others / 2 - earlier_groups[groups]
    pairs = np.bincount(groups, clicks) * all_others
    return np.bincount(groups, clicks * beaten) / np.where(pairs > 0, pairs, np.nan)
