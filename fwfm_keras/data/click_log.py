"""The labelled rows that a configuration names, and their splits."""

import functools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fwfm_keras.data import planning
from fwfm_keras.data.columns import Chunk, ColumnType, refuse
from fwfm_keras.data.files import Location, find_files
from fwfm_keras.data.fingerprints import ColumnHashes, scramble
from fwfm_keras.data.holdout import EARLIEST, Copies, Holdout, contents, fold_numbers, places
from fwfm_keras.data.reader import read_ahead, read_file
from fwfm_keras.data.seen import RowSample, row_hashes, sample_hashes, sample_rows
from fwfm_keras.data.spool import Spool
from fwfm_keras.data.units import Units
from fwfm_keras.errors import InputError

# "all" is the training rows together with the validation rows.
Split = Literal["train", "validation", "test", "all"]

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


class _Piece(NamedTuple):
    """A batch, what the split needs to know of its rows, and its position in its file."""

    batch: pa.RecordBatch
    marks: pa.RecordBatch
    start: int
    key: str

    def of(self, split: Split, holdout: Holdout) -> pa.RecordBatch:
        return _rows(self.batch, _chosen(split, holdout, self.marks, self.start, self.key))


class _Spooled(NamedTuple):
    """The pieces of `data.train`, which are parsed once and then read many times."""

    holdout: Holdout
    batches: Spool
    marks: Spool
    positions: list[tuple[int, str]]


