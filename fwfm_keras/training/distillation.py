"""Rows whose labels are a teacher's scores, for another model to learn from."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from fwfm_keras.losses import in_sample
from fwfm_keras.training.rows import Rows
from fwfm_keras.training.scoring import predicted


def scored_by(model: keras.Model, rows: Rows, members: Sequence[list[np.ndarray]] = ()) -> Rows:
    """Returns a copy of the rows whose labels are the model's scores.

    With `members`, the model takes each of those weights in turn, and the labels are the mean.
    """

    def predict(inputs: Any, weights: list[np.ndarray]) -> np.ndarray:
        if weights:
            model.set_weights(weights)
        return predicted(model, inputs, rows.labels)

    def scores(inputs: Any) -> np.ndarray:
        means = np.mean([predict(inputs, weights) for weights in members or [[]]], axis=0)
        if rows.keep_negatives < 1:
            # The loss expects the click-through rate among the rows that down-sampling kept.
            means[:, 0] = in_sample(means[:, 0], rows.keep_negatives)
        return means

    return rows.relabelled(scores)
