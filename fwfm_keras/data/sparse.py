"""What libsvm, libFM, libffm and Vowpal Wabbit share: lines that list `name:value` entries.

Such a file has no header. Its columns are lists of entries, and the values of single entries. In
a list, entries have spaces between them, and a value of 1 is left out.
"""

import abc
from collections.abc import Callable, Iterable, Iterator
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fwfm_keras.data.columns import Chunk
from fwfm_keras.data.partitions import Wanted
from fwfm_keras.data.text import Block
from fwfm_keras.errors import InputError

NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
# Up to this many entries that hold amounts become a column each, so that each can be bucketized.
MOST_AMOUNTS = 256
# The columns that are not features, each with the key of `data` that should name it.
ROLES = {"qid": "group", "importance": "weight"}


class Lines(abc.ABC):
    """A block's lines, with all their entries as flat arrays.

    Attributes:
        numbers: the number of each line in its file.
        labels: the label of each line, or null.
        rows: the position of the line that each entry is on.
        values: each entry's value.
        entries: each entry as a list shows it.
    """

    path: str
    numbers: np.ndarray
    labels: pa.Array
    rows: np.ndarray
    values: np.ndarray
    entries: pa.Array

    @staticmethod
    @abc.abstractmethod
    def fits(text: bytes) -> bool:
        """Checks whether a file that starts with this text has the format."""

    @classmethod
    @abc.abstractmethod
    def parse(cls, blocks: Iterable[Block], path: str) -> Iterator[Self]:
        """Parses each block of a file."""

    @classmethod
    @abc.abstractmethod
    def natural_columns(cls, blocks: Iterable[Self]) -> list[str]:
        """Returns the columns that suit a file, apart from the label."""

    @abc.abstractmethod
    def column(self, name: str) -> pa.Array:
        """Returns any column but the label."""

    def place(self, row: int) -> str:
        return f"{self.path}, line {self.numbers[row]}"

    def refuse(self, bad: np.ndarray, words: pa.Array, rows: np.ndarray, problem: str) -> None:
        """Raises an error for the first bad word. `rows` gives the line of each word."""
        for at in np.flatnonzero(bad)[:1]:
            raise InputError(f"{self.place(rows[at])}: {words[at].as_py()!r:.60} {problem}.")

    def check_values(self, words: pa.Array) -> None:
        is_small = np.abs(self.values) <= np.finfo(np.float32).max
        self.refuse(~is_small, words, self.rows, "is too large")

    def lists(self, chosen: np.ndarray) -> pa.Array:
        """Returns the chosen entries of each line, as one text."""
        offsets = np.searchsorted(self.rows[chosen], np.arange(len(self.numbers) + 1))
        lists = pa.ListArray.from_arrays(offsets.astype(np.int32), self.entries.filter(chosen))
        return pc.binary_join(lists, " ")

    def sums(self, chosen: np.ndarray) -> pa.Array:
        """Returns the sum of the chosen entries' values on each line."""
        sums = np.bincount(self.rows[chosen], self.values[chosen], len(self.numbers))
        return pa.array(sums, pa.float64())


def sparse_chunks(
    parser: type[Lines],
    blocks: Iterator[Block],
    read_again: Callable[[], Iterator[Block]],
    path: str,
    wanted: Wanted,
    label: str,
) -> Iterator[Chunk]:
    """Yields the wanted columns, or else the label and the columns that suit the whole file."""
    names = wanted.in_file([label])
    if names is None:
        names = [label, *parser.natural_columns(parser.parse(read_again(), path))]
    for lines in parser.parse(blocks, path):
        columns = {n: lines.labels if n == label else lines.column(n) for n in names or [label]}
        yield Chunk(columns, lines.place, has_entries=True)


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    """Returns which of the texts match the pattern as a whole."""
    return np.asarray(pc.match_substring_regex(texts, f"^(?:{pattern})$"))


def to_floats(numbers: pa.Array) -> np.ndarray:
    """Converts texts that match `NUMBER`. A null counts as 1."""
    return pc.ascii_ltrim(numbers, "+").cast(pa.float64()).fill_null(1).to_numpy()


def split_first(lists: pa.ListArray) -> tuple[pa.Array, pa.Array, np.ndarray]:
    """Returns each list's first item, all the later items, and the list of each later item."""
    later = pc.list_slice(lists, 1)
    return pc.list_element(lists, 0), later.flatten(), pc.list_parent_indices(later).to_numpy()
