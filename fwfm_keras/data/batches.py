"""Converts data in memory to typed Arrow batches."""

import contextlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from fwfm_keras.data import version1
from fwfm_keras.data.columns import Chunk, Columns, ColumnType, ListColumn, find_columns
from fwfm_keras.data.numbers import to_numbers
from fwfm_keras.data.tokens import is_list, to_tokens
from fwfm_keras.errors import InputError

BATCH_ROWS = 32_768
_BATCH_BYTES = 2**26

_TABLES = (pd.DataFrame, pa.Table, pa.RecordBatch, Mapping)


def to_batches(data: Any, columns: Columns) -> Iterator[pa.RecordBatch]:
    """Converts data in memory to typed Arrow batches.

    Tokens become strings, of which `""` is the blank. `7`, `"7"` and `7.0` are the same token.
    Numbers become float32, of which NaN is the blank.

    Args:
        data: a DataFrame, an Arrow table or batch, a dict of arrays, or an iterable of those.
        columns: "token", "number" or a `ListColumn` for each name.

    Returns:
        An iterator of batches that have the requested columns in that order. No batch is empty.

    Example:
        >>> [batch] = fk.data.to_batches({"ad": [7, 7.0, None]}, {"ad": "token"})
        >>> batch.to_pydict()
        {'ad': ['7', '7', '']}
    """
    for chunk in memory_chunks(data, columns):
        yield to_batch(chunk, columns)


def to_batch(chunk: Chunk, columns: Columns, decimal: str | None = None) -> pa.RecordBatch:
    """Converts a chunk's raw columns. `decimal` is the decimal mark, if it is known."""

    def convert(kind: ColumnType, values: pa.Array) -> pa.Array:
        if version1.is_marked(kind):
            values = version1.downgrade(values)
        if kind == "number":
            return to_numbers(values, decimal, chunk.delimiter)
        return to_tokens(values, kind.separator if isinstance(kind, ListColumn) else None)

    return pa.record_batch(
        {name: chunk.convert(name, partial(convert, kind)) for name, kind in columns.items()}
    )


def memory_chunks(data: Any, names: Collection[str] | None) -> Iterator[Chunk]:
    """Yields the named columns without converting them. With no `names`, it yields them all."""
    done = 0
    for table in _tables(data):
        columns = _named_columns(table)
        header = [name for name, _ in columns]
        found = find_columns(header, names, "The data")
        arrays = {name: _to_arrow(name, columns[at][1]) for name, at in found.items()}
        lengths = {len(array): name for name, array in arrays.items()}
        if len(lengths) > 1:
            counts = ", ".join(f"{name!r} has {length}" for length, name in lengths.items())
            raise InputError(f"The columns differ in length: {counts}.")
        length = max(lengths, default=0)
        size = sum(array.nbytes for array in arrays.values() if is_list(array.type))
        step = min(BATCH_ROWS, 1 + length * _BATCH_BYTES // (size + 1))
        for start in range(0, length, step):
            pieces = {name: _slice(array, start, step) for name, array in arrays.items()}
            yield Chunk(pieces, partial(_place, done + start))
        done += length


def _place(start: int, row: int) -> str:
    return f"Row {start + row} (counted from 0)"


def _tables(data: Any) -> Iterator[Any]:
    is_many = isinstance(data, Iterable) and not isinstance(data, (*_TABLES, str, np.ndarray))
    for table in data if is_many else [data]:
        if not isinstance(table, _TABLES):
            raise InputError(
                "Expected a DataFrame, an Arrow table, a dict of arrays or batches of those, "
                f"not {type(table).__name__}. To read a file, use `fk.data.read`."
            )
        yield table


def _named_columns(table: Any) -> list[tuple[str, Any]]:
    if isinstance(table, pa.Table | pa.RecordBatch):
        return list(zip(table.column_names, table.columns, strict=True))
    return [(str(name), values) for name, values in table.items()]


def _slice(array: pa.Array | pa.ChunkedArray, start: int, count: int) -> pa.Array:
    piece = array.slice(start, count)
    if isinstance(piece, pa.ChunkedArray):
        return piece.chunk(0) if piece.num_chunks == 1 else pa.concat_arrays(piece.chunks)
    return piece


def _to_arrow(name: str, values: Any) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if hasattr(values, "numpy"):  # a tensor
        values = values.numpy()
    if isinstance(values, np.ndarray) and values.ndim == 2:
        values = list(values)
    if isinstance(values, str | bytes | Mapping) or not hasattr(values, "__len__"):
        raise InputError(f"Column {name!r} needs a list or an array, not {values!r:.60}.")
    with contextlib.suppress(pa.ArrowException, OverflowError, TypeError, UnicodeError):
        return _with_uuids(pa.array(values, from_pandas=True))
    # The column has mixed types, or integers of more than 64 bits. As text, they lose nothing.
    cells = [_to_text(value) for value in values]
    if any(isinstance(cell, list) for cell in cells):
        cells = [cell if isinstance(cell, list) else [cell] for cell in cells]
    try:
        return pa.array(cells)
    except (pa.ArrowException, UnicodeError) as error:
        raise InputError(f"Column {name!r} cannot be read: {error}.") from None


def _with_uuids(array: pa.Array) -> pa.Array:
    """pandas reads Parquet's UUIDs as plain bytes, which are all 16 long and are not text."""
    if array.type == pa.binary():
        try:
            return array.cast(pa.string())
        except pa.ArrowInvalid:
            with contextlib.suppress(pa.ArrowInvalid):
                return array.cast(pa.binary(16))
    return array


def _to_text(value: Any) -> Any:
    if isinstance(value, list | tuple | np.ndarray):
        return [_to_text(item) for item in value]
    if isinstance(value, bytes):
        return value
    return "" if pd.isna(value) else str(value)
