"""Describes a log's rows by a few hashes, plans its `Holdout` from those, and applies it."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fwfm_keras.data import planning
from fwfm_keras.data.fingerprints import ColumnHashes, scramble
from fwfm_keras.data.holdout import EARLIEST, Copies, Holdout, contents, fold_numbers, places
from fwfm_keras.data.seen import row_hashes
from fwfm_keras.data.spool import Spool
from fwfm_keras.data.totals import Totals, drawn
from fwfm_keras.data.units import Units
from fwfm_keras.errors import InputError

# "all" is the training rows together with the validation rows.
Split = Literal["train", "validation", "test", "all"]


class Marked(NamedTuple):
    """What the split needs to know of a batch's rows, and their position in their file."""

    marks: pa.RecordBatch
    start: int
    key: str

    def chosen(self, split: Split, holdout: Holdout) -> np.ndarray:
        """Says which rows belong to a split, in a log that is not aggregated."""
        chosen = ~holdout.copies.mask(self.marks)
        if split != "all":
            chosen &= holdout.mask(*self) == (split == "validation")
        return chosen


class Splitter:
    """Divides the rows of a log between training and validation, or between folds.

    It divides the trials of an aggregated log, so one of its rows may give some to each side.

    Args:
        data: the `data` section of a configuration.
        inputs: the columns that the fields read.
    """

    def __init__(self, data: Any, inputs: Iterable[str]) -> None:
        self._data, self._inputs = data, list(inputs)
        self._identity = {*self._inputs} - {data.time}
        weight = None if data.counts_rows else data.weight
        self._circumstances = list(filter(None, (weight, data.group)))

    def mark(self, batch: pa.RecordBatch, times: np.ndarray, start: int, key: str) -> Marked:
        """Describes a batch whose first row is at `start` in the file that is named `key`."""
        data = self._data
        hashes = ColumnHashes(batch, {*self._inputs, *self._circumstances, data.label})
        unit = content = hashes.of(self._identity)
        if self._circumstances:
            content = scramble(unit) ^ hashes.of(self._circumstances)
        if data.group:
            unit = np.where(pc.equal(batch[data.group], ""), unit, hashes.of([data.group]))
        marks = {
            "unit": unit,
            "content": content,
            "place": places(start + np.arange(len(batch)), key),
            "time": times,
            "label": batch[data.label],
            "row": row_hashes(hashes, self._inputs, data.label),
        }
        if data.counts_rows:
            marks["trials"] = batch[data.weighted_by].to_numpy().astype(np.float64)
        if later := [batch[name].to_numpy() for name in data.labels if name != data.label]:
            marks["progress"] = np.nansum(later, axis=0)
        return Marked(pa.record_batch(marks), start, key)

    def plan(self, marks: Spool, fewest: int = 0) -> Holdout:
        """Returns the rule that holds out `data.validation_share` of the rows, or `fewest`."""
        data = self._data
        trials = sum(each["trials"].to_numpy().sum() for each in marks) if data.counts_rows else 0
        units = Units(marks, trials)
        if data.time and units.rows and (units.sample["time"] == EARLIEST).mean() > 0.5:
            raise InputError(
                f"{data.source}: most rows have no time in the column {data.time!r}, so "
                "the latest rows cannot be found. Change or remove `data.time`."
            )
        # A field's values must be learned, so lasting ones cannot be held out as wholes.
        by_content = data.group in self._identity and planning.are_lasting(units)
        if by_content:
            units = Units((_with_units(each, each["content"]) for each in marks), trials)
        grouped = bool(data.group) and not by_content
        copies = self._find_copies(marks, units)
        needed = min(fewest / max(units.rows - copies.count, 1), 1 / 3)
        holdout = planning.plan(units, max(data.validation_share, needed), grouped)
        return holdout.model_copy(update={"by_content": by_content, "copies": copies})

    def may_have(self, marked: Marked, split: Split, holdout: Holdout) -> bool:
        """Returns False only if a batch has no rows of a split, so that it need not be read."""
        return self._data.counts_rows or bool(marked.chosen(split, holdout).any())

    def rows(
        self, batch: pa.RecordBatch, marked: Marked, split: Split, holdout: Holdout
    ) -> pa.RecordBatch:
        """Returns a batch's rows of a split."""
        if not self._data.counts_rows:
            chosen = marked.chosen(split, holdout)
            return batch if chosen.all() else batch.filter(chosen)
        totals, weights = self._totals(batch, marked, holdout)
        if split == "all":
            return totals.rows(weights)
        held = drawn(weights, holdout.chances(marked.marks), marked.marks["place"].to_numpy())
        return totals.rows(held if split == "validation" else weights - held)

    def fold(
        self, batch: pa.RecordBatch, marked: Marked, holdout: Holdout, number: int, count: int
    ) -> tuple[pa.RecordBatch, pa.RecordBatch]:
        """Returns a batch's rows outside one of `count` folds, and those in it."""
        numbers = fold_numbers(holdout, marked.marks, count)
        if not self._data.counts_rows:
            counts, is_inside = marked.chosen("all", holdout), numbers == number
            return batch.filter(counts & ~is_inside), batch.filter(counts & is_inside)
        totals, weights = self._totals(batch, marked, holdout)
        is_scattered, seeds = holdout.is_scattered(marked.marks), marked.marks["place"].to_numpy()
        left = weights
        for turn in range(number + 1):  # Each fold takes its part of what the earlier ones left.
            seeds = scramble(seeds)
            inside = drawn(left, np.where(is_scattered, 1 / (count - turn), numbers == turn), seeds)
            left = left - inside
        return totals.rows(weights - inside), totals.rows(inside)

    def _totals(
        self, batch: pa.RecordBatch, marked: Marked, holdout: Holdout
    ) -> tuple[Totals, np.ndarray]:
        totals = Totals(batch, self._data)
        return totals, totals.weights * marked.chosen("all", holdout)[:, None]

    def _find_copies(self, marks: Spool, units: Units) -> Copies:
        data = self._data
        if data.time:
            copies = planning.find_copies(_alike(marks, by_time=True), by_time=True)
            # A retry may have a later time. But in a log of weighted totals, each time has its own.
            if copies.count or data.weighted_by:
                return copies
        # With no weight or group, the units are the contents already.
        alike = _alike(marks, by_time=False) if data.weighted_by or data.group else units
        return planning.find_copies(alike, by_time=False)


def _alike(marks: Spool, by_time: bool) -> Units:
    """Counts the rows that would be copies of each other as units."""
    return Units(_with_units(each, pa.array(contents(each, by_time))) for each in marks)


def _with_units(marks: pa.RecordBatch, units: pa.Array) -> pa.RecordBatch:
    return marks.set_column(0, "unit", units)
