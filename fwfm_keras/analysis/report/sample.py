"""Draws and scores the random sample of rows that a report describes."""

from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import pyarrow as pa
import tensorflow as tf

from fwfm_keras import tasks
from fwfm_keras.analysis.outcomes import Outcomes
from fwfm_keras.analysis.rows import pieces
from fwfm_keras.analysis.scoring import checked_columns, metrics
from fwfm_keras.data import ColumnType, reservoir, to_batches
from fwfm_keras.errors import InputError
from fwfm_keras.fields import FieldEncoder
from fwfm_keras.tasks.auc import group_codes

MAX_ROWS = 30_000
_EAGER_CALLS = 12
_MAX_SLOTS = 2**22  # The sample is smaller if each row has many slots.


@dataclass(frozen=True)
class Sample:
    """A random sample of `total` rows, with the model's scores."""

    total: int
    rows: pa.Table
    inputs: Any
    task: tasks.Task
    labels: np.ndarray
    scores: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None = None

    @property
    def outcomes(self) -> Outcomes:
        return Outcomes(self.task, self.labels, self.weights, self.groups, self.groups)

    def metrics(self, which: np.ndarray) -> dict[str, float]:
        return metrics(self.labels[which], self.scores[which], self.task.name, self.weights[which])

    def summary(self, which: np.ndarray) -> dict[str, float]:
        """Returns the mean label and mean score of some rows, and the gap's standard error."""
        labels, scores, weights = self.labels[which], self.scores[which], self.weights[which]
        fractions = weights / weights.sum()
        variances = self.task.row_variances(labels, scores)
        return {
            "rows": len(labels),
            "observed": fractions @ labels,
            "predicted": fractions @ scores,
            "error": np.sqrt(fractions**2 @ variances),
        }


def draw_sample(
    model: keras.Model,
    encoder: FieldEncoder,
    data: Any,
    task: str,
    label: str,
    weight: str | None = None,
    group: str | None = None,
) -> Sample:
    layout = encoder.layout
    roles: dict[str | None, ColumnType] = {label: "number", weight: "number", group: "token"}
    columns = {name: kind for name, kind in roles.items() if name} | encoder.columns
    batches = to_batches(data, columns)
    if weight:
        batches = (batch.filter(batch[weight].to_numpy() != 0) for batch in batches)
    rows, total = reservoir(batches, min(MAX_ROWS, _MAX_SLOTS // layout.num_slots))
    if not total:
        raise InputError("There are no rows to report on.")
    inputs = encoder.encode(rows)
    scores = _scores(model, encoder, inputs)
    checked = checked_columns(rows[label], scores, task, rows[weight] if weight else None)
    groups = group_codes(rows[group], len(rows)) if group else None
    return Sample(total, rows, inputs, tasks.get(task), *checked, groups)


def predict(model: keras.Model, encoder: FieldEncoder, data: Any) -> np.ndarray:
    """Scores raw rows."""
    return np.concatenate([_scores(model, encoder, inputs) for inputs in encoder.stream(data)])


def _scores(model: keras.Model, encoder: FieldEncoder, inputs: Any) -> np.ndarray:
    def call(piece: Any) -> Any:
        return model(piece, training=False)

    # Some models hold the products of all pairs at once, so more fields mean smaller chunks.
    chunks = list(pieces(inputs, int(np.clip(2**21 // encoder.layout.num_fields**2, 16, 4096))))
    # A few eager calls finish before a graph would be made, and a graph before XLA would compile.
    if len(chunks) > _EAGER_CALLS and keras.backend.backend() == "tensorflow":
        spec = keras.tree.map_structure(
            lambda a: tf.TensorSpec((None, a.shape[1]), a.dtype), inputs
        )
        graph = tf.function(call, autograph=False).get_concrete_function(spec)
        tensors = (keras.tree.map_structure(tf.constant, chunk) for chunk in chunks)
        return np.concatenate([graph(chunk) for chunk in tensors]).ravel()
    return np.concatenate([call(chunk) for chunk in chunks]).ravel()
