"""Computes exact metrics from labels and predictions."""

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
    """Computes the task's metrics exactly. A metric that is undefined for these labels is NaN.

    Args:
        labels: 0 or 1 for each row, or any number for regression.
        predictions: A probability for each row, or any number for regression.
        task: "binary" or "regression".
        weights: The sample weight of each row.
        groups: A key for each row, such as the user, within which the rows are ranked.

    Returns:
        For regression, `rmse` and `r2` (the fraction of the labels' variance that is explained).
        For a binary task, `auc`, `log_loss`, `normalized_entropy` (the log loss divided by that of
        always predicting the mean label) and `calibration` (predicted clicks divided by observed
        clicks). With `groups` there are also `group_auc`, the mean of the groups' AUCs weighted by
        their rows, and `skipped_groups`, the number of groups that have only one class.

    Example:
        >>> metrics([0, 0, 1, 1], [0.001, 0.002, 0.003, 0.004])["auc"]
        1.0
    """
    found = tasks.get(task).metrics(*checked_columns(labels, predictions, task, weights), groups)
    return {name: float(value) for name, value in found.items()}


def checked_columns(
    labels: ArrayLike, predictions: ArrayLike, task: str, weights: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns labels, predictions and weights as flat arrays, after checking them for the task."""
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
    """Converts the argument called `name` to one finite number for each row."""
    try:
        column = np.asarray(values, np.float64).ravel()
    except (TypeError, ValueError) as error:
        raise InputError(f"`{name}` must be numbers: {error}") from None
    if rows is not None and len(column) != rows:
        raise InputError(f"There are {len(column):,} `{name}` for {rows:,} rows.")
    if len(strays := np.flatnonzero(~np.isfinite(column))):
        raise InputError(f"`{name}` must be finite, and row {strays[0]} is {column[strays[0]]}.")
    return column
