"""Updates a table from TensorFlow's sparse gradients, in ops that XLA can compile."""

from collections.abc import Callable

import keras
import tensorflow as tf

from fwfm_keras.kernels.private import in_xla
from fwfm_keras.kernels.xla import Tensor, compiled, is_fast, once

SIZES = [factor * 2**power for power in range(7, 30) for factor in (2, 3)]


def merged(gradient: tf.IndexedSlices) -> tf.IndexedSlices:
    """The same gradient, with each row's sum at its first use and zeros at the others."""
    rows = gradient.indices
    count = tf.size(rows)
    firsts = tf.math.unsorted_segment_min(tf.range(count), rows, gradient.dense_shape[0])
    sums = tf.math.unsorted_segment_sum(gradient.values, tf.gather(firsts, rows), count)
    return tf.IndexedSlices(sums, rows, gradient.dense_shape)


def update_rows(
    step_rows: Callable[..., tuple[Tensor, Tensor, list[Tensor]]],
    gradient: tf.IndexedSlices,
    table: tf.Variable,
    slots: list[keras.Variable],
    scratch: keras.Variable,
    *arguments: Tensor,
) -> None:
    """Sums each row's gradients, and changes those rows and their slots as `step_rows` says."""
    height = table.shape[0]

    def apply(rows: Tensor, values: Tensor, groups: Tensor, size: Tensor, *rest: Tensor) -> None:
        # Places beyond the distinct rows point past the table, where XLA drops what is written.
        distinct = tf.tensor_scatter_nd_update(tf.fill([size], height), groups[:, None], rows)
        sums = tf.math.unsorted_segment_sum(values, groups, size)
        shrink, move, new = step_rows(sums, [tf.gather(s.value, distinct) for s in slots], *rest)
        table.scatter_update(tf.IndexedSlices(tf.gather(table, distinct) * shrink - move, distinct))
        for slot, value in zip(slots, new, strict=True):
            slot.value.scatter_update(tf.IndexedSlices(value, distinct))

    rows = tf.cast(gradient.indices, tf.int32)
    groups, size = once(rows, "groups", lambda: _group(rows, scratch.value, height))
    compiled(apply)(rows, gradient.values, groups, size, *arguments)


def _group(rows: Tensor, scratch: tf.Variable, height: int) -> tuple[Tensor, Tensor]:
    """Numbers the distinct rows, and gives each use its row's number and a bound on the numbers.

    Under XLA, it has a fixed shape and is several times as fast as `tf.unique`.
    """
    if not (in_xla() or is_fast()):
        distinct, groups = tf.unique(rows)
        return groups, tf.size(distinct)

    def number(rows: Tensor) -> tuple[Tensor, Tensor]:
        # Each use of a row writes its own position. One wins, and stands for them all.
        positions = tf.range(tf.size(rows))
        scratch.scatter_update(tf.IndexedSlices(tf.cast(positions, scratch.dtype), rows))
        winners = tf.cast(tf.gather(scratch, rows), tf.int32)
        counts = tf.cumsum(tf.cast(winners == positions, tf.int32))
        return tf.gather(counts, winners) - 1, counts[-1]

    groups, count = compiled(number)(rows)
    if in_xla():
        return groups, tf.minimum(tf.size(rows), height)
    # XLA compiles again for each size, so keep to a few.
    return groups, tf.gather(SIZES, tf.searchsorted(SIZES, [count])[0])
