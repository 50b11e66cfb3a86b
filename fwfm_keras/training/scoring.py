"""Exact metrics of a model on encoded rows."""

import keras
import numpy as np

from fwfm_keras import analysis
from fwfm_keras.errors import TrainingError
from fwfm_keras.models.assembly import Task
from fwfm_keras.training.rows import Rows

BATCH_SIZE = 4096


def evaluate(model: keras.Model, rows: Rows, task: Task = "binary") -> dict[str, float]:
    """What `analysis.metrics` gives for all the rows."""
    size = min(BATCH_SIZE, len(rows))

    def filled(array: np.ndarray) -> np.ndarray:
        # One size for all batches means one compilation.
        return array if len(array) == size else np.resize(array, (size, *array.shape[1:]))

    parts = []
    for inputs, labels, weights, groups in rows.batches(size):
        scores = model.predict_on_batch(keras.tree.map_structure(filled, inputs))[: len(labels)]
        if not np.isfinite(scores).all():
            raise TrainingError("The model gives scores that are not finite numbers.")
        parts.append((labels, scores, weights, groups))
    labels, scores, weights, groups = (
        None if column[0] is None else np.concatenate(column) for column in zip(*parts, strict=True)
    )
    return analysis.metrics(labels, scores, task, weights, groups)  # type: ignore[arg-type]
