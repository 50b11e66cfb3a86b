"""Finds the delimiter and the header of delimited text, which may have a title above it."""

import io
import itertools
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fwfm_keras.data.columns import simplify
from fwfm_keras.data.dialect import SPACES, Dialect
from fwfm_keras.data.limits import MAX_COLUMNS
from fwfm_keras.data.options import ReadOptions
from fwfm_keras.errors import InputError

_DELIMITERS = (",", "\t", ";", "|", "\x01", "::", SPACES)
_LINES_SEARCHED, _BYTES_SEARCHED = 100, 100_000
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")


class NoHeader(InputError):
    """The first row is data, and nothing names its `width` columns."""

    def __init__(self, message: str, width: int = 0) -> None:
        super().__init__(message)
        self.width = width


@dataclass(frozen=True)
class Header:
    """The columns' names, and where the data starts in the text that the dialect shortens."""

    dialect: Dialect
    names: Sequence[str]
    end: int


class _Row(NamedTuple):
    cells: list[str]
    start: int
    end: int

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


def find_header(text: bytes, path: str, wanted: Collection[str], options: ReadOptions) -> Header:
    """Finds the line and the delimiter that give the largest number of known column names."""
    marks = [options.delimiter] if options.delimiter else _candidates(text)
    dialects = [Dialect(mark, options.quoting) for mark in marks]
    samples = {dialect: _sample(text, dialect) for dialect in dialects}
    samples = {dialect: rows for dialect, rows in samples.items() if rows}
    if not samples:
        raise InputError(f"{path} is empty, or starts with {_LINES_SEARCHED} blank lines.")
    fits = {dialect: _fit(dialect, rows, options) for dialect, rows in samples.items()}
    if _usual_width(samples[max(fits, key=fits.__getitem__)]) > MAX_COLUMNS:
        raise InputError(f"{path} has more columns than the limit of {MAX_COLUMNS:,}.")
    known = {simplify(name) for name in (*wanted, *(options.columns or ()), options.label or "")}
    known = {name for name in known if name and not _NUMBER.fullmatch(name)}

    def hits(row: _Row) -> int:
        return len(known.intersection(map(simplify, row.cells)))

    def merit(dialect: Dialect, row: _Row) -> tuple[object, ...]:
        # The cells of a file's only column may hold spaces or bars, while its name holds none.
        return hits(row), len(row.cells) == widths[dialect], fits[dialect]

    widths = {dialect: _usual_width(rows) for dialect, rows in samples.items()}
    candidates = [(dialect, row) for dialect, rows in samples.items() for row in rows]
    dialect, row = max(candidates, key=lambda pair: merit(*pair))
    # Where the columns have names already, a word or two in common does not make a header.
    needed = len(options.columns) / 2 if options.columns else 1
    has_wanted = wanted and set(map(simplify, wanted)) <= known.intersection(
        map(simplify, row.cells)
    )
    if hits(row) < needed and not has_wanted:
        dialect = max(fits, key=fits.__getitem__)
        return _without_known_names(dialect, samples[dialect], path, options)
    # A title may hold the only name that we know, so the wider of two such lines wins.
    rows = samples[dialect]
    row = max(rows, key=lambda other: (hits(other), other.filled > 1, -other.start))
    above = [other for other in rows if other.start < row.start and not _is_title(other, rows)]
    if any(other.filled > 2 for other in above):
        line = dialect.shorten(text).count(b"\n", 0, row.start) + 1
        raise InputError(
            f"{path}: the header is on line {line}, but the lines above it look like data. "
            "Move it to the top, or remove them."
        )
    return Header(dialect, row.cells, row.end)


def _candidates(text: bytes) -> list[str]:
    """Returns the delimiters in the first lines, and an absent one, which gives one column."""
    start = _first_lines(text)
    absent = [mark for mark in _DELIMITERS if mark.replace(SPACES, " ").encode() not in start]
    return [mark for mark in _DELIMITERS if mark not in absent[1:]]


def _first_lines(text: bytes) -> bytes:
    return b"".join(itertools.islice(io.BytesIO(text), _LINES_SEARCHED))


def _without_known_names(
    dialect: Dialect, rows: list[_Row], path: str, options: ReadOptions
) -> Header:
    width = _usual_width(rows)
    if options.columns:
        # A file that is to be scored may lack the labels, and the trials too.
        labels = {options.label, *getattr(options, "labels", ())}
        names = options.columns
        for absent in (labels, {*labels, getattr(options, "trials", None)}):
            rest = tuple(name for name in options.columns if name not in absent)
            names = rest if width == len(rest) else names
        if width != len(names):
            raise InputError(
                f"{path} has {width} columns, but `data.columns` names {len(options.columns)}."
            )
        if width == 1:
            return Header(dialect, names, 0)
        # Only a lone cell is skipped as a title here, since any other line may be data.
        return Header(dialect, names, next(r for r in rows if len(r.cells) > 1).start)
    first = next((row for row in rows if not _is_title(row, rows)), rows[0])
    if _is_data(first, rows):
        raise NoHeader(
            f"{path} seems to have no header. Name its {width} columns in `data.columns`, "
            "or let `fwfm init` do so.",
            width,
        )
    return Header(dialect, first.cells, first.end)


def _sample(text: bytes, dialect: Dialect) -> list[_Row]:
    rows: list[_Row] = []
    if dialect.mark != dialect.delimiter:  # It would be slow to shorten the whole block.
        text = dialect.shorten(_first_lines(text))
    for record in itertools.islice(dialect.records(text), _LINES_SEARCHED):
        if len(rows) > 2 and record.start() > _BYTES_SEARCHED:
            break
        if record[0].strip(b" \n"):
            rows.append(_Row(dialect.cells(record[0]), record.start(), record.end()))
    return rows


def _usual_width(rows: list[_Row]) -> int:
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _fit(dialect: Dialect, rows: list[_Row], options: ReadOptions) -> tuple[int, ...]:
    """Scores a delimiter. A good one cuts many lines into the same, large number of cells."""
    width = _usual_width(rows)
    alike = sum(len(row.cells) == width for row in rows)
    if dialect.delimiter != SPACES:
        return width > 1, True, alike, width
    # Spaces are common inside cells, so they must fit well, and any other delimiter is better.
    is_named = not options.columns or 0 <= len(options.columns) - width <= 1
    return width > 1 and is_named and alike >= 0.9 * len(rows) - 1, False, alike, width


def _is_title(row: _Row, rows: list[_Row]) -> bool:
    return len(row.cells) != _usual_width(rows) or row.filled <= len(row.cells) / 2


def _is_data(first: _Row, rows: list[_Row]) -> bool:
    """Tells data from a header, whose names are rarely numbers and do not recur below."""
    cells = first.cells
    if cells == [str(n) for n in range(len(cells))]:  # the names that pandas makes up
        return False
    below = [row.cells for row in rows if row.start > first.start and row.cells != cells]
    repeats = any(a and a == b for row in below for a, b in zip(cells, row, strict=False))
    return repeats or sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) > len(cells) / 2
