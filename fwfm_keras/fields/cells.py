"""The counts behind a target statistic. A cell is a key, a fold and a label in one integer."""

from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from fwfm_keras.fields.folds import FOLDS, among, starts_of, sums


def cell_of(keys: Any, folds: Any, labels: Any) -> Any:
    return (keys * FOLDS + folds) * 2 + labels


class ByFold(NamedTuple):
    """The rows and the clicks in each fold of each key, and where each key's folds start."""

    keys: np.ndarray
    folds: np.ndarray
    rows: np.ndarray
    clicks: np.ndarray
    starts: np.ndarray


class Cells(NamedTuple):
    """Distinct cells in order, and the number of rows in each."""

    cells: np.ndarray = np.empty(0, np.int64)
    counts: np.ndarray = np.empty(0, np.int64)

    @classmethod
    def of_rows(cls, cells: np.ndarray, times: np.ndarray | None = None) -> Self:
        """Counts each row's cell once, or as many `times` as is given."""
        if times is None:
            return cls(*np.unique(cells, return_counts=True))
        return cls().plus(cls(cells, times))

    @classmethod
    def of_table(cls, table: pa.Table) -> Self:
        """Reads a table of each `key` and its `count`, in any order."""
        return cls().plus(cls(table["key"].cast(pa.int64()).to_numpy(), table["count"].to_numpy()))

    def to_table(self) -> pa.Table:
        return pa.table({"key": self.cells, "count": self.counts})

    def plus(self, *others: Self) -> Self:
        cells, counts = map(np.concatenate, zip(self, *others, strict=True))
        if (cells[1:] > cells[:-1]).all():
            return type(self)(cells, counts)
        order = np.argsort(cells, kind="stable")  # This merges sorted runs in linear time.
        starts = starts_of(cells := cells[order])
        return type(self)(cells[starts], sums(counts[order], starts))

    def without_folds_of(self, other: Self) -> Self:
        """Leaves out each fold of a key in which `other` has rows."""
        return self.where(~among(self.cells // 2, other.cells // 2))

    def commonest(self, max_keys: int) -> Self:
        """Keeps the keys that have the most rows. The labels have no part in the choice."""
        if len(self.cells) <= max_keys:
            return self
        starts = starts_of(self.cells // (2 * FOLDS))
        is_kept = np.zeros(len(starts), bool)
        is_kept[np.argsort(-sums(self.counts, starts), kind="stable")[:max_keys]] = True
        return self.where(np.repeat(is_kept, np.diff(starts, append=len(self.cells))))

    def by_fold(self) -> ByFold:
        firsts = starts_of(self.cells >> 1)
        keys, folds = np.divmod(self.cells[firsts] >> 1, FOLDS)
        rows, clicks = (sums(own, firsts) for own in (self.counts, self.counts * (self.cells & 1)))
        return ByFold(keys, folds, rows, clicks, starts_of(keys))

    def where(self, mask: np.ndarray) -> Self:
        return type(self)(self.cells[mask], self.counts[mask])
