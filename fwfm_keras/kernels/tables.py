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
    if not _is_read_fast(table):
        return tf.gather(variable, rows)
    read = compiled(lambda rows: tf.gather(variable, rows))
    return _read_sparsely(variable, rows, lambda: read(rows), lambda upstream: upstream)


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


def add_to_fields(vectors: Tensor, extras: dict[int, Tensor]) -> Tensor:
    """Adds a `(batch, dim)` tensor to some of the fields of `(batch, fields, dim)`, by position."""
    if not extras:
        return vectors
    by_field, last = swap(vectors), vectors.shape[1] - 1
    for place, extra in extras.items():
        by_field = by_field + ops.pad(extra[None], [(place, last - place), (0, 0), (0, 0)])
    return swap(by_field)


def can_gather_sums(table: keras.Variable, values: Tensor) -> bool:
    """Whether `gather_sums` may be used. It has only a fast path, and no gradient for `values`."""
    return _is_read_fast(table) and not private.is_watched(values)


def gather_sums(table: keras.Variable, rows: Tensor, values: Tensor, fields: np.ndarray) -> Tensor:
    """The `weighted_sums` of the table's rows, in one pass over the fields that have one slot."""
    variable, fields = table.value, fields.astype("int32")
    is_first = np.diff(fields, prepend=-1) > 0
    firsts, others = np.flatnonzero(is_first), np.flatnonzero(~is_first)

    def read(rows: Tensor, values: Tensor) -> Tensor:
        def scaled(slots: np.ndarray) -> Tensor:
            return tf.gather(variable, tf.gather(rows, slots)) * tf.gather(values, slots)[..., None]

        if not len(others):
            return scaled(firsts)
        return tf.tensor_scatter_nd_add(scaled(firsts), fields[others, None], scaled(others))

    rows = once(rows, "swap", lambda: swap(rows))
    values = ops.cast(values, variable.dtype)
    values = once(values, "swap", lambda: compiled(swap)(values))
    forward = compiled(read)
    backward = compiled(lambda upstream, values: tf.gather(upstream, fields) * values[..., None])
    return swap(
        _read_sparsely(
            variable, rows, lambda: forward(rows, values), lambda up: backward(up, values)
        )
    )


def _is_read_fast(table: keras.Variable) -> bool:
    # While Keras builds a model, a table is only a tensor.
    return is_fast() and isinstance(table.value, tf.Variable)


def _read_sparsely(variable: Any, rows: Tensor, read: Function, by_row: Function) -> Tensor:
    """`read()`, whose gradient `by_row` turns into a gradient for each of the `rows` it read."""
    # Tables that are read at the same rows name one tensor, so the optimiser can share its work.
    indices = once(rows, "flat", lambda: tf.reshape(rows, [-1]))

    def gradient(upstream: Tensor) -> list[Any]:
        values = tf.reshape(by_row(upstream), [-1, variable.shape[1]])
        return [tf.IndexedSlices(values, indices, tf.constant(list(variable.shape)))]

    # A compiled function's own gradient would copy the rows' gradients.
    return private.read_with_gradient(variable, read, gradient)
