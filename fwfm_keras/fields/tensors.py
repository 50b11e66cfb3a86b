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
    """Batches gathered into longer tables, in which a smaller share of the values is distinct."""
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
    """A column without nulls as a vector of strings or numbers."""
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
    """A vector of strings or numbers as a column."""
    return pa.array(vector.numpy(), pa.large_string() if vector.dtype == tf.string else None)


def as_read(raw: tf.Tensor) -> tf.Tensor:
    """Raw values as `fk.data` would read them, for which the token " 7.0" is "7"."""
    if raw.dtype != tf.string:
        return raw
    return tf.strings.regex_replace(tf.strings.strip(raw), WHOLE_NUMBER, r"\1")


def map_columns(function: Callable[..., T], *arguments: Iterable[Any]) -> list[T]:
    """`map` on every core, as Arrow and TensorFlow release the interpreter's lock."""

    def on_cpu(*values: Any) -> T:
        with tf.device("/CPU:0"):
            return function(*values)

    with ThreadPoolExecutor(min(pa.cpu_count(), 8)) as pool:
        return list(pool.map(on_cpu, *arguments))
