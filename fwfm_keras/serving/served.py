"""An export, opened again in Python."""

import functools
import json
import operator
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from fwfm_keras.data import to_batches
from fwfm_keras.errors import FwfmError, InputError
from fwfm_keras.fields import FieldEncoder
from fwfm_keras.hardware import gpu
from fwfm_keras.models import prediction
from fwfm_keras.serving.graph import SessionModel
from fwfm_keras.serving.signatures import score
from fwfm_keras.serving.versions import Location, find_version, plain_path
from fwfm_keras.serving.weights import restore_weights
from fwfm_keras.store.documents import reading, write_document

FORMAT_VERSION = 1

# TF Serving reads only its warm-up file from this folder.
EXTRAS = "assets.extra"
METADATA, ENCODER, ARCHITECTURE = "metadata.json", "encoder.json", "model.json"

_BATCH_ROWS = 4096


class UnknownLayersError(FwfmError):
    """Keras cannot rebuild a model without running code that it was not given."""


class Served:
    """One version of an export.

    Attributes:
        path: its folder.
        metadata: `name`, `metrics`, `history`, `config`, `signatures`, `catalog` and more.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        file = path / EXTRAS / METADATA
        if not file.is_file():
            raise InputError(f"{path} was not exported by fwfm-keras: it has no {file.name}.")
        with reading(file, "an export's metadata", FORMAT_VERSION) as document:
            self.metadata = document

    @functools.cached_property
    def encoder(self) -> FieldEncoder:
        return FieldEncoder.load(self.path / EXTRAS / ENCODER)

    @functools.cached_property
    def model(self) -> keras.Model:
        """The Keras model, uncompiled. Layers of your own must be registered with Keras first."""
        with reading(self.path / EXTRAS / ARCHITECTURE, "a model", FORMAT_VERSION) as document:
            architecture, weights = document["model"], document["weights"]
        try:
            model = keras.saving.deserialize_keras_object(architecture, safe_mode=True)
        except InputError:
            raise
        except (TypeError, ValueError):
            model = None
        # A subclass may come back unbuilt, and would then make itself random weights.
        if not isinstance(model, keras.Model) or len(model.weights) != weights:
            raise UnknownLayersError(
                f"The model in {self.path} has layers that Keras cannot rebuild here. Register "
                "them with `keras.saving.register_keras_serializable`, and import them first."
            )
        try:
            with plain_path(self.path) as folder:
                restore_weights(model, folder)
        except (tf.errors.OpError, IndexError, RuntimeError, ValueError) as error:
            raise InputError(f"The weights in {self.path} are damaged.") from error
        return model

    def predict(self, data: Any) -> np.ndarray:
        """A score for each row of a DataFrame, an Arrow table, a dict of arrays, or batches."""
        return np.concatenate([np.empty(0, np.float32), *self.stream(data)])

    def stream(self, data: Any) -> Iterator[np.ndarray]:
        """`predict` in pieces, for more rows than fit in memory."""
        try:
            model = self.model
        except UnknownLayersError:
            yield from self._stream_from_graph(data)
            return
        for inputs in self.encoder.stream(data):
            rows = len(tf.nest.flatten(inputs)[0])
            # Compiled tiles repay their start only on many rows, and only on a CPU.
            if rows >= _BATCH_ROWS and not gpu.in_use():
                yield prediction.predict(model, inputs).astype(np.float32).ravel()
                continue
            for start in range(0, rows, _BATCH_ROWS):
                cut = operator.itemgetter(slice(start, start + _BATCH_ROWS))
                yield score(model, tf.nest.map_structure(cut, inputs)).numpy().ravel()

    def _stream_from_graph(self, data: Any) -> Iterator[np.ndarray]:
        with SessionModel(self.path) as session:
            for batch in to_batches(data, self.encoder.columns):
                for start in range(0, len(batch), _BATCH_ROWS):
                    rows = batch.slice(start, _BATCH_ROWS).to_pydict()
                    yield session.run("columns", rows)["outputs"].ravel()


def load(directory: Location) -> Served:
    """Open a model folder's newest version, or the version that `directory` itself is."""
    return Served(find_version(directory))


def write_architecture(model: keras.Model, extras: Path) -> None:
    """The layers without their weights, or nothing if Keras cannot describe them."""
    try:
        architecture = keras.saving.serialize_keras_object(model)
        architecture.pop("compile_config", None)
        json.dumps(architecture)
    except (NotImplementedError, TypeError):
        architecture = None
    content = {"model": architecture, "weights": len(model.weights)}
    write_document(extras / ARCHITECTURE, FORMAT_VERSION, content)
