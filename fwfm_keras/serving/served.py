"""An export, opened again in Python."""

import contextlib
import functools
import json
import operator
import weakref
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pyarrow as pa
import tensorflow as tf

from fwfm_keras.data import ColumnType, to_batches
from fwfm_keras.errors import FwfmError, InputError
from fwfm_keras.fields import FieldEncoder
from fwfm_keras.hardware import gpu
from fwfm_keras.json_text import with_nan
from fwfm_keras.models import prediction
from fwfm_keras.serving.coverage import Coverage, misfits
from fwfm_keras.serving.dense import dense_columns
from fwfm_keras.serving.graph import SessionModel, plain_path
from fwfm_keras.serving.requests import Request, as_request
from fwfm_keras.serving.scorer import UNNAMED, Scorer, only_or_all
from fwfm_keras.serving.signatures import score_keys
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
        labels: the names of the scores, with the primary label first. An only score has its
            label's name, or is `prediction` if the export has no configuration.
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
            self.metadata = {"refit": False, "coverage": None, "dense_inputs": {}, **document}
            data = (document.get("config") or {}).get("data", {})
            self.labels: list[str] = document.get("labels") or [data.get("label", UNNAMED)]
            for key in ("metrics", "test_metrics"):
                self.metadata[key] = with_nan(document.get(key, {}))
            self.metadata["history"] = [with_nan(epoch) for epoch in document["history"]]

    @functools.cached_property
    def encoder(self) -> FieldEncoder:
        """The encoder that the model was trained with."""
        return FieldEncoder.load(self.local_path / EXTRAS / ENCODER)

    @property
    def columns(self) -> dict[str, ColumnType]:
        """The columns that the signatures ask for, in the form that `fk.data.read` takes."""
        return self.encoder.serving_columns | dense_columns(self.metadata["dense_inputs"])

    @property
    def bias_columns(self) -> dict[str, ColumnType]:
        """The columns that only bias fields read."""
        served = self.columns
        return {name: kind for name, kind in self.encoder.columns.items() if name not in served}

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

    def predict(self, data: Any) -> Any:
        """Scores each row of a DataFrame, an Arrow table, a dict of arrays, or batches of these.

        Returns:
            The served scores: an array, or a dict of arrays if there are several labels.
        """
        return only_or_all(self.scores(data))

    def stream(self, data: Any) -> Iterator[Any]:
        """Yields the scores of `predict` in pieces, for more rows than fit in memory."""
        return map(only_or_all, self._stream(data, with_bias=False))

    def scores(self, data: Any, with_bias: bool = False) -> dict[str, np.ndarray]:
        """Returns a dict with each label's scores, even if there is only one label.

        Args:
            data: as for `predict`.
            with_bias: whether to add the bias fields whose columns the data has. Compare such
                scores with logged labels. The default is the served score, which has none of them.
        """
        pieces = list(self._stream(data, with_bias))
        return {
            label: np.concatenate([np.empty(0, np.float32), *(own[label] for own in pieces)])
            for label in self.labels
        }

    def misfits(self, data: Any) -> list[str]:
        """Names each field that is far more often out-of-vocabulary, blank or cut than expected.

        The expectation is the validation rows' `Coverage`. Each message has example values.
        """
        stored = self.metadata["coverage"]
        return misfits(self.encoder, Coverage(**stored) if stored else None, data)

    @functools.cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self.model, self.encoder, self.labels)

    def _stream(self, data: Any, with_bias: bool) -> Iterator[dict[str, np.ndarray]]:
        try:
            scorer = self._scorer
        except UnknownLayersError:
            if with_bias and self.encoder.layout.bias:  # The graph has no input for them.
                raise
            yield from self._stream_from_graph(data)
            return
        for encoded, dense in self._encoded(data):
            encoded = encoded if with_bias else scorer.without_bias(encoded)
            inputs = keras.tree.map_structure(np.asarray, scorer.dense.join(encoded, dense))
            rows = len(keras.tree.flatten(inputs)[0])
            # Compiling is worth its cost only for many rows, and only on a CPU.
            if rows >= _BATCH_ROWS and not gpu.in_use():
                yield _flat(scorer.by_label(prediction.predict(scorer.model, inputs)))
                continue
            for start in range(0, rows, _BATCH_ROWS):
                cut = operator.itemgetter(slice(start, start + _BATCH_ROWS))
                yield _flat(scorer(keras.tree.map_structure(cut, inputs)))

    def _encoded(self, data: Any) -> Iterator[tuple[Any, Request]]:
        """Yields encoded rows, each piece with the columns of the model's further inputs."""
        if not (dense := dense_columns(self.metadata["dense_inputs"])):
            yield from ((encoded, {}) for encoded in self.encoder.stream(data))
            return
        bias = self.bias_columns
        for batch in to_batches(data, self.columns | bias, optional=bias):
            yield self.encoder.encode(batch), as_request(pa.table(batch), dense)

    def _stream_from_graph(self, data: Any) -> Iterator[dict[str, np.ndarray]]:
        keys = score_keys(self.labels)
        with SessionModel(self.local_path) as session:
            for batch in to_batches(data, self.columns):
                for start in range(0, len(batch), _BATCH_ROWS):
                    rows = as_request(pa.table(batch.slice(start, _BATCH_ROWS)), self.columns)
                    outputs = session.run("columns", rows)
                    yield _flat({label: outputs[key] for label, key in keys.items()})


def _flat(scores: Mapping[str, Any]) -> dict[str, np.ndarray]:
    return {label: np.asarray(own, np.float32).ravel() for label, own in scores.items()}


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
