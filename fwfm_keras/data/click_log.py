"""The labelled rows that a configuration names, and their splits."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import pyarrow as pa

from fwfm_keras.data.columns import Chunk, ColumnType, refuse
from fwfm_keras.data.files import Location, find_files
from fwfm_keras.data.holdout import held_out
from fwfm_keras.data.reader import read_ahead, read_file
from fwfm_keras.errors import InputError

Split = Literal["train", "validation", "test"]


@dataclass(frozen=True)
class Part:
    """A piece of a split, which one process can read with `ClickLog.read_part`.

    Attributes:
        path: the file.
        key: the part of the path that follows the folder, or the fixed start of the glob. It seeds
            the choice of held-out rows, so that choice survives moving the files or adding more.
        stripe: the number of the first batch that belongs to this part.
        stripes: the number of parts that share the file. They take its batches in turn.
    """

    path: str
    key: str = ""
    stripe: int = 0
    stripes: int = 1


class ClickLog:
    """Reads the labelled rows that a configuration names, one split at a time.

    A batch has the fields' columns, the label as float32, and the weight and the group if the
    configuration names them.

    Args:
        config: a configuration, as `fk.config.load` returns it.

    Example:
        >>> fk.data.generate_clicks(100).to_csv("clicks.csv", index=False)
        >>> data = {"train": "clicks.csv", "label": "click"}
        >>> fields = {"site": fk.Categorical()}
        >>> config = fk.config.parse({"name": "ads", "data": data, "fields": fields})
        >>> sum(map(len, fk.data.ClickLog(config).batches("validation")))
        10
    """

    def __init__(self, config: Any) -> None:
        self.data = data = config.data
        self.task = config.task
        self.columns: dict[str, ColumnType] = {
            name: field.column_type for name, field in config.fields.items()
        }
        self.columns[data.label] = self.task.label_type
        if data.weight:
            self.columns.setdefault(data.weight, "number")
        if data.group:
            self.columns.setdefault(data.group, "token")

    def batches(self, split: Split) -> Iterator[pa.RecordBatch]:
        """Yields the rows of "train", "validation" or "test", in the order of the files."""
        problem = f"{self._location(split)} has no rows."
        if self._is_shared(split):
            problem = f"{self.data.train} has too few rows to give any to the {split} split."
        return _not_empty(self._read(self.parts(split), split), problem)

    def labelled(self, path: Location) -> Iterator[pa.RecordBatch]:
        """Yields all the rows of another file, folder or glob, which is read in the same way."""
        return _not_empty(self._read(map(Part, find_files(path)), "test"), f"{path} has no rows.")

    def parts(self, split: Split, per_file: int = 1) -> list[Part]:
        """Divides a split into parts for separate processes. Each part parses its whole file."""
        pattern = self._location(split)
        fixed = re.sub(r"[^/]*[*?].*", "", pattern)
        return [
            Part(path, path.removeprefix(fixed).lstrip("/"), n, per_file)
            for path in find_files(pattern)
            for n in range(per_file)
        ]

    def read_part(self, part: Part, split: Split) -> Iterator[pa.RecordBatch]:
        """Yields the rows of one part that belong to the split."""
        return self._read([part], split)

    def _is_shared(self, split: Split) -> bool:
        return split != "test" and self.data.validation is None

    def _location(self, split: Split) -> str:
        location = self.data.train if self._is_shared(split) else getattr(self.data, split)
        if location is None:
            raise InputError(f"The configuration has no `data.{split}`.")
        return location

    def _read(self, parts: Iterable[Part], split: Split) -> Iterator[pa.RecordBatch]:
        for part in parts:
            labels, start = self.task.label_reader(self.data.positive_label, None), 0
            for number, (batch, chunk) in enumerate(read_file(part.path, self.columns, self.data)):
                batch, count = self._check(batch, chunk, labels), len(batch)
                if number % part.stripes == part.stripe:
                    if self._is_shared(split):
                        held = held_out(start, count, self.data.validation_share, part.key)
                        batch = batch.filter(held if split == "validation" else ~held)
                    if len(batch):
                        yield batch
                start += count

    def _check(self, batch: pa.RecordBatch, chunk: Chunk, labels: Any) -> pa.RecordBatch:
        """Refuses bad labels and weights, and turns the labels into numbers."""
        label, weight = self.data.label, self.data.weight
        if weight:
            bad = ~(batch[weight].to_numpy() >= 0)
            chunk.convert(weight, lambda raw: refuse(bad, raw, "the weight {} is not 0 or more."))
        values = chunk.convert(label, lambda _: labels(batch[label]))
        return batch.set_column(batch.schema.get_field_index(label), label, values)


def _not_empty(batches: Iterator[pa.RecordBatch], problem: str) -> Iterator[pa.RecordBatch]:
    first = next(batches, None)
    if first is None:
        raise InputError(problem)
    yield first
    yield from read_ahead(batches)
