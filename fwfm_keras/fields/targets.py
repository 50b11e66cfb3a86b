"""Counting labels for all of an encoder's target statistics, which share their hashes."""

import dataclasses
from collections.abc import Mapping
from typing import Self

import numpy as np
import pyarrow as pa
import tensorflow as tf

from fwfm_keras.data.columns import BadCell
from fwfm_keras.data.labels import BinaryLabels
from fwfm_keras.data.tensors import map_columns
from fwfm_keras.errors import InputError
from fwfm_keras.fields.base import Field
from fwfm_keras.fields.cells import Cells, cell_of
from fwfm_keras.fields.folds import CountedRows, fold_of
from fwfm_keras.fields.inputs import input_columns
from fwfm_keras.fields.joint import Hashes
from fwfm_keras.fields.kinds.target_stats import TargetStats
from fwfm_keras.fields.repeats import LabelSample
from fwfm_keras.fields.roles import row_columns

# While it counts, a statistic keeps this many times `max_keys`, so that a key has time to recur.
_SLACK = 2
_MERGE_AFTER = 2**19
_NOT_BINARY = "Target statistics need labels such as 0/1, -1/1, true/false or yes/no"


def statistics(fields: Mapping[str, Field]) -> dict[str, TargetStats]:
    return {name: field for name, field in fields.items() if isinstance(field, TargetStats)}


def label_of(fields: Mapping[str, Field]) -> str | None:
    """Returns the column of labels that the fields learn from, if any of them does."""
    labels = {field.label for field in statistics(fields).values()}
    if None in labels or len(labels) > 1:
        raise InputError(
            "All target statistics must name the same label, as in "
            '`TargetStats(of=["user", "ad"], label="click")`.'
        )
    label = next(iter(labels), None)
    if label in input_columns(fields):
        raise InputError(f"The label {label!r} cannot also be a column that a field reads.")
    return label


def with_label(fields: Mapping[str, Field]) -> dict[str, Field]:
    """Makes up a label's name if the statistics have none, for labels that come unnamed."""
    found = statistics(fields)
    name = next((own.label for own in found.values() if own.label), "(label)")
    named = {key: dataclasses.replace(own, label=own.label or name) for key, own in found.items()}
    return {**fields, **named}


def cell_tensors(
    fields: Mapping[str, Field], columns: Mapping[str, tf.Tensor]
) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
    """Returns the rows' hashes, and their cells in each statistic."""
    label = label_of(fields)
    if label is None or label not in columns or columns[label].dtype == tf.string:
        raise InputError(f"Target statistics need a tensor of numbers for the label {label!r}.")
    labels = tf.cast(columns[label], tf.float32)
    tf.debugging.Assert(tf.reduce_all((labels == 0) | (tf.abs(labels) == 1)), [_NOT_BINARY])
    hashes = Hashes.of_tensors(columns, row_columns(fields))
    rows, cells = _cells(statistics(fields), hashes, tf.cast(labels > 0, tf.int64))
    return rows, dict(zip(statistics(fields), tf.unstack(cells, axis=1), strict=True))


class TargetTally:
    """A running count of the cells of each statistic, and of the rows, in bounded memory.

    Args:
        fields: all the encoder's declarations.
        skipped: the rows of an earlier encoder. Rows that have their inputs are left out, if the
            labels show that they are the same rows again.
    """

    def __init__(self, fields: Mapping[str, Field], skipped: CountedRows | None = None) -> None:
        self._fields, self._label = statistics(fields), label_of(fields)
        self._columns, self._skipped = row_columns(fields), skipped
        self._labels, self._sample = BinaryLabels(), LabelSample()
        self._cells = {name: [Cells()] for name in self._fields}
        # Only the end can show whether the rows whose inputs are known count.
        self._known = {name: [Cells()] for name in self._fields}
        self._rows = CountedRows()
        self._new_rows: list[np.ndarray] = []

    def count(self, table: pa.Table, times: np.ndarray | None = None) -> None:
        """Adds rows that have the input columns and the label. Each counts once, or `times`."""
        hashes, labels = Hashes.of_table(table, self._columns), self._read_labels(table)
        rows, cells = map(np.asarray, _cells(self._fields, hashes, labels))
        self._sample = self._sample.plus(rows, labels, times)

        def counted(chosen: np.ndarray | slice) -> dict[str, Cells]:
            own_times = None if times is None else times[chosen]
            found = map_columns(lambda own: Cells.of_rows(own, own_times), cells[chosen].T)
            return dict(zip(self._fields, found, strict=True))

        if self._skipped and (is_known := self._skipped.has(rows)).any():
            for name, own in counted(is_known).items():
                self._known[name].append(own)
            self.add(rows, counted(~is_known))
        else:
            self.add(rows, counted(slice(None)))

    def add(self, rows: np.ndarray, cells: Mapping[str, Cells]) -> Self:
        """Adds what has been counted already."""
        self._new_rows.append(rows)
        for name, own in cells.items():
            self._cells[name].append(own)
        # Merging costs a pass over all the counts, so it waits until enough rows have piled up.
        if sum(map(len, self._new_rows)) > max(len(self._rows.hashes) // 4, _MERGE_AFTER):
            self._merge()
        return self

    def total(self) -> tuple[CountedRows, dict[str, Cells]]:
        if self._skipped and not self._sample.repeats(LabelSample.of(self._skipped)):
            for name, known in self._known.items():
                self._cells[name] += known
        self._known = {name: [Cells()] for name in self._fields}
        self._merge()
        cells = {name: own for name, (own,) in self._cells.items()}
        return self._sample.stored_in(self._rows), cells

    def _merge(self) -> None:
        def merge(name: str) -> None:
            for pieces in (self._cells[name], self._known[name]):
                pieces[:] = [Cells.plus(*pieces).commonest(_SLACK * self._fields[name].max_keys)]

        map_columns(merge, self._fields)
        self._rows, self._new_rows = self._rows.plus(*self._new_rows), []

    def _read_labels(self, table: pa.Table) -> np.ndarray:
        coded = table[self._label].combine_chunks().dictionary_encode(null_encoding="encode")
        try:
            classes = self._labels(coded.dictionary)
        except BadCell as error:
            value = coded.dictionary[error.row].as_py()
            raise InputError(
                f"{_NOT_BINARY}, but the column {self._label!r} has {value!r:.60}."
            ) from None
        return classes.to_numpy().astype(np.int64).take(coded.indices)


def _cells(
    fields: Mapping[str, TargetStats], hashes: Hashes, labels: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    rows, keys = hashes.rows(), hashes.keys(own.reads(name) for name, own in fields.items())
    return rows, cell_of(keys, fold_of(rows)[:, None], labels[:, None])
