"""Reads CSV and other delimited text, one block at a time."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fwfm_keras.data.columns import Chunk, find_columns
from fwfm_keras.data.dialect import Dialect
from fwfm_keras.data.header import Header, find_header
from fwfm_keras.data.limits import MAX_LINE_LENGTH
from fwfm_keras.data.options import ReadOptions
from fwfm_keras.data.text import Block
from fwfm_keras.errors import InputError


def delimited_chunks(
    blocks: Iterator[Block], path: str, names: Collection[str] | None, options: ReadOptions
) -> Iterator[Chunk]:
    """Yields the named columns as text. With no `names`, it yields them all."""
    first = next(blocks)
    header = find_header(first.text, path, names or (), options)
    found = find_columns(header.names, names, path)
    # A row of bare delimiters is a spreadsheet's empty row, unless the file holds nothing but
    # fields to score. There it is a row whose values are all missing, and it needs its score.
    only_fields = len(found) == sum(map(bool, header.names)) and options.label not in found
    blocks = itertools.chain([first.after(header.end)], blocks)
    for block in _whole_records(blocks, header.dialect, path):
        arrays = _parse(block, header, path)
        skipped = _rows_equal(arrays, header.names)  # as in files joined end to end
        if not only_fields:
            skipped |= _rows_equal(arrays, [""] * len(arrays))
        kept = np.flatnonzero(~skipped)
        columns = {
            n: arrays[at].take(kept) if skipped.any() else arrays[at] for n, at in found.items()
        }
        yield Chunk(columns, partial(_place, block, header, path, kept), header.dialect.delimiter)


def _whole_records(blocks: Iterator[Block], dialect: Dialect, path: str) -> Iterator[Block]:
    """Moves a record that a block cuts in two, inside a quoted cell, to the next block."""
    rest = Block(b"", 0)
    for block in blocks:
        if rest.text:
            block = Block(rest.text + block.text, rest.line)
        length = dialect.whole_length(block.text)
        rest = block.after(length) if length < len(block.text) else Block(b"", 0)
        yield Block(block.text[:length], block.line)
        if len(rest.text) > MAX_LINE_LENGTH:
            break
    if rest.text:
        raise InputError(
            f"{path}, line {rest.line}: a cell starts with a quote that is not closed. "
            "If quotes are plain text in this file, set `data.quoting: false`."
        )


def _parse(block: Block, header: Header, path: str) -> list[pa.Array]:
    dialect, keys = header.dialect, [str(n) for n in range(len(header.names))]
    if not block.text:
        return [pa.array([], pa.string())] * len(keys)
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(dialect.unpad(block.text)),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(block.text) + 1, column_names=keys
            ),
            pyarrow.csv.ParseOptions(
                delimiter=dialect.delimiter,
                quote_char='"' if dialect.quoting else False,
                newlines_in_values=True,
                ignore_empty_lines=len(keys) > 1,  # with one column, an empty line is a blank
                invalid_row_handler=lambda row: (
                    "error" if _has_text(row.text.encode(), dialect) else "skip"
                ),
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(keys, pa.string())
            ),
        )
    except pa.ArrowInvalid:
        for line, width in _rows(block, header):
            if width != len(keys):
                hint = f" A cell that holds {dialect.delimiter!r} needs quotes around it."
                raise InputError(
                    f"{path}, line {line}: expected {len(keys)} cells, found {width}."
                    + (hint if width > len(keys) else "")
                ) from None
        raise
    return [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]


def _rows_equal(arrays: list[pa.Array], cells: Sequence[str]) -> np.ndarray:
    equal = np.ones(len(arrays[0]), bool)
    for array, cell in zip(arrays, cells, strict=True):
        equal &= np.asarray(pc.equal(pc.ascii_trim_whitespace(array), cell))
        if not equal.any():
            break
    return equal


def _has_text(record: bytes, dialect: Dialect) -> bool:
    return bool(record.strip(b" \t\n" + dialect.delimiter.encode()))


def _rows(block: Block, header: Header) -> Iterator[tuple[int, int]]:
    """Yields each row's line number and number of cells. It is slow, and only errors need it."""
    line = block.line
    for match in header.dialect.records(block.text):
        width = len(header.dialect.cells(match[0]))
        if width == len(header.names) or _has_text(match[0], header.dialect):
            yield line, width
        line += match[0].count(b"\n")


def _place(block: Block, header: Header, path: str, kept: np.ndarray, row: int) -> str:
    line, _ = next(itertools.islice(_rows(block, header), kept[row], None))
    return f"{path}, line {line}"
