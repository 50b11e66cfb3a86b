"""The labelled rows that a configuration names, and their splits."""

import functools
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fwfm_keras.data.batches import memory_chunks, to_batch
from fwfm_keras.data.columns import Chunk, ColumnType, refuse
from fwfm_keras.data.files import find_files
from fwfm_keras.data.holdout import EARLIEST, Holdout
from fwfm_keras.data.outcomes import Outcomes
from fwfm_keras.data.reader import read_ahead, read_file
from fwfm_keras.data.seen import RowSample, sample_hashes, sample_rows
from fwfm_keras.data.splitter import Marked, Split, Splitter
from fwfm_keras.data.spool import Spool
from fwfm_keras.data.totals import expanded
from fwfm_keras.errors import InputError

_NOT_A_TIME = (
    "{} is not a time. If the times are neither numbers nor like 2024-05-17 09:30, make "
    "`data.time` a timestamp field with a `format`."
)


@dataclass(frozen=True)
class Part:
    """A piece of a split, which one process can read with `ClickLog.read_part`.

    Attributes:
        path: the file.
        key: the part of the path that follows the folder, or the fixed start of the glob. It seeds
            any choice of rows by position, so that survives moving the files or adding more.
        stripe: the number of the first batch that belongs to this part.
        stripes: the number of parts that share the file. They take its batches in turn.
    """

    path: str
    key: str = ""
    stripe: int = 0
    stripes: int = 1


class _Spooled(NamedTuple):
    """The pieces of `data.train`, which are parsed once and then read many times."""

    holdout: Holdout
    batches: Spool
    marks: Spool
    positions: list[tuple[int, str]]

    def marked(self) -> Iterator[Marked]:
        return (Marked(self.marks[at], *position) for at, position in enumerate(self.positions))


