"""Reads one file's raw columns. The first bytes of the file show its format."""

import dataclasses
import gzip
import itertools
import re
from collections.abc import Collection, Iterator
from functools import partial
from typing import BinaryIO

import pyarrow as pa

from fwfm_keras.data.columns import Chunk, simplify
from fwfm_keras.data.delimited import delimited_chunks
from fwfm_keras.data.files import is_compressed, open_file
from fwfm_keras.data.json_lines import is_json, json_chunks
from fwfm_keras.data.libsvm import LibsvmLines
from fwfm_keras.data.options import ReadOptions
from fwfm_keras.data.partitions import Wanted, partition_values
from fwfm_keras.data.sparse import sparse_chunks
from fwfm_keras.data.tables import open_table, table_chunks
from fwfm_keras.data.text import Block, read_blocks
from fwfm_keras.data.vowpal import VowpalLines
from fwfm_keras.errors import InputError

_CONVERT, _UNPACK = "Save the table as CSV or Parquet.", "Unpack it first."
_UNREADABLE = {
    rb"PK\x03\x04.*(\[Content_Types\]|docProps/|xl/)|\xd0\xcf\x11\xe0": (
        f"an Excel workbook. {_CONVERT}"
    ),
    rb"PK\x03\x04.{26}mimetype": f"an OpenDocument file. {_CONVERT}",
    rb"PK\x03\x04": f"a zip archive. {_UNPACK}",
    rb".{257}ustar[\0 ][0 ][0\0]": f"a tar archive. {_UNPACK}",
    rb"7z\xbc\xaf": f"a 7z archive. {_UNPACK}",
    rb"Rar!\x1a": f"a RAR archive. {_UNPACK}",
    rb"\xff\x06\0\0sNaPpY|\x82SNAPPY": f"compressed with Snappy. {_UNPACK}",
    rb"Obj\x01.{1,256}avro\.": f"an Avro file. {_CONVERT}",
    rb"SEQ\x06": f"a Hadoop SequenceFile. {_CONVERT}",
    rb"FEA1\0": f"in version 1 of the Feather format. {_CONVERT}",
    rb"SQLite format 3\0": f"an SQLite database. {_CONVERT}",
    rb"\x89HDF": f"an HDF5 file. {_CONVERT}",
    rb"\x93NUMPY": f"a NumPy array. {_CONVERT}",
    rb"\x80[\x02\x03]c|\x80[\x04\x05]\x95": f"a Python pickle. {_CONVERT}",
    rb"(?i:\s*<(\?xml|!doctype|html))": f"XML or a web page. {_CONVERT}",
    rb"version \S+git-lfs": "a Git LFS pointer. Run `git lfs pull` to get the data.",
}


def file_chunks(
    path: str, names: Collection[str] | None, options: ReadOptions, for_scoring: bool = False
) -> Iterator[Chunk]:
    """Yields the named columns, or all of them if `names` is None. A chunk may have no rows."""
    partitions = partition_values(path)
    values = {simplify(name): pa.scalar(text, pa.string()) for name, text in partitions.items()}
    for chunk in _own_chunks(path, Wanted(names, partitions), options, for_scoring):
        if partitions:
            own = chunk.columns
            rows, known = len(next(iter(own.values()), ())), set(map(simplify, own))
            every = [*own, *(name for name in partitions if simplify(name) not in known)]
            columns = {
                name: own[name] if name in own else pa.repeat(values[simplify(name)], rows)
                for name in names or every
            }
            chunk = dataclasses.replace(chunk, columns=columns)
        yield chunk


def _own_chunks(
    path: str, wanted: Wanted, options: ReadOptions, for_scoring: bool
) -> Iterator[Chunk]:
    with open_file(path) as file:
        start = file.peek(512)[:512]
        for magic, description in _UNREADABLE.items():
            if re.match(magic, start, re.DOTALL):
                raise InputError(f"{path} is {description}")
        if table := open_table(file, path):
            yield from table_chunks(table, path, wanted)
        # A TFRecord file starts with a record's length, whose upper half is zero, or with ZLIB.
        elif start[4:8] == bytes(4) or start.startswith(b"x\x9c"):
            from fwfm_keras.data.tfrecord import tfrecord_chunks

            yield from tfrecord_chunks(path, wanted, _record_compression(file, path, start))
        elif start:
            yield from _text_chunks(file, path, wanted, options, for_scoring)


def _record_compression(file: BinaryIO, path: str, start: bytes) -> str:
    if isinstance(file, gzip.GzipFile):
        return "GZIP"
    if is_compressed(path):
        raise InputError(f"{path}: TFRecords can be compressed only with gzip or ZLIB. {_UNPACK}")
    return "" if start[4:8] == bytes(4) else "ZLIB"


def _text_chunks(
    file: BinaryIO, path: str, wanted: Wanted, options: ReadOptions, for_scoring: bool
) -> Iterator[Chunk]:
    blocks = read_blocks(file, path, options.encoding)
    if (first := next(blocks, None)) is None:  # It holds only a byte-order mark.
        raise InputError(f"{path} is empty.")
    blocks = itertools.chain([first], blocks)
    if is_json(first.text, path):
        return json_chunks(blocks, path, wanted)
    for parser in () if options.columns or options.delimiter else (VowpalLines, LibsvmLines):
        if parser.fits(first.text):
            read_again = partial(_all_blocks, path, options.encoding)
            return sparse_chunks(parser, blocks, read_again, path, wanted, options.label or "label")
    return delimited_chunks(blocks, path, wanted, options, for_scoring)


def _all_blocks(path: str, encoding: str) -> Iterator[Block]:
    with open_file(path) as file:
        yield from read_blocks(file, path, encoding)
