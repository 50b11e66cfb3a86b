"""Updates a table from TensorFlow's sparse gradients, in ops that XLA can compile."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from fwfm_keras.fusion import Tensor, can_fuse, compiled, in_xla


def is_sparse(gradient: Any) -> bool:
    return isinstance(gradient, tf.IndexedSlices)


def update_rows(
    step_rows: Callable[..., list[Tensor]],
    gradient: tf.IndexedSlices,
    state: list[Any],
    scratch: keras.Variable,
    *arguments: Tensor,
) -> None:
    """Sums each row's gradients, and gives the rows of `state` what `step_rows` makes of them."""
    variables = [v.value if isinstance(v, keras.Variable) else v for v in state]
    height = variables[0].shape[0]
    rows = tf.cast(gradient.indices, tf.int32)

    def number(rows: Tensor) -> tuple[Tensor, Tensor]:
        # Each use of a row writes its own position. One wins, and stands for them all. Unlike
        # tf.unique this has a fixed shape, and it is several times as fast.
        positions = tf.range(tf.size(rows))
        scratch.value.scatter_update(tf.IndexedSlices(positions, rows))
        winners = tf.gather(scratch.value, rows)
        counts = tf.cumsum(tf.cast(winners == positions, tf.int32))
        return tf.gather(counts, winners) - 1, counts[-1]

    def apply(rows: Tensor, values: Tensor, groups: Tensor, size: Tensor, *rest: Tensor) -> None:
        # Places beyond the distinct rows point past the table, where XLA drops what is written.
        distinct = tf.tensor_scatter_nd_update(tf.fill([size], height), groups[:, None], rows)
        sums = tf.math.unsorted_segment_sum(values, groups, size)
        old = [tf.gather(variable, distinct) for variable in variables]
        for variable, new in zip(variables, step_rows(sums, old, *rest), strict=True):
            variable.scatter_update(tf.IndexedSlices(new, distinct))

    groups, size = compiled(number)(rows)
    if in_xla():
        size = tf.minimum(tf.size(rows), height)
    elif can_fuse():  # XLA compiles again for each size, so keep to a few.
        power = tf.math.ceil(
            tf.math.log(tf.cast(size, tf.float64)) / tf.math.log(tf.constant(2.0, tf.float64))
        )
        size = tf.minimum(tf.maximum(size, 2 ** tf.cast(power, tf.int32)), height)
    compiled(apply)(rows, gradient.values, groups, size, *arguments)
