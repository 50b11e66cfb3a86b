"""Counting numbers, for the kinds that learn from a histogram.

A float32 has a rank among all float32s, and a cell is a run of `2**level` ranks. A histogram has
the lowest level at which it fits in `_CELLS` cells, so a column that lies in a narrow range far
from zero is counted exactly. The result does not depend on how the rows were divided for counting.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import tensorflow as tf

from fwfm_keras.data import ColumnType
from fwfm_keras.fields.base import ColumnKind

LARGEST = 3e38
_CELLS = 8192
# At this level a cell is under one part in 4,000 wide, and whole numbers are exact up to 8,192.
_TOP_LEVEL = 11
# A key is a cell's first rank times this, plus its level.
_LEVELS = 16


class Histogram(NamedTuple):
    """The cells that hold any number, in order. Each is the range `[start, stop)`."""

    starts: np.ndarray
    stops: np.ndarray
    counts: np.ndarray


class NumberKind(ColumnKind):
    """A kind whose column holds numbers, and whose keys are cells of a histogram."""

    @property
    def column_type(self) -> ColumnType:
        return "number"

    def keys(self, column: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        rows = tf.where(~tf.math.is_nan(column))[:, 0]
        numbers = tf.clip_by_value(tf.gather(column, rows), -LARGEST, LARGEST)
        sizes = tf.cast(tf.bitcast(tf.abs(numbers), tf.int32), tf.int64)
        return tf.where(numbers < 0, -sizes, sizes) * _LEVELS, rows

    def count(self, column: pa.ChunkedArray) -> pa.Table:
        # Joining cells here already keeps the number of keys from growing with the rows.
        numbers, counts = np.unique(column.to_numpy(), return_counts=True)
        keys, rows = self.keys(tf.constant(numbers))
        ranks, level, counts = _coarsen(keys.numpy(), counts[rows.numpy()])
        return pa.table({"key": ranks * _LEVELS + level, "count": counts})


def histogram(counts: pa.Table) -> Histogram:
    """Adds up the counts of a `NumberKind`."""
    keys = counts["key"].cast(pa.int64()).to_numpy()
    order = np.argsort(keys)
    ranks, level, totals = _coarsen(keys[order], counts["count"].to_numpy()[order])
    return Histogram(_numbers(ranks), _numbers(ranks + 2**level), totals)


def _coarsen(keys: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, int, np.ndarray]:
    """Joins the cells of sorted keys until they fit. Returns their ranks, level and counts."""
    ranks, level = keys // _LEVELS, int((keys % _LEVELS).max(initial=0))
    # Two neighbours share a cell at the levels above the highest bit in which they differ.
    differences = (ranks[1:] ^ ranks[:-1]).view(np.uint64)
    while level < _TOP_LEVEL and np.count_nonzero(differences >= 2**level) >= _CELLS:
        level += 1
    firsts = np.flatnonzero(np.append(True, differences >= 2**level))[: len(ranks)]
    return ranks[firsts] >> level << level, level, np.add.reduceat(counts, firsts)


def _numbers(ranks: np.ndarray) -> np.ndarray:
    return np.sign(ranks) * np.abs(ranks).astype(np.int32).view(np.float32).astype(np.float64)
