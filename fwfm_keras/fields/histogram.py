"""Counting numbers, for the kinds that learn from a histogram."""

import numpy as np
import pyarrow as pa
import tensorflow as tf

from fwfm_keras.data import ColumnType
from fwfm_keras.fields.base import Kind

# Numbers are counted with 12 of their 23 mantissa bits. That is exact to about one part in 8,000,
# and whole numbers are exact up to 8,192.
_DROPPED_BITS = 11
LARGEST = 3e38


class NumberKind(Kind):
    """A kind whose column holds numbers, and whose keys are those numbers, rounded."""

    @property
    def column_type(self) -> ColumnType:
        return "number"

    def keys(self, column: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        rows = tf.where(~tf.math.is_nan(column))[:, 0]
        bits = tf.bitcast(tf.clip_by_value(tf.gather(column, rows), -LARGEST, LARGEST), tf.int32)
        return tf.bitwise.bitwise_and(bits + 2 ** (_DROPPED_BITS - 1), -(2**_DROPPED_BITS)), rows


def histogram(counts: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """Returns the distinct rounded numbers in order, and how often each of them occurred."""
    rounded = counts["key"].cast(pa.int32()).to_numpy().view(np.float32)
    numbers, places = np.unique(rounded, return_inverse=True)  # This joins 0 and -0.
    return numbers.astype(np.float64), np.bincount(places, counts["count"].to_numpy())
