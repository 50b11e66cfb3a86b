"""Infers a configuration from the data."""

import dataclasses
import os
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fwfm_keras import tasks
from fwfm_keras.autoconfig.draft import Advice, Draft
from fwfm_keras.autoconfig.guess import guess_field
from fwfm_keras.autoconfig.leaks import check_leak
from fwfm_keras.autoconfig.split import choose_split
from fwfm_keras.autoconfig.survey import Column, survey
from fwfm_keras.data import ReadOptions, column_names, find_files
from fwfm_keras.data.batches import memory_chunks
from fwfm_keras.data.columns import BadCell, Chunk, find_columns
from fwfm_keras.data.formats import file_chunks
from fwfm_keras.data.header import NoHeader
from fwfm_keras.data.labels import meaning
from fwfm_keras.data.limits import MAX_FIELDS
from fwfm_keras.data.numbers import find_decimal_mark, to_numbers
from fwfm_keras.data.tokens import to_tokens
from fwfm_keras.errors import InputError
from fwfm_keras.fields import MultiCategorical


def infer(
    data: Any,
    label: str,
    *,
    task: str | None = None,
    positive_label: str | None = None,
    time: str | None = None,
    group: str | None = None,
    options: ReadOptions | None = None,
) -> Draft:
    """Reads the data once, and chooses a field for each column or a reason to leave it out.

    Args:
        data: a file, folder or glob, a list of those, or anything that `fk.data.to_batches` takes.
        label: the label's column. For a file with no header, give its position counted from 0, or
            any name if only one column is binary.
        task: "binary" or "regression". By default it is regression if the label is a number that
            has many values.
        positive_label: the label that means a click, if that is not 1, true or yes.
        time: the column that says when each row happened, or "" for none. By default it is found.
        group: the column of requests or sessions, or "" for none. By default it is found.
        options: how to read a text file.

    Returns:
        A `Draft`. Its `fields` are ready for `FieldEncoder`, and `to_yaml` gives a configuration.

    Example:
        >>> log = fk.data.generate_clicks(1000, num_fields=2).assign(version="v1")
        >>> draft = fk.config.infer(log, "click")
        >>> list(draft.fields), draft.left_out
        (['site', 'ad'], {'version': 'the same in every row'})
    """
    options = (options or ReadOptions()).model_copy(update={"label": label})
    chunks: Iterator[Chunk]
    if paths := _as_paths(data):
        source, options = ", ".join(paths), _with_column_names(paths[0], options)
        names = column_names(paths[0], options)
        files = dict.fromkeys(file for path in paths for file in find_files(path))
        chunks = (chunk for file in files for chunk in file_chunks(file, names, options))
    else:
        source, chunks = "The data", memory_chunks(data, None)
    reader = _LabelReader(source, str(options.label), task, positive_label, options.decimal)
    log = survey(reader.read(chunks))
    rows, columns = log.rows, log.columns
    if not rows:
        raise InputError(f"{source} has no rows.")
    labels = columns.pop(reader.name).sample.cast(pa.float64()).to_numpy()
    found = tasks.get(str(reader.task))
    # The indexes of a libFM or libffm file are ids, however much they may look like amounts.
    indexes = {name for name in columns if reader.first.has_entries and "feature_" not in name}
    others = [column for name, column in columns.items() if name not in indexes]
    numbers = _samples_as_numbers(others, options.decimal, reader.first.delimiter)

    advice = []
    for name, column in columns.items():
        field, reason = guess_field(column, numbers.get(name), labels, log)
        if name in indexes and field and _has_entries(column):
            field, reason = MultiCategorical(separator=" ", weighted=True, pooling="sum"), ""
        if field:
            is_leak, evidence = check_leak(column.sample, numbers.get(name), labels, found)
            if is_leak:
                field, reason = None, f"it gives the label away: {evidence}"
            elif evidence:
                reason = f"check that it is known before the label is: {evidence}"
        advice.append(Advice(name, field, reason, len(column.values), column.blanks / rows))
    options = options.model_copy(update={"label": reader.name})
    split = choose_split(log, advice, numbers, time, group, source)
    draft = Draft(split.advice, rows, options, found.name, positive_label, split.time, split.group)
    if not draft.fields:
        reasons = "".join(f"\n  {one.name!r}: {one.reason}" for one in draft.columns[:20])
        raise InputError(f"{source} has no column to train on.{reasons}")
    if len(draft.fields) > MAX_FIELDS:
        raise InputError(f"{source} has more useful columns than the limit of {MAX_FIELDS:,}.")
    return draft


