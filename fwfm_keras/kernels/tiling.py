"""Works through a batch a few rows at a time, so that large temporaries stay in cache."""

import math
from collections.abc import Sequence
from typing import Any

from keras import ops

from fwfm_keras.kernels.private import ON_TENSORFLOW
from fwfm_keras.kernels.xla import Function, Tensor, compiled, gradients_of, is_fast, with_gradient

if ON_TENSORFLOW:
    import tensorflow as tf

_TILE_FLOATS, _MOST_ROWS = 600_000, 512


def sum_over_components(
    function: Function, vectors: Tensor, weights: Sequence[Tensor], floats_per_component: int
) -> Tensor:
    """`Σₖ function(e[:, k], *weights)`, from `(batch, fields, dim)` to `(batch, 1)`.

    `function` maps rows of `fields` numbers, each one component of all the vectors, to one number.
    """
    _, fields, dim = vectors.shape

    def run(by_dim: Tensor, *weights: Tensor) -> Tensor:
        components = ops.reshape(ops.transpose(by_dim, (0, 2, 1)), (-1, fields))
        results = ops.reshape(function(components, *weights), (dim, -1))
        return ops.sum(results, axis=0, keepdims=True)

    # Matrix products gain more from long tiles than they lose to the cache.
    return fused_in_tiles(run, vectors, weights, dim * floats_per_component // 2)


def fused_in_tiles(
    function: Function, rows: Tensor, weights: Sequence[Tensor], floats_per_row: int
) -> Tensor:
    """Like `xla.fused`, for a function whose first argument and result have reversed axes.

    With the batch last, each step works on long runs of adjacent numbers. `floats_per_row` is the
    size of the function's largest temporary.
    """
    weights = [ops.convert_to_tensor(weight) for weight in weights]
    if not is_fast():
        return batch_first(function(batch_last(rows), *weights))
    # A power of two fills whole vector registers, and divides the usual batches with no padding.
    tile = min(_MOST_ROWS, 2 ** round(math.log2(max(_TILE_FLOATS / floats_per_row, 1))))

    @with_gradient
    def run(rows: Tensor, *weights: Tensor) -> Any:
        # XLA would fold the reversal into each of its readers, so TensorFlow does it first.
        tiles = _reversed(_cut(rows, tile))

        def backward(upstream: Tensor) -> list[Tensor]:
            both = [_reversed(_cut(upstream, tile)), tiles]
            own, *shared = _map(compiled(gradients_of(function)), both, weights)
            return [_join(_reversed(own), rows), *(tf.reduce_sum(part, 0) for part in shared)]

        return _join(_reversed(_map(compiled(function), [tiles], weights)), rows), backward

    return run(rows, *weights)


def batch_last(tensor: Tensor) -> Tensor:
    """The tensor with its axes reversed."""
    return ops.transpose(tensor, tuple(reversed(range(len(tensor.shape)))))


def batch_first(matrix: Tensor) -> Tensor:
    """A transpose that TensorFlow cannot fold into a Dense layer, on which oneDNN would fail."""
    return ops.squeeze(batch_last(ops.expand_dims(matrix, 1)), 1)


def tiled(function: Any, batch: Sequence[Tensor], tile: int) -> Any:
    """A `tf.function`'s outputs for the batch, from `tile` rows at a time."""
    outputs = _map(function, [_cut(rows, tile) for rows in batch], ())
    return tf.nest.map_structure(lambda tiles: _join(tiles, batch[0]), outputs)


def _cut(rows: Tensor, tile: int) -> Tensor:
    """Tiles of one shape, so that XLA compiles once. Zeros fill the last."""
    padding = [(0, -ops.shape(rows)[0] % tile)] + [(0, 0)] * (rows.shape.rank - 1)
    return tf.reshape(tf.pad(rows, padding), (-1, tile, *rows.shape[1:]))


def _map(function: Any, tiles: list[Tensor], weights: Sequence[Tensor]) -> Any:
    specs = [tf.TensorSpec(each.shape[1:], each.dtype) for each in tiles]
    dtypes = function.get_concrete_function(*specs, *weights).output_dtypes
    return tf.map_fn(lambda tile: function(*tile, *weights), tiles, fn_output_signature=dtypes)


def _join(tiles: Tensor, batch: Tensor) -> Tensor:
    rows = tf.reshape(tiles, tf.concat([[-1], tf.shape(tiles)[2:]], 0))
    return rows[: ops.shape(batch)[0]]


def _reversed(tiles: Tensor) -> Tensor:
    return tf.transpose(tiles, (0, *range(tiles.shape.rank - 1, 0, -1)))
