"""An export, opened again in Python."""

import contextlib
import functools
import json
import operator
import weakref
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
from fwfm_keras.json_text import with_nan
from fwfm_keras.models import prediction
from fwfm_keras.serving.coverage import Coverage, misfits
from fwfm_keras.serving.graph import SessionModel, plain_path
from fwfm_keras.serving.signatures import score
from fwfm_keras.serving.weights import restore_weights
from fwfm_keras.store import Lineage, checksums, files
from fwfm_keras.store.documents import reading, write_document
from fwfm_keras.store.files import Location
from fwfm_keras.store.model_store import find_version

FORMAT_VERSION = 1

# TF Serving reads only its warm-up file from this folder.
EXTRAS = "assets.extra"
METADATA, ENCODER, ARCHITECTURE = "metadata.json", "encoder.json", "model.json"

_BATCH_ROWS = 4096


class UnknownLayersError(FwfmError):
    """Keras cannot rebuild a model without running code that it was not given."""


class Served:
    """Gives access to one version of an export. `load` returns one.

    Attributes:
        path: the version's folder, as a `Path` or a URL.
        local_path: the same folder on this machine. For a remote version, it is a temporary copy.
        metadata: a dict with `name`, `metrics`, `test_metrics`, `refit`, `history`, `config`,
            `signatures`, `catalog` and more.
        lineage: the record of how the version was made, or None if it has none.
    """

    def __init__(self, path: Path | str) -> None:
        download = contextlib.ExitStack()
        weakref.finalize(self, download.close)
        self.path, self.local_path = path, download.enter_context(files.local_source(path))
        checksums.verify(self.local_path, origin=path)
        self.lineage = Lineage.of(self.local_path)
        file = self.local_path / EXTRAS / METADATA
        if not file.is_file():
            raise InputError(f"{path} was not exported by fwfm-keras: it has no {file.name}.")
        with reading(file, "an export's metadata", FORMAT_VERSION) as document:
            self.metadata = {"refit": False, "coverage": None, **document}
            for key in ("metrics", "test_metrics"):
                self.metadata[key] = with_nan(document.get(key, {}))
            self.metadata["history"] = [with_nan(epoch) for epoch in document["history"]]

    @functools.cached_property
    def encoder(self) -> FieldEncoder:
        """The encoder that the model was trained with."""
        return FieldEncoder.load(self.local_path / EXTRAS / ENCODER)

    @functools.cached_property
    def model(self) -> keras.Model:
        """The Keras model, uncompiled. Layers of your own must be registered with Keras first."""
        file = self.local_path / EXTRAS / ARCHITECTURE
        with reading(file, "a model", FORMAT_VERSION) as document:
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
            with plain_path(self.local_path) as folder:
                restore_weights(model, folder)
        except (tf.errors.OpError, IndexError, RuntimeError, ValueError) as error:
            raise InputError(f"The weights in {self.path} are damaged.") from error
        return model

    def predict(self, data: Any) -> np.ndarray:
        """Scores each row of a DataFrame, an Arrow table, a dict of arrays, or batches of these."""
        return np.concatenate([np.empty(0, np.float32), *self.stream(data)])

    def stream(self, data: Any) -> Iterator[np.ndarray]:
        """Yields the scores of `predict` in pieces, for more rows than fit in memory."""
        try:
            model = self.model
        except UnknownLayersError:
            yield from self._stream_from_graph(data)
            return
        for inputs in self.encoder.stream(data):
            rows = len(tf.nest.flatten(inputs)[0])
            # Compiling is worth its cost only for many rows, and only on a CPU.
            if rows >= _BATCH_ROWS and not gpu.in_use():
                yield prediction.predict(model, inputs).astype(np.float32).ravel()
                continue
            for start in range(0, rows, _BATCH_ROWS):
                cut = operator.itemgetter(slice(start, start + _BATCH_ROWS))
                yield score(model, tf.nest.map_structure(cut, inputs)).numpy().ravel()

    def misfits(self, data: Any) -> list[str]:
        """Names each field that is far more often out-of-vocabulary, blank or cut than expected.

        The expectation is the validation rows' `Coverage`. Each message has example values.
        """
        stored = self.metadata["coverage"]
        return misfits(self.encoder, Coverage(**stored) if stored else None, data)

    def _stream_from_graph(self, data: Any) -> Iterator[np.ndarray]:
        with SessionModel(self.local_path) as session:
            for batch in to_batches(data, self.encoder.columns):
                for start in range(0, len(batch), _BATCH_ROWS):
                    rows = batch.slice(start, _BATCH_ROWS).to_pydict()
                    yield session.run("columns", rows)["outputs"].ravel()


def load(directory: Location) -> Served:
    """Opens an exported model, after verifying its checksums.

    Args:
        directory: the path or URL of one version, or of a model folder, whose newest complete
            version is opened.

    Returns:
        A `Served`, with `predict`, `model`, `encoder`, `metadata` and `lineage`.

    Example:
        >>> encoder = fk.FieldEncoder({"site": fk.Categorical(1), "ad": fk.Categorical(1)})
        >>> encoder.adapt({"site": ["a", "b"], "ad": ["x", "y"]})
        >>> model = fk.models.LR(encoder.layout)
        >>> _ = fk.export(model, encoder, "ads")
        >>> fk.serving.load("ads").predict({"site": ["a"], "ad": ["new"]}).shape
        (1,)
    """
    return Served(find_version(directory))


def write_architecture(model: keras.Model, extras: Path) -> None:
    """Writes the layers without their weights, or null if Keras cannot serialise them."""
    try:
        architecture = keras.saving.serialize_keras_object(model)
        architecture.pop("compile_config", None)
        json.dumps(architecture)
    except (NotImplementedError, TypeError):
        architecture = None
    content = {"model": architecture, "weights": len(model.weights)}
    write_document(extras / ARCHITECTURE, FORMAT_VERSION, content)
