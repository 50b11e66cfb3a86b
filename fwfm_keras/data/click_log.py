"""The labelled rows that a configuration names, split for training."""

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
    """Every `stripes`-th batch of one file, from batch number `stripe` on.

    `key` is what a folder or glob leaves open of the path. It seeds the held-out rows, which
    therefore stay the same wherever the files are moved, and whichever others join them.
    """

    path: str
    key: str = ""
    stripe: int = 0
    stripes: int = 1


class ClickLog:
    """Batches of the fields' columns, the label (float32), and the weight and group if any.

    Args:
        config: a configuration, as `fk.config.load` gives.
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
        """One split's rows, in the files' order."""
        problem = f"{self._location(split)} has no rows."
        if self._is_shared(split):
            problem = f"{self.data.train} has too few rows to give any to the {split} split."
        return _not_empty(self._read(self.parts(split), split), problem)

    def labelled(self, path: Location) -> Iterator[pa.RecordBatch]:
        """All the rows of any other file, folder or glob, read in the same way."""
        return _not_empty(self._read(map(Part, find_files(path)), "test"), f"{path} has no rows.")

    def parts(self, split: Split, per_file: int = 1) -> list[Part]:
        """Pieces of a split that separate processes can read. Each one parses its whole file."""
        pattern = self._location(split)
        fixed = re.sub(r"[^/]*[*?].*", "", pattern)
        return [
            Part(path, path.removeprefix(fixed).lstrip("/"), n, per_file)
            for path in find_files(pattern)
            for n in range(per_file)
        ]

    def read_part(self, part: Part, split: Split) -> Iterator[pa.RecordBatch]:
        """The rows of one part that belong to the split."""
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
