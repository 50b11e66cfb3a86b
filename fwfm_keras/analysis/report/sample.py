"""Draws and scores the random sample of rows that a report describes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import pandas as pd
import pyarrow as pa
import tensorflow as tf

from fwfm_keras import tasks
from fwfm_keras.analysis.choosing import head_of
from fwfm_keras.analysis.observations import counting_for, observations
from fwfm_keras.analysis.outcomes import Outcomes
from fwfm_keras.analysis.rows import pieces
from fwfm_keras.analysis.scoring import checked_columns, metrics
from fwfm_keras.config import Config
from fwfm_keras.data import ClickLog, ColumnType, to_batches
from fwfm_keras.data.spool import Spool
from fwfm_keras.errors import InputError
from fwfm_keras.fields import FieldEncoder
from fwfm_keras.models import heads
from fwfm_keras.tasks.auc import group_codes

MAX_ROWS = 30_000
_EAGER_CALLS = 12
_TABLES = (pd.DataFrame, pa.Table, Mapping)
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


def draw_samples(
    model: keras.Model,
    encoder: FieldEncoder,
    data: Any,
    task: str,
    labels: Sequence[str],
    config: Config | None,
) -> dict[str, Sample]:
    """Returns a sample for each label that any row counts for. The data is read once."""
    roles = config.data if config else None
    weight, group = (roles.weighted_by, roles.group) if roles else (None, None)
    counts_rows = bool(roles and roles.counts_rows)
    if config and (counts_rows or len(config.data.labels) > 1) and isinstance(data, _TABLES):
        log, names = ClickLog(config), getattr(data, "column_names", data)
        lacking = set(training_only(encoder)).difference(names)
        log.columns = {name: kind for name, kind in log.columns.items() if name not in lacking}
        data = log.labelled(data)
    if len(labels) > 1:
        batches, data = _batches(encoder, data, labels, weight, group), Spool()
        for batch in batches:
            data.append(batch)
    samples, options = {}, (weight, group, counts_rows)
    for label in labels:
        if sample := draw_sample(head_of(model, label), encoder, data, task, label, *options):
            samples[label] = sample
    if not samples:
        raise InputError("There are no rows to report on.")
    return samples


def _batches(
    encoder: FieldEncoder, data: Any, labels: Sequence[str], weight: str | None, group: str | None
) -> Iterator[pa.RecordBatch]:
    roles: dict[str | None, ColumnType] = {weight: "number", group: "token"}
    roles |= dict.fromkeys(labels, "number")
    columns = {name: kind for name, kind in roles.items() if name} | encoder.columns
    return to_batches(data, columns, optional=training_only(encoder))


def draw_sample(
    model: keras.Model,
    encoder: FieldEncoder,
    data: Any,
    task: str,
    label: str,
    weight: str | None = None,
    group: str | None = None,
    counts_rows: bool = False,
) -> Sample | None:
    """Samples the rows that count for a label, which `model` alone predicts, if there are any.

    With `counts_rows`, it is a sample of the expanded log, and so it has no weights.
    """
    layout = encoder.layout
    batches = counting_for(label, _batches(encoder, data, [label], weight, group))
    if weight:
        batches = (batch.filter(batch[weight].to_numpy() != 0) for batch in batches)
    size = min(MAX_ROWS, _MAX_SLOTS // layout.num_slots)
    rows, total = observations(batches, size, weight if counts_rows else None)
    if not len(rows):
        return None
    inputs = encoder.encode(rows)
    [scores] = _scores(model, encoder, inputs).values()
    weights = rows[weight] if weight and not counts_rows else None
    checked = checked_columns(rows[label], scores, task, weights)
    groups = group_codes(rows[group], len(rows)) if group else None
    return Sample(total, rows, inputs, tasks.get(task), *checked, groups)


def training_only(encoder: FieldEncoder) -> list[str]:
    """Names the columns that only bias fields read."""
    return [name for name in encoder.columns if name not in encoder.serving_columns]


def predict(model: keras.Model, encoder: FieldEncoder, data: Any) -> dict[str, np.ndarray]:
    """Scores raw rows. The keys are those of `heads`."""
    return _joined([_scores(model, encoder, inputs) for inputs in encoder.stream(data)])


def _scores(model: keras.Model, encoder: FieldEncoder, inputs: Any) -> dict[str, np.ndarray]:
    layout, names = encoder.layout, list(heads(model))

    def call(piece: Any) -> dict[str, Any]:
        found = model(piece, training=False)
        if isinstance(found, dict):
            return found
        return dict(zip(names, keras.tree.flatten(found), strict=True))

    # Some models hold the products of all pairs at once, so more fields mean smaller chunks.
    cells = max(layout.num_fields**2, 4 * layout.num_slots)
    chunks = list(pieces(inputs, int(np.clip(2**21 // cells, 16, 4096))))
    # A few eager calls finish before a graph would be made, and a graph before XLA would compile.
    if len(chunks) > _EAGER_CALLS and keras.backend.backend() == "tensorflow":
        spec = keras.tree.map_structure(
            lambda a: tf.TensorSpec((None, a.shape[1]), a.dtype), inputs
        )
        graph = tf.function(call, autograph=False).get_concrete_function(spec)
        return _joined([graph(keras.tree.map_structure(tf.constant, chunk)) for chunk in chunks])
    return _joined([call(chunk) for chunk in chunks])


def _joined(parts: list[dict[str, Any]]) -> dict[str, np.ndarray]:
    return {name: np.concatenate([part[name] for part in parts]).ravel() for name in parts[0]}
