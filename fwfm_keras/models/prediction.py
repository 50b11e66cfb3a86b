"""Scores arrays on every core, in tiles that stay in cache."""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from fwfm_keras import kernels
from fwfm_keras.kernels import Tensor, private
from fwfm_keras.kernels.tiling import tiled
from fwfm_keras.layers import FieldEmbedding, Poly2Interaction
from fwfm_keras.models.feeding import narrowed

# A tile has about this many numbers in its widest tensor, and a call takes this many tiles.
_TILE_FLOATS, _TILES = 2**20, 16
_MOST_ROWS, _MOST_THREADS = 4096, 16


def predict(
    model: keras.Model, inputs: Any, batch_size: int | None = None, verbose: Any = 0
) -> Any:
    """What `model.predict` gives for NumPy arrays. No tile is longer than `batch_size`."""
    arrays = [narrowed(array) for array in keras.tree.flatten(inputs)]
    rows, tile = len(arrays[0]), min(_tile(model), int(batch_size or _MOST_ROWS))
    specs = [tf.TensorSpec((None, *array.shape[1:]), array.dtype) for array in arrays]
    function = _tiled_step(model).get_concrete_function(
        keras.tree.pack_sequence_as(inputs, specs), tile
    )
    threads = min(os.cpu_count() or 1, _MOST_THREADS)
    length = tile * min(_TILES, math.ceil(rows / tile / threads))

    def score(start: int) -> Any:
        piece = keras.tree.pack_sequence_as(inputs, [a[start : start + length] for a in arrays])
        return function(keras.tree.map_structure(tf.convert_to_tensor, piece), tile)

    starts, pieces = range(0, rows, length), []
    bar = keras.utils.Progbar(len(starts), verbose=1 if verbose == "auto" else verbose)
    # A thread for each core beats splitting each op between the cores, which then wait in turn.
    with ThreadPoolExecutor(threads) as pool:
        for piece in pool.map(score, starts):
            pieces.append(piece)
            bar.update(len(pieces))
    return keras.tree.map_structure(lambda *parts: np.concatenate(parts), *pieces)


def _tile(model: keras.Model) -> int:
    widest = max(map(_floats_per_row, private.nested_layers(model)))
    return min(_MOST_ROWS, 2 ** int(math.log2(max(_TILE_FLOATS / widest, 32))))


def _floats_per_row(layer: keras.layers.Layer) -> int:
    if isinstance(layer, FieldEmbedding):
        layout = layer.layout  # A dense vector gathers a row for its first slot alone.
        gathered = layout.num_slots - len(layout.slots(*layout.dense)) + len(layout.dense)
        return max(gathered * layer.embedding_dim, layout.num_slots)
    if isinstance(layer, Poly2Interaction):
        return layer.layout.num_slots**2
    outputs = private.symbolic_outputs(layer)
    return max((math.prod(size or 1 for size in output.shape) for output in outputs), default=1)


def _tiled_step(model: keras.Model) -> Any:
    """Keras's prediction step over tiles. It is kept with that step, and so renewed with it."""

    def run(inputs: Any, tile: int) -> Any:
        def on_tile(*arrays: Tensor) -> Any:
            with kernels.fast():
                return model.predict_step((keras.tree.pack_sequence_as(inputs, arrays),))

        return tiled(tf.function(on_tile, autograph=False), keras.tree.flatten(inputs), tile)

    model.make_predict_function()
    return vars(model.predict_function).setdefault("fwfm_tiled", tf.function(run, autograph=False))
