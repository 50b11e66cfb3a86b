"""Cross-fitting: the fold that a row belongs to, the folds that it may see, and who is counted.

A row's fold follows from the hash of its inputs, and never from its label or its position. So a
row is protected from its own label in any order, batch or file, and so are its copies.
"""

from typing import Any, Self

import numpy as np
import pydantic

from fwfm_keras.fields.packing import Integers, SortedIntegers, packed, unpacked

FOLDS = 10
MAX_ROWS = 2**23


def fold_of(row_hashes: Any) -> Any:
    return row_hashes % FOLDS


def visible(counts: np.ndarray, starts: np.ndarray, ordered: bool = False) -> np.ndarray:
    """Returns, for each fold of each key, the sum of `counts` over the folds that its rows see.

    Args:
        counts: a number for each fold of each key, sorted by key and then by fold.
        starts: the position of each key's first fold.
        ordered: whether a row sees only the folds before its own, and not all the others. If two
            rows see each other, then a model that trains on one can work out the other's label. So
            the order limits the harm if some of the counted rows are used for validation.
    """
    lengths = np.diff(starts, append=len(counts))
    if not ordered:
        return np.repeat(sums(counts, starts), lengths) - counts
    before = counts.cumsum() - counts
    return before - np.repeat(before[starts], lengths)


class CountedRows(pydantic.BaseModel, frozen=True):
    """The hashes of the rows whose labels are in an encoder's statistics.

    Only the lowest `MAX_ROWS` are kept. Any row with a higher hash may then have been counted, and
    is treated as if it was. The sample is a `LabelSample`. Only `adapt` can take one.
    """

    packed_hashes: SortedIntegers = b""
    sample_cells: SortedIntegers = b""
    sample_counts: Integers = b""

    @property
    def hashes(self) -> np.ndarray:
        return unpacked(self.packed_hashes)

    @property
    def is_full(self) -> bool:
        return len(self.hashes) >= MAX_ROWS

    def plus(self, *more: np.ndarray) -> Self:
        hashes = np.sort(np.concatenate([self.hashes, *more]))
        return type(self)(packed_hashes=packed(hashes[starts_of(hashes)][:MAX_ROWS]))

    def has(self, hashes: np.ndarray) -> np.ndarray:
        """Says which rows are known to have been counted."""
        return among(hashes, self.hashes)


def starts_of(ordered: np.ndarray) -> np.ndarray:
    """Returns the position at which each run of equal numbers starts."""
    return np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)])


def sums(counts: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Adds up each run of counts. On short runs, it is much faster than `np.add.reduceat`."""
    totals = counts.cumsum()
    return np.diff(np.append(totals[starts[1:] - 1], totals[-1:]), prepend=0)


def among(numbers: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    if not len(ordered):
        return np.zeros(len(numbers), bool)
    return ordered.take(np.searchsorted(ordered, numbers), mode="clip") == numbers
