"""Scoring rows with a SavedModel: as raw `tf.Example`s, in a session, as TF Serving will."""

import contextlib
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import tensorflow as tf
from tfx_bsl.coders import example_coder

from fwfm_keras import FwfmError, InputError, serving
from fwfm_keras.config import DataConfig
from fwfm_keras.data import Columns, ColumnType, VectorColumn, to_batches
from fwfm_keras.serving.served import UnknownLayersError
from fwfm_keras.serving.signatures import score_keys
from tfx_pipeline.components import records
from tfx_pipeline.state.version import Version

ByLabel = dict[str, np.ndarray]
Predict = Callable[[pa.RecordBatch], ByLabel]

_CHECKED_ROWS = 256
_FAILURES = (tf.errors.OpError, OSError, RuntimeError, LookupError, InputError, UnknownLayersError)


class ExportError(FwfmError):
    """A SavedModel that cannot score the rows. The message goes on from the model's name."""


@contextlib.contextmanager
def predictor(version: Version, data: DataConfig) -> Iterator[Predict]:
    """Loads a model, and gives a function that scores a batch for each label that the model has.

    The scores include the bias fields, because the logged labels depend on those.
    """
    with _explained():
        if not (names := version.names_for(data)):
            raise ExportError(f"predicts only {', '.join(map(repr, version.labels))}")
        columns, keys = version.columns, score_keys(list(version.labels))
        served = serving.load(version.path) if version.has_bias else None
        session = serving.SessionModel(version.path)

    def predict(batch: pa.RecordBatch) -> ByLabel:
        with _explained():
            batch = as_read(batch, columns)
            examples = example_coder.RecordBatchToExamples(records.as_features(batch))
            outputs = session.run("serving_default", {"inputs": examples})
            scores = {label: outputs[key][:, 0] for label, key in keys.items()}
            if not np.isfinite(list(scores.values())).all():
                raise ExportError("gives scores that are not numbers")
            scores = _with_bias(served, batch, scores) if served else scores
        return {label: scores[name].astype(np.float64) for label, name in names.items()}

    with session:
        yield predict


def as_read(batch: pa.RecordBatch, columns: Columns) -> pa.RecordBatch:
    """Gives a batch the columns of a model that has other fields. Missing ones are blank."""
    arrays = dict(zip(batch.schema.names, batch.columns, strict=True))
    for name, kind in columns.items():
        column = arrays.get(name)
        if column is None or not _has_type(column, kind):
            cells = pa.nulls(len(batch)) if column is None else column
            pieces = (piece[name] for piece in to_batches({name: cells}, {name: kind}))
            arrays[name] = pa.concat_arrays(list(pieces))
    return pa.record_batch(arrays)


def _has_type(column: pa.Array, kind: ColumnType) -> bool:
    if isinstance(kind, VectorColumn):
        return pa.types.is_list(column.type)
    return pa.types.is_floating(column.type) if kind == "number" else column.type == pa.string()


def _with_bias(served: serving.Served, batch: pa.RecordBatch, answers: ByLabel) -> ByLabel:
    """No signature takes a bias field, so the export's Keras model must stand in for the graph."""
    for label, own in served.scores(batch[:_CHECKED_ROWS]).items():
        if not np.allclose(own, answers[label][:_CHECKED_ROWS], rtol=0.01, atol=0.001):
            raise ExportError("gives other scores in a session than in Keras")
    return served.scores(batch, with_bias=True)


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except _FAILURES as error:
        cause = " ".join(str(error).split())
        raise ExportError(f"does not load and answer: {cause:.300}") from None
