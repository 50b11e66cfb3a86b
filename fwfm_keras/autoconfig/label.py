"""Finds the label's column, checks every label as training will, and learns the task."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from fwfm_keras import tasks
from fwfm_keras.data import ReadOptions, find_files
from fwfm_keras.data.columns import BadCell, Chunk, find_columns, simplify
from fwfm_keras.data.formats import file_chunks
from fwfm_keras.data.labels import meaning, with_blanks
from fwfm_keras.data.numbers import find_decimal_mark, to_numbers
from fwfm_keras.data.partitions import partition_values
from fwfm_keras.errors import InputError


class LabelReader:
    """Reads the labels for every task that they may belong to, since a log may be sorted by them.

    Attributes:
        name: the label's column, as the data spells it.
        first: the first chunk that has rows.
    """

    def __init__(
        self,
        source: str,
        options: ReadOptions,
        task: str | None,
        positive: str | None,
        trials: str | None,
    ) -> None:
        """`trials` may name a column that is 0 where an aggregated log's label is blank."""
        self.name, self.first = str(options.label), Chunk({}, str)
        self.source, self.positive, self._task, self._trials = source, positive, task, trials
        self._decimal: str | None = options.decimal
        self._tasks = [task] if task else ["binary"] if positive else ["binary", "regression"]
        if self._tasks == ["binary"] and not positive:  # The clicks may be counts or rates.
            self._tasks += ["regression"]
        self._errors: dict[str, InputError] = {}
        self._readers: dict[Any, Any] = {}  # A reader remembers the classes that it has seen.

    @property
    def may_be_totals(self) -> bool:
        """Whether the labels are numbers other than 0 and 1, and no regression was asked for."""
        return "binary" in self._errors

    def read(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        """Yields the chunks, with their labels converted to numbers."""
        for chunk in chunks:
            header = list(chunk.columns)
            label = header[find_columns(header, [self.name], self.source)[self.name]]
            if not len(chunk.columns[label]):
                continue
            if not self.first.columns:
                self.first, self.name = chunk, label
            # Later tables may order and spell the columns differently, so follow the first chunk.
            found = find_columns(header, self.first.columns, self.source)
            columns = {name: chunk.columns[header[at]] for name, at in found.items()}
            labels = self._convert(chunk, label)
            yield dataclasses.replace(chunk, columns={**columns, self.name: labels})

    def finish(self, numbers: np.ndarray) -> tuple[str, np.ndarray]:
        """Returns the task, and a sample of the numbers that `read` gave as that task's labels."""
        task = self._tasks[0]
        if task in self._errors:
            if self._task or not _is_varied(numbers):
                raise self._errors[task]
            task = self._tasks[1]
        return task, (numbers == 1).astype(np.float64) if task == "binary" else numbers

    def _convert(self, chunk: Chunk, label: str) -> pa.Array:
        labels, is_empty = None, self._has_no_trials(chunk)
        for task in [tasks.get(name) for name in self._tasks if name not in self._errors]:
            decimal = None
            if task.label_type == "number":
                decimal = self._decimal = self._decimal or find_decimal_mark([chunk.columns[label]])
            reader = task.label_reader(self.positive, decimal)
            reader = self._readers.setdefault((task.name, decimal), reader)
            try:
                labels = chunk.convert(label, functools.partial(_read_rows, reader, is_empty))
            except InputError as error:
                self._errors[task.name] = error
        if labels is None:
            is_varied = len(set(map(str, chunk.columns[label][:1000]))) > 10
            raise self._errors[self._tasks[-1 if is_varied and not self._task else 0]]
        return labels

    def _has_no_trials(self, chunk: Chunk) -> np.ndarray | None:
        """Finds the rows whose rate is 0 / 0, which tools write as a blank."""
        with contextlib.suppress(InputError, BadCell):  # The column is checked later.
            if self._trials:
                [at] = find_columns(list(chunk.columns), [self._trials], self.source).values()
                return to_numbers(list(chunk.columns.values())[at], self._decimal).to_numpy() == 0
        return None


def _read_rows(reader: Any, is_empty: np.ndarray | None, cells: pa.Array) -> pa.Array:
    if is_empty is None:
        return reader(cells)
    return pa.array(np.nan_to_num(with_blanks(reader, cells, is_empty)))


def with_column_names(path: str, width: int, options: ReadOptions) -> ReadOptions:
    """Names the columns of a file that has no header: the label, and c0, c1... by position."""
    names, label = [f"c{n}" for n in range(width)], str(options.label)
    file = find_files(path)[0]
    if f"c{label.removeprefix('c')}" in names:
        names[int(label.removeprefix("c"))], label = "label", "label"
    elif simplify(label) not in map(simplify, partition_values(file)):
        numbered = options.model_copy(update={"columns": tuple(names), "label": None})
        first = next(file_chunks(file, names, numbered))
        binary = [at for at, name in enumerate(names) if _is_binary(first.columns[name])]
        if len(binary) != 1:
            raise InputError(
                f"{path} seems to have no header, so it has no column {label!r}. "
                "Give the label's position instead, counting from 0."
            )
        names[binary[0]] = label
    return options.model_copy(update={"columns": tuple(names), "label": label})


def _is_binary(cells: pa.Array) -> bool:
    return set(map(meaning, cells.unique()[:9].to_pylist())) in ({"0", "1"}, {"-1", "1"})


def _is_varied(numbers: np.ndarray) -> bool:
    """Two values in nearly all the rows make a binary label with mistakes in it."""
    counts = np.sort(np.unique(numbers, return_counts=True)[1])
    return len(counts) > 3 and bool(len(counts) > 10 or counts[-2:].sum() < 0.9 * len(numbers))
