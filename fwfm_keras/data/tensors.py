"""Working on Arrow columns with TensorFlow."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from fwfm_keras.data.columns import slices
from fwfm_keras.data.tokens import WHOLE_NUMBER
from fwfm_keras.data.vectors import from_matrix, to_matrix

T = TypeVar("T")

_CELLS_AT_ONCE, _SLOTS_AT_ONCE, _BYTES_AT_ONCE = 2**22, 2**23, 2**26
# As tensors, the items of lists take some thirty times the memory of their text.
_TEXT_AT_ONCE = 2**20


def in_tables(batches: Iterable[pa.RecordBatch], slots: int = 1) -> Iterator[pa.Table]:
    """Gathers batches into longer tables, in which a smaller fraction of values is distinct.

    The tables are short enough to be encoded with `slots` ids for each row.
    """
    most = max(1, _SLOTS_AT_ONCE // slots)
    waiting, rows, size = [], 0, 0
    for batch in (whole[at : at + most] for whole in batches for at in range(0, len(whole), most)):
        waiting.append(batch)
        rows, size = rows + len(batch), size + batch.nbytes
        if rows * batch.num_columns >= _CELLS_AT_ONCE or rows >= most or size >= _BYTES_AT_ONCE:
            yield pa.Table.from_batches(waiting)
            waiting, rows, size = [], 0, 0
    if rows:
        yield pa.Table.from_batches(waiting)


def in_pieces(column: pa.Array) -> Iterator[tuple[slice, tf.Tensor]]:
    """Yields a column as tensors of a bounded size, each with its place in the column."""
    if pa.types.is_floating(column.type):
        yield slice(None), to_tensor(column)
        return
    length = pc.list_value_length if pa.types.is_list(column.type) else pc.binary_length
    for rows in slices(length(column).to_numpy(), _TEXT_AT_ONCE):
        yield rows, to_tensor(column[rows])


def to_tensor(column: pa.Array | pa.ChunkedArray) -> tf.Tensor:
    """Converts a column that has no nulls to a vector of strings or numbers.

    A column of vectors becomes a matrix, as `to_matrix` gives it.
    """
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if pa.types.is_floating(column.type):
        return tf.constant(column.to_numpy(zero_copy_only=False))
    if pa.types.is_list(column.type):
        return tf.constant(to_matrix(column))
    # Cutting Arrow's one buffer at its offsets saves making a Python object of each string.
    column = column.cast(pa.large_string())  # This may move the array's offset.
    _, offsets, text = column.buffers()
    ends = np.frombuffer(offsets, np.int64)[column.offset : column.offset + len(column) + 1]
    whole = text[ends[0] : ends[-1]].to_pybytes()
    return tf.strings.substr([whole], ends[:-1] - ends[0], np.diff(ends))


def to_arrow(vector: tf.Tensor) -> pa.Array:
    """Converts numbers, a matrix of vectors, or UTF-8 strings under 2 GiB in all, to a column."""
    if vector.shape.rank == 2:
        return from_matrix(vector.numpy())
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


def replace_where(
    mask: tf.Tensor, vector: tf.Tensor, compute: Callable[[tf.Tensor], tf.Tensor]
) -> tf.Tensor:
    """Replaces some elements by `compute` of their positions. With none, that is not run at all."""

    def replace() -> tf.Tensor:
        places = tf.where(mask)
        return tf.tensor_scatter_nd_update(vector, places, compute(places[:, 0]))

    return tf.cond(tf.reduce_any(mask), replace, lambda: vector)


def map_columns(function: Callable[..., T], *arguments: Iterable[Any]) -> list[T]:
    """Runs `map` in threads. Arrow and TensorFlow release the GIL, so this uses several cores."""

    def on_cpu(*values: Any) -> T:
        with tf.device("/CPU:0"):
            return function(*values)

    with ThreadPoolExecutor(min(pa.cpu_count(), 8)) as pool:
        return list(pool.map(on_cpu, *arguments))
