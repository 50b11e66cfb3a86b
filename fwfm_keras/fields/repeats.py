"""Tells rows that are given again from new rows that only have the same inputs.

No single row shows which it is. But rows that are given again have the same labels as before,
while a new day's labels are drawn afresh. So an encoder keeps the latest labels of some inputs.
"""

from typing import NamedTuple, Self

import numpy as np

from fwfm_keras.fields.cells import Cells
from fwfm_keras.fields.folds import CountedRows, among
from fwfm_keras.fields.packing import packed, unpacked

_SIZE = 2**15
# An overlapping window has a few new rows whose inputs are known, so not all the labels agree.
_LEAST_AGREEING = 0.8


class LabelSample(NamedTuple):
    """The number of rows of each label, for the inputs that have the lowest hashes.

    A cell here is twice the hash of a row's inputs, plus its label.
    """

    cells: Cells = Cells()

    @classmethod
    def of(cls, rows: CountedRows) -> Self:
        return cls(Cells(unpacked(rows.sample_cells), unpacked(rows.sample_counts)))

    def stored_in(self, rows: CountedRows) -> CountedRows:
        cells, counts = map(packed, self.cells)
        return rows.model_copy(update={"sample_cells": cells, "sample_counts": counts})

    def plus(self, rows: np.ndarray, labels: np.ndarray, times: np.ndarray | None) -> Self:
        """Adds the rows that have these hashes. Each counts once, or as many `times`."""
        cells, known = 2 * rows + labels, self.cells.cells
        low = cells <= (known[-1] if len(known) == _SIZE else np.inf)
        return self._with(Cells.of_rows(cells[low], None if times is None else times[low]))

    def after(self, earlier: Self) -> Self:
        """Adds the earlier labels of the inputs that this sample lacks."""
        return self._with(earlier.cells.where(~earlier._shared_with(self)))

    def repeats(self, earlier: Self) -> bool:
        """Whether the inputs in both samples have the same labels. Without any, it says no."""
        new = self.cells.where(self._shared_with(earlier))
        old = earlier.cells.where(earlier._shared_with(self))
        either = new.plus(Cells(old.cells, -old.counts))
        # The commoner class often agrees by chance, so each class must agree on its own.
        agreeing = [either.counts[either.cells % 2 == label] == 0 for label in (0, 1)]
        is_alike = all(own.sum() >= _LEAST_AGREEING * len(own) for own in agreeing)
        return is_alike and len(either.cells) > 0

    def _shared_with(self, other: Self) -> np.ndarray:
        return among(self.cells.cells // 2, other.cells.cells // 2)

    def _with(self, more: Cells) -> Self:
        cells, counts = self.cells.plus(more)
        return type(self)(Cells(cells[:_SIZE], counts[:_SIZE]))
