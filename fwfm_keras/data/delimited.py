"""Reads CSV and other delimited text, one block at a time."""

import itertools
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fwfm_keras.data.columns import Chunk, list_names, simplify
from fwfm_keras.data.dialect import Dialect
from fwfm_keras.data.header import Header, find_header
from fwfm_keras.data.limits import MAX_LINE_LENGTH
from fwfm_keras.data.options import ReadOptions
from fwfm_keras.data.partitions import Wanted
from fwfm_keras.data.text import Block
from fwfm_keras.errors import InputError


def delimited_chunks(
    blocks: Iterator[Block], path: str, wanted: Wanted, options: ReadOptions, for_scoring: bool
) -> Iterator[Chunk]:
    """Yields the wanted columns as text."""
    first = next(blocks)
    header = find_header(first.text, path, wanted.in_file([]) or (), options)
    dialect, found = header.dialect, wanted.find(header.names, path)
    # Where labels are read, a row of bare delimiters is a spreadsheet's empty row. Anywhere else
    # it is a row whose values are all missing, and it needs its score.
    has_label = simplify(options.label or "") in map(simplify, found)
    skips_empty = has_label and not for_scoring
    blocks = (Block(dialect.shorten(text), line) for text, line in itertools.chain([first], blocks))
    blocks = itertools.chain([next(blocks).after(header.end)], blocks)
    for block in _whole_records(blocks, dialect, path):
        arrays = _parse(block, header, path, skips_empty)
        # Files that were joined end to end repeat their header. One cell alone may be a value.
        skipped = _rows_equal(arrays, header.names) & (len(arrays) > 1 or has_label)
        if skips_empty:
            skipped |= _rows_equal(arrays, [""] * len(arrays))
        kept = np.flatnonzero(~skipped)
        columns = {
            n: arrays[at].take(kept) if skipped.any() else arrays[at] for n, at in found.items()
        }
        yield Chunk(columns, partial(_place, block, header, path, kept), dialect.delimiter)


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


def _parse(block: Block, header: Header, path: str, skips_empty: bool) -> list[pa.Array]:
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
                delimiter=dialect.mark,
                quote_char='"' if dialect.quoting else False,
                newlines_in_values=True,
                ignore_empty_lines=len(keys) > 1,  # with one column, an empty line is a blank
                invalid_row_handler=lambda row: (
                    "skip" if _is_blank(row.text.encode(), dialect, skips_empty) else "error"
                ),
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(keys, pa.string())
            ),
        )
    except pa.ArrowInvalid:
        for line, cells in _rows(block, header, skips_empty):
            if (width := len(cells)) != len(keys):
                hint = f" A cell that holds {dialect.delimiter!r} needs quotes around it."
                raise InputError(
                    f"{path}, line {line}: expected {len(keys)} cells, found {width}: "
                    f"{list_names(cells, 3)}." + (hint if width > len(keys) else "")
                ) from None
        raise
    arrays = [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]
    return list(map(dialect.restore, arrays))


def _rows_equal(arrays: list[pa.Array], cells: Sequence[str]) -> np.ndarray:
    equal = np.ones(len(arrays[0]), bool)
    for array, cell in zip(arrays, cells, strict=True):
        equal &= np.asarray(pc.equal(pc.ascii_trim_whitespace(array), cell))
        if not equal.any():
            break
    return equal


def _is_blank(record: bytes, dialect: Dialect, skips_empty: bool) -> bool:
    """Checks whether a line with the wrong number of cells may be skipped."""
    mark = dialect.mark.encode()
    return not record.strip(b" \t\n" + mark) and (skips_empty or mark not in record)


def _rows(
    block: Block, header: Header, skips_empty: bool = True
) -> Iterator[tuple[int, list[str]]]:
    """Yields each row's line number and cells. It is slow, and only errors need it."""
    line = block.line
    for match in header.dialect.records(block.text):
        cells = header.dialect.cells(match[0])
        if len(cells) == len(header.names) or not _is_blank(match[0], header.dialect, skips_empty):
            yield line, cells
        line += match[0].count(b"\n")


def _place(block: Block, header: Header, path: str, kept: np.ndarray, row: int) -> str:
    line, _ = next(itertools.islice(_rows(block, header), kept[row], None))
    return f"{path}, line {line}"
