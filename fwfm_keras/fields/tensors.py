"""Working on Arrow columns with TensorFlow."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import tensorflow as tf

from fwfm_keras.data import WHOLE_NUMBER

T = TypeVar("T")

_CELLS_AT_ONCE, _BYTES_AT_ONCE = 2**22, 2**26


def in_tables(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Gathers batches into longer tables, in which a smaller fraction of values is distinct."""
    waiting, cells, size = [], 0, 0
    for batch in batches:
        waiting.append(batch)
        cells, size = cells + batch.num_rows * batch.num_columns, size + batch.nbytes
        if cells >= _CELLS_AT_ONCE or size >= _BYTES_AT_ONCE:
            yield pa.Table.from_batches(waiting)
            waiting, cells, size = [], 0, 0
    if cells:
        yield pa.Table.from_batches(waiting)


def to_tensor(column: pa.Array | pa.ChunkedArray) -> tf.Tensor:
    """Converts a column that has no nulls to a vector of strings or numbers."""
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if pa.types.is_floating(column.type):
        return tf.constant(column.to_numpy(zero_copy_only=False))
    # Cutting Arrow's one buffer at its offsets saves making a Python object of each string.
    _, offsets, text = column.cast(pa.large_string()).buffers()
    ends = np.frombuffer(offsets, np.int64)[column.offset : column.offset + len(column) + 1]
    whole = text[ends[0] : ends[-1]].to_pybytes()
    return tf.strings.substr([whole], ends[:-1] - ends[0], np.diff(ends))


def to_arrow(vector: tf.Tensor) -> pa.Array:
    """Converts a vector of numbers, or of UTF-8 strings under 2 GiB in all, to a column."""
    if vector.dtype != tf.string:
        return pa.array(vector.numpy())
    # Joining the strings into one buffer saves making a Python object of each.
    offsets = np.zeros(len(vector) + 1, np.int32)
    np.cumsum(tf.raw_ops.StringLength(input=vector), out=offsets[1:])
    text = tf.raw_ops.ReduceJoin(inputs=vector, reduction_indices=0).numpy()
    return pa.StringArray.from_buffers(len(vector), pa.py_buffer(offsets), pa.py_buffer(text))


def as_read(raw: tf.Tensor) -> tf.Tensor:
    """Normalises raw values as `fk.data` does, so that the token " 7.0" becomes "7"."""
    if raw.dtype != tf.string:
        return raw
    return tf.strings.regex_replace(tf.strings.strip(raw), WHOLE_NUMBER, r"\1")


def map_columns(function: Callable[..., T], *arguments: Iterable[Any]) -> list[T]:
    """Runs `map` in threads. Arrow and TensorFlow release the GIL, so this uses several cores."""

    def on_cpu(*values: Any) -> T:
        with tf.device("/CPU:0"):
            return function(*values)

    with ThreadPoolExecutor(min(pa.cpu_count(), 8)) as pool:
        return list(pool.map(on_cpu, *arguments))
