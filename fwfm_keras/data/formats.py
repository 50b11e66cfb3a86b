"""Reads one file's raw columns. The first bytes of the file show its format."""

import gzip
import itertools
from collections.abc import Collection, Iterator
from functools import partial
from typing import BinaryIO

import pyarrow.parquet as pq

from fwfm_keras.data.batches import BATCH_ROWS
from fwfm_keras.data.columns import Chunk, find_columns, place_of_row
from fwfm_keras.data.delimited import delimited_chunks
from fwfm_keras.data.files import open_file
from fwfm_keras.data.options import ReadOptions
from fwfm_keras.data.sparse import is_sparse, sparse_chunks
from fwfm_keras.data.text import read_blocks
from fwfm_keras.errors import InputError

_UNREADABLE = {
    b"PK\x03\x04": "a zip archive or an Excel workbook",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"\x28\xb5\x2f\xfd": "packed with Zstandard",
    b'{"': "JSON",
    b"[{": "JSON",
}


def file_chunks(path: str, names: Collection[str] | None, options: ReadOptions) -> Iterator[Chunk]:
    """Yields the named columns, or all of them if `names` is None. A chunk may have no rows."""
    with open_file(path) as file:
        start = file.peek(8)[:8]
        for magic, kind in _UNREADABLE.items():
            if start.startswith(magic):
                raise InputError(f"{path} is {kind}. Save the table as CSV or Parquet.")
        if start.startswith(b"PAR1\x15"):
            yield from _parquet_chunks(file, path, names)
        elif start[4:] == bytes(4):  # the upper half of the first record's length
            from fwfm_keras.data.tfrecord import tfrecord_chunks

            yield from tfrecord_chunks(path, names, isinstance(file, gzip.GzipFile))
        elif start:
            yield from _text_chunks(file, path, names, options)


def _parquet_chunks(file: BinaryIO, path: str, names: Collection[str] | None) -> Iterator[Chunk]:
    # With a buffer, a row group is read page by page and need not fit in memory.
    parquet = pq.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
    header = parquet.schema_arrow.names
    keys = {name: header[at] for name, at in find_columns(header, names, path).items()}
    done = 0
    for batch in parquet.iter_batches(BATCH_ROWS, columns=list(keys.values()), use_threads=False):
        yield Chunk(
            {name: batch[key] for name, key in keys.items()}, partial(place_of_row, path, done)
        )
        done += len(batch)


def _text_chunks(
    file: BinaryIO, path: str, names: Collection[str] | None, options: ReadOptions
) -> Iterator[Chunk]:
    blocks = read_blocks(file, path, options.encoding)
    for first in blocks:  # This runs once, unless the file holds only a byte-order mark.
        blocks = itertools.chain([first], blocks)
        if not (options.columns or options.delimiter) and is_sparse(first.text):
            return sparse_chunks(blocks, path, names, options.label or "label")
        return delimited_chunks(blocks, path, names, options)
    raise InputError(f"{path} is empty.")