class ClickLog:
    """Reads the labelled rows that a configuration names, one split at a time.

    A batch has the fields' columns, each label as float32, and the weight, the group and the time
    if the configuration names them. Without `data.validation`, the first call of `batches` reads
    `data.train` into a temporary file and decides which rows to hold out. Later calls use that.
    Rows that were delivered more than once then come only once.

    A label is NaN where the row does not count for it, because its `given` is 0 or it is blank.
    The primary label is never NaN. A row of an aggregated log comes as a few rows whose labels are
    0 or 1, with the number of their trials in the column `data.weighted_by`.

    Args:
        config: a configuration, as `fk.config.load` returns it.

    Example:
        >>> fk.data.generate_clicks(100).assign(second=range(100)).to_csv("clicks.csv", index=False)
        >>> data = {"train": "clicks.csv", "label": "click", "time": "second"}
        >>> fields = {"device": fk.Categorical()}
        >>> config = fk.config.parse({"name": "ads", "data": data, "fields": fields})
        >>> [batch] = fk.data.ClickLog(config).batches("validation")
        >>> len(batch), batch["second"][0].as_py()
        (10, '90')
    """

    def __init__(self, config: Any) -> None:
        self.data = data = config.data
        self.task, self._clock = config.task, config.clock
        self.columns: dict[str, ColumnType] = config.columns
        self._inputs = list(self.columns)
        self._splitter = Splitter(data, self._inputs)
        self._takes_rates = config.may_have_rates
        label_type = "number" if data.counts_rows else self.task.label_type
        self.columns |= dict.fromkeys(data.labels, label_type)
        if data.weighted_by:
            self.columns.setdefault(data.weighted_by, "number")
        for name in filter(None, (data.group, data.time)):
            self.columns.setdefault(name, "token")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_spooled"}

    @property
    def holdout(self) -> Holdout:
        """The rule that divides `data.train`, when there is no `data.validation`."""
        return self._spooled.holdout

    def batches(self, split: Split) -> Iterator[pa.RecordBatch]:
        """Yields the rows of "train", "validation", both ("all") or "test", in the files' order."""
        if not self._is_shared(split):
            problem = f"{', '.join(self._locations(split))} has no rows."
            return _not_empty(self._whole(self.parts(split)), problem)
        units = "groups" if self.data.group else "rows"
        problem = f"{self.data.source} has too few {units} to give any to the {split} split."
        return _not_empty(self._from_spool(split), problem)

    def fold(self, number: int, count: int) -> tuple[list[pa.RecordBatch], list[pa.RecordBatch]]:
        """Returns the rows of `data.train` outside one of `count` folds, and those in it.

        The folds ignore the time. Like the validation rows, they hold whole groups and copies.
        """
        spooled = self._spooled
        pairs = [
            self._splitter.fold(batch, marked, spooled.holdout, number, count)
            for batch, marked in zip(spooled.batches, spooled.marked(), strict=True)
        ]
        outside, inside = ([self._divided(pair[side]) for pair in pairs] for side in (0, 1))
        return outside, inside

    def sample(self, split: Split) -> RowSample:
        """Returns a sample of the hashes of a split's rows, by which a model knows them again."""
        if not self._is_shared(split) or self.data.counts_rows or self._takes_rates:
            return sample_rows(self.batches(split), self._inputs, self.data.label)
        return sample_hashes(
            marked.marks["row"].to_numpy()[marked.chosen(split, self.holdout)]
            for marked in self._spooled.marked()
        )

    def labelled(self, source: Any, allow_blanks: bool = False) -> Iterator[pa.RecordBatch]:
        """Yields all the rows of other data, which is read in the same way.

        Args:
            source: a file, folder or glob, or a table that `to_batches` takes.
            allow_blanks: whether a blank primary label becomes NaN, and is not refused.
        """
        if isinstance(source, str | os.PathLike):
            batches = self._whole(map(Part, find_files(source)), allow_blanks)
            return _not_empty(batches, f"{source} has no rows.")
        outcomes = Outcomes(self.data, self.task, self._takes_rates, allow_blanks)
        chunks = memory_chunks(source, self.columns)
        batches = (outcomes(to_batch(chunk, self.columns), chunk) for chunk in chunks)
        return filter(len, map(self._expanded, batches))

    def parts(self, split: Split, per_file: int = 1) -> list[Part]:
        """Divides a split into parts for separate processes. Each part parses its whole file."""
        keys: dict[str, str] = {}  # A file that two patterns match is read once.
        for number, pattern in enumerate(self._locations(split)):
            fixed = re.sub(r"[^/]*[*?].*", "", pattern)
            for path in find_files(pattern):
                keys.setdefault(path, "/" * number + path.removeprefix(fixed).lstrip("/"))
        if split != "test":
            # A folder of logs often holds the files that were set aside, too.
            aside = [self.data.test, self.data.validation if split == "train" else None]
            others = {path for pattern in filter(None, aside) for path in find_files(pattern)}
            keys = {path: key for path, key in keys.items() if path not in others} or keys
        return [Part(path, key, n, per_file) for path, key in keys.items() for n in range(per_file)]

    def plan(self, parts: Iterable[Part], fewest: int = 0) -> Holdout:
        """Reads some parts once, and returns the rule that holds out a fraction of their rows.

        If that would be under `fewest` rows, the fraction rises, up to a third.
        """
        marks = Spool()
        for _, marked in self._marked(parts):
            marks.append(marked.marks)
        return self._splitter.plan(marks, fewest)

    def read_part(
        self, part: Part, split: Split, holdout: Holdout | None = None
    ) -> Iterator[pa.RecordBatch]:
        """Yields one part's rows of a split. The default `holdout` is that of the whole log."""
        if not self._is_shared(split):
            return self._whole([part])
        return self._rows(self._marked([part]), split, holdout or self.holdout)

    def times(self, batch: pa.RecordBatch) -> np.ndarray:
        """Returns `data.time` as seconds since 1970, or as the plain numbers that it holds.

        A blank gives NaN.
        """
        column = batch[self.data.time]
        if pa.types.is_floating(column.type):
            return column.to_numpy().astype(np.float64)
        times = np.array(self._clock.seconds(column))
        others = np.isnan(times)
        if self._clock.format is None and others.any():  # such as the number of a day
            numbers = pd.to_numeric(column.filter(others).to_pandas(), errors="coerce")
            times[others] = np.where(np.isfinite(numbers), numbers, np.nan)
        return times

    def _is_shared(self, split: Split) -> bool:
        return split != "test" and self.data.validation is None

    def _locations(self, split: Split) -> tuple[str, ...]:
        if split == "train" or self._is_shared(split):
            return self.data.train_locations
        if split == "all":
            return (*self.data.train_locations, self.data.validation)
        if (location := getattr(self.data, split)) is None:
            raise InputError(f"The configuration has no `data.{split}`.")
        return (location,)

    @functools.cached_property
    def _spooled(self) -> _Spooled:
        batches, marks, positions = Spool(), Spool(), []
        for batch, marked in self._marked(self.parts("train")):
            batches.append(batch)
            marks.append(marked.marks)
            positions.append((marked.start, marked.key))
        return _Spooled(self._splitter.plan(marks), batches, marks, positions)

    def _from_spool(self, split: Split) -> Iterator[pa.RecordBatch]:
        spooled, holdout = self._spooled, self.holdout
        # With a time column, most batches have no validation rows to read.
        pieces = (
            (spooled.batches[at], marked)
            for at, marked in enumerate(spooled.marked())
            if self._splitter.may_have(marked, split, holdout)
        )
        yield from self._rows(pieces, split, holdout)

    def _rows(
        self, pieces: Iterable[tuple[pa.RecordBatch, Marked]], split: Split, holdout: Holdout
    ) -> Iterator[pa.RecordBatch]:
        batches = (self._splitter.rows(*piece, split, holdout) for piece in pieces)
        return filter(len, map(self._divided, batches))

    def _marked(self, parts: Iterable[Part]) -> Iterator[tuple[pa.RecordBatch, Marked]]:
        for part in parts:
            for batch, chunk, start in self._read(part):
                has_time = self.data.time
                times = self._checked_times(batch, chunk) if has_time else np.zeros(len(batch))
                yield batch, self._splitter.mark(batch, times, start, part.key)

    def _checked_times(self, batch: pa.RecordBatch, chunk: Chunk) -> np.ndarray:
        """Refuses a time that cannot be read. Cells such as `NA` and `0000-00-00` are blanks."""
        times, column = self.times(batch), batch[self.data.time]
        if np.isnan(times).any() and not pa.types.is_floating(column.type):
            bad = np.isnan(times) & np.asarray(pc.match_substring_regex(column, "[1-9]"))
            chunk.convert(self.data.time, lambda raw: refuse(bad, raw, _NOT_A_TIME))
        return np.nan_to_num(times, nan=EARLIEST)

    def _whole(self, parts: Iterable[Part], allow_blanks: bool = False) -> Iterator[pa.RecordBatch]:
        batches = (batch for part in parts for batch, *_ in self._read(part, allow_blanks))
        return filter(len, map(self._expanded, batches))

    def _read(
        self, part: Part, allow_blanks: bool = False
    ) -> Iterator[tuple[pa.RecordBatch, Chunk, int]]:
        """Yields the part's batches, each with the position of its first row in the file."""
        outcomes, start = Outcomes(self.data, self.task, self._takes_rates, allow_blanks), 0
        for number, (batch, chunk) in enumerate(read_file(part.path, self.columns, self.data)):
            batch = outcomes(batch, chunk)
            if number % part.stripes == part.stripe:
                yield batch, chunk, start
            start += len(batch)

    def _expanded(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        return expanded(batch, self.data) if self.data.counts_rows else self._divided(batch)

    def _divided(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Divides the weight of each row whose label is a rate, though `data.rates` is not set."""
        labels = (batch[name].to_numpy() for name in self.data.labels)
        has_rates = self._takes_rates and any((own % 1 > 0).any() for own in labels)
        return expanded(batch, self.data) if has_rates else batch


def _not_empty(batches: Iterator[pa.RecordBatch], problem: str) -> Iterator[pa.RecordBatch]:
    first = next(batches, None)
    if first is None:
        raise InputError(problem)
    yield first
    yield from read_ahead(batches)
