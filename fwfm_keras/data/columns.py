"""The types of column, and how raw columns are found and converted."""

import difflib
import itertools
import re
import reprlib
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fwfm_keras.errors import InputError


@dataclass(frozen=True)
class ListColumn:
    """The type of a token column whose cells may be real lists, as in Parquet.

    Args:
        separator: the text that joins the items of a list into one string.

    Example:
        >>> [batch] = fk.data.to_batches({"tags": [["a", "b"]]}, {"tags": fk.data.ListColumn("|")})
        >>> batch.to_pydict()
        {'tags': ['a|b']}
    """

    separator: str
    version: int = field(default=2, compare=False, repr=False, kw_only=True)  # See `version1`.


@dataclass(frozen=True)
class VectorColumn:
    """The type of a column whose cells are dense vectors, as real lists or as text.

    A batch holds it as lists of float32, in which an empty list is the blank.

    Args:
        size: the length that each vector must have, if it is known.

    Example:
        >>> [batch] = fk.data.to_batches({"x": ["[1, 2]", None]}, {"x": fk.data.VectorColumn()})
        >>> batch.to_pydict()
        {'x': [[1.0, 2.0], []]}
    """

    size: int | None = None


ColumnType = Literal["token", "number"] | ListColumn | VectorColumn
Columns = Mapping[str, ColumnType]


@dataclass(frozen=True)
class Chunk:
    """Some rows of raw columns, and a way to say where a row came from.

    `delimiter` is set for delimited text, and `has_entries` for lists of `index:value`.
    """

    columns: Mapping[str, pa.Array]
    place: Callable[[int], str]
    delimiter: str | None = None
    has_entries: bool = False

    def convert(self, name: str, function: Callable[[pa.Array], pa.Array]) -> pa.Array:
        """Applies `function` to a column, and turns a bad cell into a message."""
        try:
            return function(self.columns[name])
        except BadCell as error:
            raise InputError(f"{self.place(error.row)}, column {name!r}: {error}") from None


def leaves(name: str, kind: pa.DataType) -> Iterator[tuple[str, list[int]]]:
    """Yields a column, or the members of a struct as `geo.lat`, with paths for `member`."""
    if not pa.types.is_struct(kind):
        yield name, []
        return
    for at, own in enumerate(kind):
        yield from ((leaf, [at, *path]) for leaf, path in leaves(f"{name}.{own.name}", own.type))


def member(column: pa.Array, path: list[int]) -> pa.Array:
    return pc.struct_field(column, path) if path else column


def place_of_row(path: str, start: int, row: int) -> str:
    """Names a row of a file that has no lines, in a chunk that begins at row `start`."""
    return f"{path}, row {start + row + 1}"


class BadCell(Exception):
    """A value that cannot be converted, in row `row` of its array."""

    def __init__(self, row: int, message: str) -> None:
        super().__init__(message)
        self.row = row


def refuse(bad: pa.Array | np.ndarray, values: pa.Array, message: str) -> None:
    """Raises `BadCell` for the first true row of `bad`. `{}` in the message shows its value."""
    row = pc.index(pa.array(bad), True).as_py()
    if row >= 0:
        raise BadCell(row, message.replace("{}", reprlib.repr(values[row].as_py()), 1))


def slices(sizes: np.ndarray, limit: int) -> list[slice]:
    """Divides rows into one or more runs, whose sizes each add up to about `limit` at most."""
    if sizes.sum() <= limit:
        return [slice(0, len(sizes))]
    starts = np.flatnonzero(np.diff(np.cumsum(sizes) // limit, prepend=-1)).tolist()
    return [slice(*ends) for ends in itertools.pairwise([*starts, len(sizes)])]


def text_of(strings: pa.Array) -> bytes:
    """Returns the bytes of all the cells, concatenated."""
    _, offsets, data = strings.buffers()
    if not len(strings) or data is None:
        return b""
    ends = np.frombuffer(offsets, np.int32, len(strings) + 1, 4 * strings.offset)
    return data[ends[0] : ends[-1]].to_pybytes()


def holds(strings: pa.Array, text: bytes) -> bool:
    """Returns False only if no cell holds `text`. It is far faster than searching each cell."""
    return text in text_of(strings)


def simplify(name: str) -> str:
    """Normalises a column's name, so that letter case, spaces and underscores do not matter."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def absent_names(names: Iterable[str], keys: Iterable[str]) -> list[str]:
    """Returns the names that are not among the keys, even in a similar spelling."""
    known = set(map(simplify, keys))
    return [name for name in names if simplify(name) not in known]


def find_columns(
    header: Sequence[str], names: Collection[str] | None, source: str
) -> dict[str, int]:
    """Finds each name's position in the header, by its exact spelling or else by a similar one.

    If `names` is None, it finds every column that has a name.
    """
    names = dict.fromkeys(filter(None, header) if names is None else names)
    exact: dict[str, list[int]] = {}
    similar: dict[str, list[int]] = {}
    for position, name in enumerate(header):
        if name in names:
            exact.setdefault(name, []).append(position)
        else:
            similar.setdefault(simplify(name), []).append(position)
    found = {name: exact.get(name) or similar.pop(simplify(name), []) for name in names}
    if missing := [name for name, positions in found.items() if not positions]:
        others = [name for name in header if name not in names]
        close = difflib.get_close_matches(missing[0], others, 1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise InputError(
            f"{source} has no column {list_names(missing)}.{hint} It has {list_names(header)}."
        )
    if twice := [name for name, positions in found.items() if len(positions) > 1]:
        raise InputError(f"{source} has more than one column named {list_names(twice)}.")
    return {name: positions[0] for name, positions in found.items()}


def list_names(names: Sequence[str], most: int = 12) -> str:
    shown = ", ".join(repr(name[:60]) for name in names[:most]) or "none"
    return shown + (f" and {len(names) - most} more" if len(names) > most else "")
