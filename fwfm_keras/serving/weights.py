"""A model's weights as the SavedModel's variables."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from fwfm_keras.config.serving import TableDtype
from fwfm_keras.errors import FwfmError
from fwfm_keras.kernels.private import nested_layers
from fwfm_keras.layers import FieldEmbedding, QuadraticInteraction

# A narrower row would spend on its scale what int8 saves over float16.
_NARROWEST_FOR_INT8 = 5
_MOST_CONSTANTS = 5000


class CompactTable(tf.Module):
    """An embedding table in float16, or in int8 with a scale for each row."""

    def __init__(self, layer: FieldEmbedding, dtype: TableDtype) -> None:
        super().__init__()
        table = layer.embeddings.numpy()
        self.compute_dtype = layer.compute_dtype
        self.scales = None
        if dtype == "int8" and layer.embedding_dim >= _NARROWEST_FOR_INT8:
            scales = np.abs(table).max(axis=1, keepdims=True) / 127
            self.scales = tf.Variable(scales, trainable=False)
            codes = np.rint(table / np.where(scales, scales, 1)).astype(np.int8)
        elif np.abs(table).max() > np.finfo(np.float16).max:
            raise FwfmError("A table holds numbers too large for float16. Export it as float32.")
        else:
            codes = table.astype(np.float16)
        self.codes = tf.Variable(codes, trainable=False)

    def gather(self, rows: tf.Tensor) -> tf.Tensor:
        vectors = tf.cast(tf.gather(self.codes, rows), tf.float32)
        if self.scales is not None:
            vectors *= tf.gather(self.scales, rows)
        return tf.cast(vectors, self.compute_dtype)


@contextlib.contextmanager
def stored_weights(model: keras.Model, table_dtype: TableDtype) -> Iterator[list[Any]]:
    """What to store for each of `model.weights`. Meanwhile the model reads these tables."""
    for weight in model.weights:
        if not np.isfinite(weight.numpy()).all():
            raise FwfmError(
                f"The model's weight {weight.path!r} is not finite, so it cannot serve."
            )
    layers: list[Any] = [
        layer for layer in nested_layers(model) if isinstance(layer, FieldEmbedding)
    ]
    layers = [] if table_dtype == "float32" else layers
    with tf.device("/CPU:0"):  # The model may have filled the GPU.
        compact = {id(layer.embeddings): CompactTable(layer, table_dtype) for layer in layers}
    for layer in layers:
        layer.__dict__["gather"] = compact[id(layer.embeddings)].gather
    try:
        yield [compact.get(id(weight), weight.value) for weight in model.weights]
    finally:
        for layer in layers:
            del layer.__dict__["gather"]


def constant_pair_weights(model: keras.Model) -> keras.StatelessScope:
    """A scope that traces a few pair weights as constants.

    A server then lays them out as a matrix once, which takes a third off a small request.
    """
    pairs = [layer for layer in model.layers if isinstance(layer, QuadraticInteraction)]
    weights = [weight for layer in pairs for weight in layer.weights]
    few = [weight for weight in weights if np.prod(weight.shape) <= _MOST_CONSTANTS]
    return keras.StatelessScope([(weight, weight.numpy()) for weight in few])


def restore_weights(model: keras.Model, version: Path) -> None:
    """Give a rebuilt model the values that were saved under the attribute `weights`."""
    checkpoint = tf.train.load_checkpoint(str(version / "variables" / "variables"))

    def read(place: str) -> np.ndarray | None:
        key = f"weights/{place}/.ATTRIBUTES/VARIABLE_VALUE"
        return checkpoint.get_tensor(key) if checkpoint.has_tensor(key) else None

    for position, weight in enumerate(model.weights):
        if (codes := read(f"{position}/codes")) is None:
            weight.assign(read(str(position)))
        else:
            scales = read(f"{position}/scales")
            weight.assign(codes.astype(np.float32) * (1 if scales is None else scales))
