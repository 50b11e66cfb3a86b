"""Reading embedding tables. Field by field, a gather keeps the rows that are in use in cache."""

from typing import Any

import keras
import numpy as np
from keras import ops

from fwfm_keras.kernels import private
from fwfm_keras.kernels.sums import swap
from fwfm_keras.kernels.xla import Function, Tensor, compiled, fused, is_fast, once

if private.ON_TENSORFLOW:
    import tensorflow as tf

# Longer rows are FFM's, which reads them by batch and would pay dearly for a real swap.
_LONG_ROW = 64


def table_rows(ids: Tensor, sizes: np.ndarray, offsets: np.ndarray) -> Tensor:
    """`offset + id` for each slot of `(batch, slots)`. An id outside `[0, size)` counts as 0."""
    sizes, offsets = sizes.astype("int32"), offsets.astype("int32")

    def locate(ids: Tensor) -> Tensor:
        ids = ops.cast(ids, "int32")
        known = ops.where((ids >= 0) & ops.less(ids, sizes), ids, 0)
        return swap(known + ops.convert_to_tensor(offsets))

    return once(ids, (*sizes, *offsets), lambda: swap(compiled(locate)(ids)))


def lookup(read: Function, rows: Tensor, dim: int) -> Tensor:
    """`read(rows)`, which gathers vectors of `dim` numbers, in the fastest order of the rows."""
    return read(rows) if dim > _LONG_ROW else swap(read(once(rows, "swap", lambda: swap(rows))))


def gather(table: keras.Variable, rows: Tensor) -> Tensor:
    """The table's rows. On TensorFlow their gradient is sparse."""
    if not private.ON_TENSORFLOW:
        return ops.take(table, rows, axis=0)
    variable = table.value
    # While Keras builds a model, a table is only a tensor.
    if not (is_fast() and isinstance(variable, tf.Variable)):
        return tf.gather(variable, rows)
    # Tables that are read at the same rows name one tensor, so the optimiser can share its work.
    indices = once(rows, "flat", lambda: tf.reshape(rows, [-1]))

    def gradient(upstream: Tensor) -> list[Any]:
        values = tf.reshape(upstream, [-1, table.shape[1]])
        return [tf.IndexedSlices(values, indices, tf.constant(list(table.shape)))]

    # A compiled function's own gradient would copy the rows' gradients.
    read = compiled(lambda rows: tf.gather(variable, rows))
    return private.read_with_gradient(variable, lambda: read(rows), gradient)


def weighted_sums(vectors: Tensor, values: Tensor, fields: np.ndarray) -> Tensor:
    """`Σ xₛ vₛ` over each field's slots, from `(batch, slots, dim)` to `(batch, fields, dim)`.

    `fields` gives each slot's field, in rising order.
    """
    count = int(fields[-1]) + 1

    def pool(vectors: Tensor, values: Tensor) -> Tensor:
        scaled = vectors * values[:, :, None]
        if count == len(fields):
            return scaled
        return ops.segment_sum(scaled, fields.astype("int32"), count)

    return swap(fused(pool, swap(vectors), swap(ops.cast(values, vectors.dtype))))