class ClickLog:
    """Reads the labelled rows that a configuration names, one split at a time.

    A batch has the fields' columns, the label as float32, and the weight, the group and the time if
    the configuration names them. Without `data.validation`, the first call of `batches` reads
    `data.train` into a temporary file and decides which rows to hold out. Later calls use that.
    Rows that were delivered more than once then come only once.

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
        self._identity = self.columns.keys() - {data.time}
        self._circumstances = list(filter(None, (data.weight, data.group)))
        self.columns[data.label] = self.task.label_type
        if data.weight:
            self.columns.setdefault(data.weight, "number")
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
        holdout, batches, marks, positions = self._spooled
        outside, inside = [], []
        for batch, own, position in zip(batches, marks, positions, strict=True):
            counts = _chosen("all", holdout, own, *position)
            is_inside = fold_numbers(holdout, own, count) == number
            outside.append(batch.filter(counts & ~is_inside))
            inside.append(batch.filter(counts & is_inside))
        return outside, inside

    def sample(self, split: Split) -> RowSample:
        """Returns a sample of the hashes of a split's rows, by which a model knows them again."""
        if not self._is_shared(split):
            return sample_rows(self.batches(split), self._inputs, self.data.label)
        holdout, _, marks, positions = self._spooled
        return sample_hashes(
            own["row"].to_numpy()[_chosen(split, holdout, own, *position)]
            for own, position in zip(marks, positions, strict=True)
        )

    def labelled(self, path: Location) -> Iterator[pa.RecordBatch]:
        """Yields all the rows of another file, folder or glob, which is read in the same way."""
        return _not_empty(self._whole(map(Part, find_files(path))), f"{path} has no rows.")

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
        for piece in self._pieces(parts):
            marks.append(piece.marks)
        return self._plan(marks, fewest)

    def read_part(
        self, part: Part, split: Split, holdout: Holdout | None = None
    ) -> Iterator[pa.RecordBatch]:
        """Yields one part's rows of a split. The default `holdout` is that of the whole log."""
        if not self._is_shared(split):
            return self._whole([part])
        holdout = holdout or self.holdout
        return filter(len, (piece.of(split, holdout) for piece in self._pieces([part])))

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
        for piece in self._pieces(self.parts("train")):
            batches.append(piece.batch)
            marks.append(piece.marks)
            positions.append((piece.start, piece.key))
        return _Spooled(self._plan(marks), batches, marks, positions)

    def _from_spool(self, split: Split) -> Iterator[pa.RecordBatch]:
        holdout, batches, marks, positions = self._spooled
        for at, position in enumerate(positions):
            chosen = _chosen(split, holdout, marks[at], *position)
            if chosen.any():  # With a time column, most batches have no validation rows to read.
                yield _rows(batches[at], chosen)

    def _plan(self, marks: Spool, fewest: int = 0) -> Holdout:
        units = Units(marks)
        if self.data.time and units.rows and (units.sample["time"] == EARLIEST).mean() > 0.5:
            raise InputError(
                f"{self.data.source}: most rows have no time in the column {self.data.time!r}, so "
                "the latest rows cannot be found. Change or remove `data.time`."
            )
        # A field's values must be learned, so lasting ones cannot be held out as wholes.
        by_content = self.data.group in self._identity and planning.are_lasting(units)
        units = _alike(marks, by_time=False) if by_content else units
        grouped = bool(self.data.group) and not by_content
        copies = self._find_copies(marks, units)
        needed = min(fewest / max(units.rows - copies.count, 1), 1 / 3)
        holdout = planning.plan(units, max(self.data.validation_share, needed), grouped)
        return holdout.model_copy(update={"by_content": by_content, "copies": copies})

    def _find_copies(self, marks: Spool, units: Units) -> Copies:
        data = self.data
        if data.time:
            copies = planning.find_copies(_alike(marks, by_time=True), by_time=True)
            # A retry may have a later time. But in a log of weighted totals, each time has its own.
            if copies.count or data.weight:
                return copies
        # With no weight or group, the units are the contents already.
        alike = _alike(marks, by_time=False) if self._circumstances else units
        return planning.find_copies(alike, by_time=False)

    def _pieces(self, parts: Iterable[Part]) -> Iterator[_Piece]:
        for part in parts:
            for batch, chunk, start in self._read(part):
                yield _Piece(batch, self._marks(batch, chunk, start, part.key), start, part.key)

    def _marks(self, batch: pa.RecordBatch, chunk: Chunk, start: int, key: str) -> pa.RecordBatch:
        data = self.data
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
            "time": self._checked_times(batch, chunk) if data.time else np.zeros(len(batch)),
            "label": batch[data.label],
            "row": row_hashes(hashes, self._inputs, data.label),
        }
        return pa.record_batch(marks)

    def _checked_times(self, batch: pa.RecordBatch, chunk: Chunk) -> np.ndarray:
        """Refuses a time that cannot be read. Cells such as `NA` and `0000-00-00` are blanks."""
        times, column = self.times(batch), batch[self.data.time]
        if np.isnan(times).any() and not pa.types.is_floating(column.type):
            bad = np.isnan(times) & np.asarray(pc.match_substring_regex(column, "[1-9]"))
            chunk.convert(self.data.time, lambda raw: refuse(bad, raw, _NOT_A_TIME))
        return np.nan_to_num(times, nan=EARLIEST)

    def _whole(self, parts: Iterable[Part]) -> Iterator[pa.RecordBatch]:
        return (batch for part in parts for batch, *_ in self._read(part))

    def _read(self, part: Part) -> Iterator[tuple[pa.RecordBatch, Chunk, int]]:
        """Yields the part's batches, each with the position of its first row in the file."""
        labels, start = self.task.label_reader(self.data.positive_label, None), 0
        for number, (batch, chunk) in enumerate(read_file(part.path, self.columns, self.data)):
            batch = self._check(batch, chunk, labels)
            if number % part.stripes == part.stripe:
                yield batch, chunk, start
            start += len(batch)

    def _check(self, batch: pa.RecordBatch, chunk: Chunk, labels: Any) -> pa.RecordBatch:
        """Refuses bad labels and weights, and turns the labels into numbers."""
        label, weight = self.data.label, self.data.weight
        if weight:
            bad = ~(batch[weight].to_numpy() >= 0)
            chunk.convert(weight, lambda raw: refuse(bad, raw, "the weight {} is not 0 or more."))
        values = chunk.convert(label, lambda _: labels(batch[label]))
        return batch.set_column(batch.schema.get_field_index(label), label, values)


def _chosen(
    split: Split, holdout: Holdout, marks: pa.RecordBatch, start: int, key: str
) -> np.ndarray:
    """Says which rows of a piece belong to a split."""
    chosen = ~holdout.copies.mask(marks)
    if split != "all":
        chosen &= holdout.mask(marks, start, key) == (split == "validation")
    return chosen


def _rows(batch: pa.RecordBatch, chosen: np.ndarray) -> pa.RecordBatch:
    return batch if chosen.all() else batch.filter(chosen)


def _alike(marks: Spool, by_time: bool) -> Units:
    """Counts the rows that have the same content as units."""
    return Units(each.set_column(0, "unit", pa.array(contents(each, by_time))) for each in marks)


def _not_empty(batches: Iterator[pa.RecordBatch], problem: str) -> Iterator[pa.RecordBatch]:
    first = next(batches, None)
    if first is None:
        raise InputError(problem)
    yield first
    yield from read_ahead(batches)