@dataclasses.dataclass
class _LabelReader:
    """Checks every label as training will, and learns the task from the first rows."""

    source: str
    name: str
    task: str | None
    positive: str | None
    decimal: str | None
    first: Chunk = dataclasses.field(default=Chunk({}, str))

    def read(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        """Yields the chunks, with their labels converted to numbers."""
        readers: dict[str | None, Any] = {}  # A reader remembers the classes that it has seen.
        for chunk in chunks:
            header = list(chunk.columns)
            label = header[find_columns(header, [self.name], self.source)[self.name]]
            if not len(chunk.columns[label]):
                continue
            if not self.first.columns:
                self.first, self.name = chunk, label
                self.task = self.task or self._guess_task(chunk.convert(label, to_tokens))
            task = tasks.get(str(self.task))
            if task.label_type == "number":
                self.decimal = self.decimal or find_decimal_mark([chunk.columns[label]])
            reader = readers.setdefault(
                self.decimal, task.label_reader(self.positive, self.decimal)
            )
            labels = chunk.convert(label, reader)
            # Later tables may order and spell the columns differently, so follow the first chunk.
            found = find_columns(header, self.first.columns, self.source)
            columns = {name: chunk.columns[header[at]] for name, at in found.items()}
            yield dataclasses.replace(chunk, columns={**columns, self.name: labels})

    def _guess_task(self, tokens: pa.Array) -> str:
        counts = np.sort(tokens.value_counts().field("counts"))
        # Two values in nearly all the rows make a binary label with mistakes in it.
        is_varied = len(counts) > 3 and (len(counts) > 10 or counts[-2:].sum() < 0.9 * len(tokens))
        return (
            "regression" if is_varied and not self.positive and _are_numbers(tokens) else "binary"
        )


def _as_paths(data: Any) -> list[str]:
    """Returns the paths that `data` names, which are none for data in memory."""
    items = data if isinstance(data, list | tuple) else [data]
    return [os.fspath(item) for item in items if isinstance(item, str | os.PathLike)]


def _with_column_names(path: Any, options: ReadOptions) -> ReadOptions:
    """Names the columns of a file that has no header: the label, and c0, c1... by position."""
    try:
        column_names(path, options)
    except NoHeader as error:
        names, label = [f"c{n}" for n in range(error.width)], str(options.label)
    else:
        return options
    if f"c{label.removeprefix('c')}" in names:
        at, label = int(label.removeprefix("c")), "label"
    else:
        numbered = options.model_copy(update={"columns": tuple(names), "label": None})
        first = next(file_chunks(find_files(path)[0], names, numbered))
        binary = [at for at, name in enumerate(names) if _is_binary(first.columns[name])]
        if len(binary) != 1:
            raise InputError(
                f"{path} seems to have no header, so it has no column {label!r}. "
                "Give the label's position instead, counting from 0."
            )
        at = binary[0]
    names[at] = label
    return options.model_copy(update={"columns": tuple(names), "label": label})


def _is_binary(cells: pa.Array) -> bool:
    return set(map(meaning, cells.unique()[:9].to_pylist())) in ({"0", "1"}, {"-1", "1"})


def _are_numbers(values: pa.Array) -> bool:
    try:
        for some in (values[:100], values):  # most text fails at once
            to_numbers(some, find_decimal_mark([some]) or ".")
    except BadCell:
        return False
    return True


def _samples_as_numbers(
    columns: Iterable[Column], decimal: str | None, delimiter: str | None
) -> dict[str, np.ndarray]:
    """Returns the sample of each column that holds only numbers, converted to float32."""
    numeric = [column for column in columns if _are_numbers(column.values)]
    decimal = decimal or find_decimal_mark(column.values for column in numeric)
    numbers = {}
    for column in numeric:
        try:
            to_numbers(column.values, decimal, delimiter)
        except BadCell as error:
            if decimal is None:
                raise InputError(f"Column {column.name!r}: {error}") from None
        else:
            numbers[column.name] = to_numbers(column.sample, decimal, delimiter).to_numpy()
    return numbers


def _has_entries(column: Column) -> bool:
    """Checks whether some cell holds more than one bare index."""
    return pc.any(pc.match_substring_regex(column.values, "[ :]")).as_py()
