"""Exact metrics of any labels and predictions."""

import numpy as np
from numpy.typing import ArrayLike

from fwfm_keras import tasks
from fwfm_keras.errors import InputError


def metrics(
    labels: ArrayLike,
    predictions: ArrayLike,
    task: str = "binary",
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
    found = tasks.get(task).metrics(*checked_columns(labels, predictions, task, weights), groups)
    return {name: float(value) for name, value in found.items()}


def checked_columns(
    labels: ArrayLike, predictions: ArrayLike, task: str, weights: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Labels, predictions and weights as flat arrays that suit the task."""
    truth = numbers("labels", labels)
    scores = numbers("predictions", predictions, len(truth))
    weight = np.ones(len(truth)) if weights is None else numbers("weights", weights, len(truth))
    if (weight < 0).any():
        raise InputError(f"`weights` must not be negative, and one is {weight.min():g}.")
    if not weight.any():
        raise InputError("There are no rows to measure, or all have the weight 0.")
    tasks.get(task).check(truth, scores)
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
