"""Reads files as typed Arrow batches."""

import collections
import dataclasses
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.compute as pc

from fwfm_keras.data.batches import to_batch
from fwfm_keras.data.columns import Chunk, Columns, holds
from fwfm_keras.data.files import Location, find_files
from fwfm_keras.data.formats import file_chunks
from fwfm_keras.data.numbers import find_decimal_mark
from fwfm_keras.data.options import ReadOptions

_BYTES_AHEAD, _BATCHES_AHEAD = 2**26, 16


def read(
    path: Location,
    columns: Columns,
    options: ReadOptions | None = None,
    *,
    for_scoring: bool = False,
) -> Iterator[pa.RecordBatch]:
    """Streams some columns of a file as Arrow batches, with the rows in the file's order.

    Args:
        path: a file, folder, glob or URI. Files are delimited text, JSON Lines, Parquet, Feather,
            ORC, TFRecord, or in the formats of libsvm, libFM, libffm and Vowpal Wabbit. They may
            be compressed, and folders such as `country=us` are columns.
        columns: "token", "number", a `ListColumn` or a `VectorColumn` for each name.
        options: how to read text, such as a configuration's `data` section.
        for_scoring: whether to keep a row that holds only delimiters even when the label is one
            of the columns. Otherwise it is skipped there, as a spreadsheet's empty row.

    Returns:
        An iterator of batches, whose columns have the same types as those of `to_batches`.

    Example:
        >>> fk.data.generate_clicks(100).to_csv("clicks.csv", index=False)
        >>> [batch] = fk.data.read("clicks.csv", {"site": "token", "price": "number"})
        >>> len(batch), batch.schema.names
        (100, ['site', 'price'])
    """
    options = options or ReadOptions()
    yield from read_ahead(
        batch
        for file in find_files(path)
        for batch, _ in read_file(file, columns, options, for_scoring)
    )


def read_ahead(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Reads the next batches in another thread while the caller works on the last ones."""
    thread = ThreadPoolExecutor(1)
    try:
        coming = collections.deque([thread.submit(next, batches, None)])
        while (batch := coming.popleft().result()) is not None:
            # The encoder takes many batches at once, and then works on them for a while.
            depth = min(_BYTES_AHEAD // (batch.nbytes + 1) + 1, _BATCHES_AHEAD)
            coming.extend(thread.submit(next, batches, None) for _ in range(depth - len(coming)))
            yield batch
    finally:
        thread.shutdown(cancel_futures=True)


def column_names(path: Location, options: ReadOptions | None = None) -> list[str]:
    """Returns the names of the columns in the first file that has any.

    Args:
        path: a file, folder, glob or URI.
        options: how to read text.

    Example:
        >>> fk.data.generate_clicks(10, num_fields=2).to_parquet("clicks.parquet")
        >>> fk.data.column_names("clicks.parquet")
        ['click', 'site', 'ad']
    """
    options = options or ReadOptions()
    chunks = (chunk for file in find_files(path) for chunk in file_chunks(file, None, options))
    return next((list(chunk.columns) for chunk in chunks), [])


def read_file(
    path: str, columns: Columns, options: ReadOptions, for_scoring: bool = False
) -> Iterator[tuple[pa.RecordBatch, Chunk]]:
    """Yields one file's batches, each with its chunk, which knows where the rows came from."""
    numbers = [name for name, kind in columns.items() if kind == "number"]
    shown: str | None = options.decimal
    for chunk in file_chunks(path, columns, options, for_scoring):
        shown = shown or find_decimal_mark(chunk.columns[name] for name in numbers)
        if chunk.delimiter and (shown == "," or (not shown and chunk.delimiter == ";")):
            chunk = _without_comma_zero(chunk)
        if len(batch := to_batch(chunk, columns, shown)):
            yield batch, chunk


def _without_comma_zero(chunk: Chunk) -> Chunk:
    """Reads a column of 7,0 and 12,0 as the ids 7 and 12, like one of 7.0 and 12.0."""
    columns = dict(chunk.columns)
    for name, cells in columns.items():
        if holds(cells, b",0") and pc.all(pc.match_substring_regex(cells, r"^(-?\d+,0)?$")).as_py():
            columns[name] = pc.replace_substring(cells, ",0", "")
    return dataclasses.replace(chunk, columns=columns)
