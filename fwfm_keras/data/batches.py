"""Converts data in memory to typed Arrow batches."""

import contextlib
import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fwfm_keras.data import version1
from fwfm_keras.data.columns import (
    Chunk,
    Columns,
    ColumnType,
    ListColumn,
    VectorColumn,
    absent_names,
    find_columns,
    leaves,
    member,
)
from fwfm_keras.data.numbers import to_numbers
from fwfm_keras.data.tokens import is_list, to_tokens
from fwfm_keras.data.vectors import to_vectors
from fwfm_keras.errors import InputError

BATCH_ROWS = 32_768
_BATCH_ITEMS = 2**21

_TABLES = (pd.DataFrame, pa.Table, pa.RecordBatch, Mapping)
_LISTS = (list, tuple, np.ndarray)

# A column of Python's or NumPy's lists is converted a batch at a time, so that it is never copied.
_Column: TypeAlias = pa.Array | pa.ChunkedArray | list[Any]


def to_batches(
    data: Any, columns: Columns, optional: Collection[str] = ()
) -> Iterator[pa.RecordBatch]:
    """Converts data in memory to typed Arrow batches.

    Tokens become strings, of which `""` is the blank. `7`, `"7"` and `7.0` are the same token.
    Numbers become float32, of which NaN is the blank.

    Args:
        data: a DataFrame, an Arrow table or batch, a dict of arrays, or an iterable of those.
        columns: "token", "number", a `ListColumn` or a `VectorColumn` for each name.
        optional: columns that the data may lack. They are then left out of the batches.

    Returns:
        An iterator of batches that have the requested columns in that order. No batch is empty.

    Example:
        >>> [batch] = fk.data.to_batches({"ad": [7, 7.0, None]}, {"ad": "token"})
        >>> batch.to_pydict()
        {'ad': ['7', '7', '']}
    """
    for chunk in memory_chunks(data, columns, optional):
        yield to_batch(chunk, {name: columns[name] for name in chunk.columns})


def to_batch(chunk: Chunk, columns: Columns, decimal: str | None = None) -> pa.RecordBatch:
    """Converts a chunk's raw columns. `decimal` is the decimal mark, if it is known."""

    def convert(kind: ColumnType, values: pa.Array) -> pa.Array:
        if version1.is_marked(kind):
            values = version1.downgrade(values)
        if kind == "number":
            return to_numbers(values, decimal, chunk.delimiter)
        if isinstance(kind, VectorColumn):
            return to_vectors(values, kind.size)
        return to_tokens(values, kind.separator if isinstance(kind, ListColumn) else None)

    return pa.record_batch(
        {name: chunk.convert(name, partial(convert, kind)) for name, kind in columns.items()}
    )


def memory_chunks(
    data: Any, names: Collection[str] | None, optional: Collection[str] = ()
) -> Iterator[Chunk]:
    """Yields the named columns without converting them. With no `names`, it yields them all."""
    done = 0
    for table in _tables(data):
        columns = _named_columns(table)
        header = [name for name, _ in columns]
        absent = absent_names(optional, header) if optional else []
        wanted = names and [name for name in names if name not in absent]
        found = find_columns(header, wanted, "The data")
        arrays = {name: _to_column(name, columns[at][1]) for name, at in found.items()}
        lengths = {len(array): name for name, array in arrays.items()}
        if len(lengths) > 1:
            counts = ", ".join(f"{name!r} has {length}" for length, name in lengths.items())
            raise InputError(f"The columns differ in length: {counts}.")
        length = max(lengths, default=0)
        items = sum(map(_count_items, arrays.values()))
        step = min(BATCH_ROWS, 1 + length * _BATCH_ITEMS // (items + 1))
        for start in range(0, length, step):
            pieces = {name: _slice(name, array, start, step) for name, array in arrays.items()}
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
        return [
            (leaf, member(column, path))
            for name, column in zip(table.column_names, table.columns, strict=True)
            for leaf, path in leaves(name, column.type)
        ]
    return [(str(name), values) for name, values in table.items()]


def _to_column(name: str, values: Any) -> _Column:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if hasattr(values, "numpy"):  # a tensor
        values = values.numpy()
    if isinstance(values, str | bytes | Mapping) or not hasattr(values, "__len__"):
        raise InputError(f"Column {name!r} needs a list or an array, not {values!r:.60}.")
    if type(values) is np.ndarray and values.ndim == 2 and values.dtype.kind in "fiu":
        native = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
        ends = np.arange(len(values) + 1) * values.shape[1]
        return pa.LargeListArray.from_arrays(ends, native.ravel())  # This copies nothing.
    has_lists = any(isinstance(cell, _LISTS) for cell in itertools.islice(values, 8))
    return list(values) if has_lists else _to_arrow(name, values)


def _count_items(column: _Column) -> int:
    if isinstance(column, list):
        return sum(len(cell) for cell in column if isinstance(cell, _LISTS))
    return pc.sum(pc.list_value_length(column), min_count=0).as_py() if is_list(column.type) else 0


def _slice(name: str, column: _Column, start: int, count: int) -> pa.Array:
    piece = column[start : start + count]
    if isinstance(piece, list):
        piece = _to_arrow(name, piece)
    if isinstance(piece, pa.ChunkedArray):
        return piece.chunk(0) if piece.num_chunks == 1 else pa.concat_arrays(piece.chunks)
    return piece


def _to_arrow(name: str, values: Any) -> pa.Array | pa.ChunkedArray:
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
    if isinstance(value, _LISTS):
        return [_to_text(item) for item in value]
    if isinstance(value, bytes):
        return value
    return "" if pd.isna(value) else str(value)
