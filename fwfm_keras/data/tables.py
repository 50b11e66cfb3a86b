"""Reads Parquet, Feather and ORC files, which Arrow parses."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fwfm_keras.data.batches import BATCH_ROWS
from fwfm_keras.data.columns import Chunk, leaves, member, place_of_row
from fwfm_keras.data.files import open_file
from fwfm_keras.data.partitions import Wanted
from fwfm_keras.errors import InputError

_BATCH_VALUES = 2**21
_DAY = 86_400_000  # milliseconds

# A file's schema, and a function that streams batches which have at least the given columns.
Table = tuple[pa.Schema, Callable[[list[str]], Iterator[pa.RecordBatch]]]


def open_table(file: BinaryIO, path: str) -> Table | None:
    """Opens the file as a table, or returns None if it has some other format."""
    start = file.peek(8)  # type: ignore[attr-defined]
    if start.startswith(b"\xff\xff\xff\xff"):
        stream = pa.ipc.open_stream(file)
        return stream.schema, lambda _: iter(stream)
    # The byte that follows "ORC" is not text, unlike that of a header such as "ORCID".
    is_orc = start.startswith(b"ORC") and b"\0" in start[:256]
    openers = {b"PAR1\x15": _parquet, b"ARROW1\0": _feather} | ({b"ORC": _orc} if is_orc else {})
    for magic, opener in openers.items():
        if start.startswith(magic):
            if not file.seekable():
                raise InputError(f"{path} is a table inside a compressed file. Decompress it.")
            return opener(file)
    return None


def table_chunks(table: Table, path: str, wanted: Wanted) -> Iterator[Chunk]:
    """Yields the wanted columns. A file with no rows yields nothing."""
    schema, batches = table
    if not schema.names:  # Spark and Dask write an empty part in this way.
        return
    header, places = [], []
    for column in schema:
        for leaf, inside in leaves(column.name, column.type):
            header.append(leaf)
            places.append((column.name, inside))
    found = {name: places[at] for name, at in wanted.find(header, path).items()}
    done = 0
    for whole in batches(list(dict.fromkeys(key for key, _ in found.values()))):
        for start in range(0, len(whole), BATCH_ROWS):
            batch = whole.slice(start, BATCH_ROWS)
            columns = {name: member(batch[key], inside) for name, (key, inside) in found.items()}
            yield Chunk(columns, partial(place_of_row, path, done))
            done += len(batch)


def stored_index(path: str) -> list[str]:
    """Returns the columns in which pandas stored a DataFrame's index."""
    with open_file(path) as file:
        table = open_table(file, path)
    metadata = (table and table[0].pandas_metadata) or {}
    # A plain range is described by a dict, and has no column.
    return [name for name in metadata.get("index_columns", []) if isinstance(name, str)]


def _parquet(file: BinaryIO) -> Table:
    # With a buffer, a row group is read page by page and need not fit in memory.
    parquet = pq.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
    if not parquet.num_row_groups:  # pyarrow 18 fails on such a file.
        return pa.schema([]), lambda _: iter(())
    intervals = {column.path for column in parquet.schema if column.converted_type == "INTERVAL"}

    def batches(keys: list[str]) -> Iterator[pa.RecordBatch]:
        rows = _batch_rows(parquet.metadata.row_group(0), keys)
        for batch in parquet.iter_batches(rows, columns=keys, use_threads=False):
            for name in intervals.intersection(keys):
                at = batch.schema.get_field_index(name)
                batch = batch.set_column(at, name, _durations(batch[name]))
            yield batch

    return parquet.schema_arrow, batches


def _durations(intervals: pa.Array) -> pa.Array:
    """Arrow gives an INTERVAL as the bytes of its months, days and milliseconds."""
    parts = np.frombuffer(intervals.buffers()[1], "<u4", 3 * len(intervals), 12 * intervals.offset)
    milliseconds = parts.reshape(-1, 3) @ np.array([30 * _DAY, _DAY, 1])
    return pa.array(milliseconds, pa.duration("ms"), mask=np.asarray(intervals.is_null()))


def _batch_rows(group: pq.RowGroupMetaData, keys: list[str]) -> int:
    """Returns fewer rows where the lists are long, so that a batch cannot fill the memory."""
    columns, wanted = map(group.column, range(group.num_columns)), tuple(keys)
    values = [column.num_values for column in columns if column.path_in_schema.startswith(wanted)]
    length = max(values, default=0) // max(group.num_rows, 1)
    return min(BATCH_ROWS, 1 + _BATCH_VALUES // max(length, 1))


def _feather(file: BinaryIO) -> Table:
    feather = pa.ipc.open_file(file)
    return feather.schema, lambda _: map(feather.get_batch, range(feather.num_record_batches))


def _orc(file: BinaryIO) -> Table:
    from pyarrow.orc import ORCFile  # Some builds of pyarrow lack it.

    orc = ORCFile(file)
    return orc.schema, lambda keys: map(
        orc.read_stripe, range(orc.nstripes), itertools.repeat(keys)
    )
