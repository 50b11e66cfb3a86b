"""Counts the units of a log in bounded memory. A unit is a group, or a row with its repeats."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fwfm_keras.data.fingerprints import uniform
from fwfm_keras.data.sampling import reservoir
from fwfm_keras.data.spool import Spool

SAMPLE_ROWS = 2**17
ROWS_IN_MEMORY = 2**20
_BUCKETS = 256
# How each column of a unit's description is combined from those of its rows.
_TOTALS = {
    "rows": "sum",
    "first": "min",
    "last": "max",
    "lowest": "min",
    "highest": "max",
    "opening": "first",
    "closing": "last",
    "progress": "max",
}
_COLUMNS = ["unit", *_TOTALS]


class Units:
    """Describes each unit: its `rows`, its `first` and `last` time, and if its labels are `mixed`.

    `pick` is the `place` of a row with its last label. That is its first row if the labels are
    alike, so that a log keeps its order when its copies are left out. With several labels,
    it is the last of the rows that have the most `progress`, so that no conversion is lost.

    Args:
        marks: batches with each row's `unit` and `place` (two hashes), `time` and `label`.
            They may have its `progress`, which is the sum of its other labels.
        trials: the sum of the marks' `trials`, if each of those is to count as a row.

    Attributes:
        rows: the number of rows in the log.
        are_totals: whether the rows are the trials of an aggregated log.
        distinct: the number of units.
        sample: a uniform sample of the rows, each with the description of its unit.
    """

    def __init__(self, marks: Iterable[pa.RecordBatch], trials: float = 0) -> None:
        self._spool, self._waiting = Spool(), list[pa.RecordBatch]()
        self.are_totals, self._records = bool(trials), 0
        counted = self._counting(marks)
        if trials:
            counted = (_by_trials(batch, SAMPLE_ROWS / trials) for batch in counted)
        sample, _ = reservoir(counted, SAMPLE_ROWS)
        self.rows = trials or self._records
        sampled, described, self.distinct = sample.to_pandas(), [], 0
        for units in self:
            self.distinct += len(units)
            is_sampled = units["unit"].isin(sampled["unit"])  # A merge would hash all the units.
            described.append(sampled.merge(units[is_sampled], on="unit"))
        self.sample = pd.concat(described, ignore_index=True) if described else sampled

    def __iter__(self) -> Iterator[pd.DataFrame]:
        """Yields tables that fit in memory. Each unit is in one of them."""
        if not self._spool:
            if self._waiting:
                yield _described(_totals(self._waiting))
            return
        tables = min(-(-self._records // ROWS_IN_MEMORY), _BUCKETS)
        for buckets in np.array_split(range(_BUCKETS), tables):
            places = (at for bucket in buckets for at in range(bucket, len(self._spool), _BUCKETS))
            yield _described(_totals([self._spool[at] for at in places]))

    def _counting(self, marks: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        waiting_rows = 0
        for batch in marks:
            time, label, place = batch["time"], batch["label"], batch["place"]
            rows = batch["trials"] if self.are_totals else np.ones(len(batch), np.int64)
            # -1 says that there are no other labels.
            has_progress = "progress" in batch.schema.names
            progress = batch["progress"] if has_progress else np.full(len(batch), -1, np.int8)
            columns = [batch["unit"], rows, time, time, label, label, place, place, progress]
            self._records += len(batch)
            self._waiting.append(pa.record_batch(columns, _COLUMNS))
            waiting_rows += len(batch)
            if waiting_rows > ROWS_IN_MEMORY:
                self._spill()
                waiting_rows = 0
            yield batch
        if self._spool and self._waiting:
            self._spill()

    def _spill(self) -> None:
        """Writes one batch for each bucket, so that a unit's records can be brought together."""
        [totals] = _totals(self._waiting).combine_chunks().to_batches()
        buckets = (totals["unit"].to_numpy() % _BUCKETS).astype(np.uint8)
        order = np.argsort(buckets, kind="stable")
        for rows in np.split(order, np.cumsum(np.bincount(buckets, minlength=_BUCKETS))[:-1]):
            self._spool.append(totals.take(rows))
        self._waiting = []


def _by_trials(marks: pa.RecordBatch, chance: float) -> pa.RecordBatch:
    """Repeats each row about `chance` times for each of its trials."""
    repeats = marks["trials"].to_numpy() * chance + uniform(marks["place"].to_numpy())
    return marks.take(np.repeat(np.arange(len(marks)), repeats.astype(np.int64)))


def _totals(batches: list[pa.RecordBatch]) -> pa.Table:
    """Returns one record for each unit. Most units have only one, and those need no grouping."""
    records = pa.Table.from_batches(batches)
    ordered = np.sort(records["unit"].to_numpy())
    repeated = pa.array(ordered[1:][ordered[1:] == ordered[:-1]])
    if not len(repeated):
        return records
    is_repeated = pc.is_in(records["unit"], repeated)
    # Both the sort and a single thread keep the order of rows that are alike.
    by_unit = records.filter(is_repeated).sort_by("progress").group_by("unit", use_threads=False)
    totals = by_unit.aggregate(list(_TOTALS.items()))
    totals = totals.rename_columns({f"{name}_{how}": name for name, how in _TOTALS.items()})
    return pa.concat_tables([records.filter(pc.invert(is_repeated)), totals.select(_COLUMNS)])


def _described(totals: pa.Table) -> pd.DataFrame:
    mixed = pc.less(totals["lowest"], totals["highest"])
    may_differ = pc.or_(mixed, pc.greater_equal(totals["progress"], 0))
    pick = pc.if_else(may_differ, totals["closing"], totals["opening"])
    units = totals.select(["unit", "rows", "first", "last"])
    return units.append_column("mixed", mixed).append_column("pick", pick).to_pandas()
