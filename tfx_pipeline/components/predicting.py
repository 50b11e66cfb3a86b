"""Scoring rows with a SavedModel: as raw `tf.Example`s, in a session, as TF Serving will."""

import contextlib
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import tensorflow as tf
from tfx_bsl.coders import example_coder

from fwfm_keras import FwfmError, InputError, serving
from fwfm_keras.data import Columns, to_batches
from tfx_pipeline.components import records
from tfx_pipeline.state.version import Version

Predict = Callable[[pa.RecordBatch], np.ndarray]


class ExportError(FwfmError):
    """A SavedModel that cannot score the rows. The message goes on from the model's name."""


@contextlib.contextmanager
def predictor(version: Version) -> Iterator[Predict]:
    """Loads a model, and gives a function that scores a batch."""
    with _explained():
        columns, session = version.columns, serving.SessionModel(version.path)

    def predict(batch: pa.RecordBatch) -> np.ndarray:
        with _explained():
            features = records.as_features(as_read(batch, columns))
            examples = example_coder.RecordBatchToExamples(features)
            scores = session.run("serving_default", {"inputs": examples})["outputs"][:, 0]
        if not np.isfinite(scores).all():
            raise ExportError("gives scores that are not numbers")
        return scores.astype(np.float64)

    with session:
        yield predict


def as_read(batch: pa.RecordBatch, columns: Columns) -> pa.RecordBatch:
    """Gives a batch the columns of a model that has other fields. Missing ones are blank."""
    arrays = dict(zip(batch.schema.names, batch.columns, strict=True))
    for name, kind in columns.items():
        column = arrays.get(name)
        if column is None or pa.types.is_floating(column.type) != (kind == "number"):
            cells = pa.nulls(len(batch)) if column is None else column
            pieces = (piece[name] for piece in to_batches({name: cells}, {name: kind}))
            arrays[name] = pa.concat_arrays(list(pieces))
    return pa.record_batch(arrays)


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (tf.errors.OpError, OSError, RuntimeError, LookupError, InputError) as error:
        cause = " ".join(str(error).split())
        raise ExportError(f"does not load and answer: {cause:.300}") from None
