"""Checks a log's labels and weights, and works out which rows count for each label."""

from typing import Any

import numpy as np
import pyarrow as pa

from fwfm_keras.data.columns import Chunk, refuse
from fwfm_keras.data.labels import BLANK_LABEL, are_blank, with_blanks

_A_RATE = (
    "{} looks like a rate, but `data.trials` needs a count. For a rate, name the trials' column in "
    "`data.weight` instead."
)


class Outcomes:
    """Turns the labels of one file into float32, a batch at a time.

    A label is NaN where a row does not count for it. In an aggregated log it stays a count or
    a rate, until `totals.expanded` makes it 0 or 1.

    Args:
        data: the `data` section of a configuration.
        task: the task of its labels.
        takes_rates: whether a label may be between 0 and 1, though `data.rates` is not set.
        allow_blanks: whether the primary label may be blank, as the others may.
    """

    def __init__(self, data: Any, task: Any, takes_rates: bool, allow_blanks: bool) -> None:
        self._data, self._is_first = data, True
        self._required = None if allow_blanks else data.label
        self._readers = {
            name: task.label_reader(data.positive_label_of(name), None) for name in data.labels
        }
        if takes_rates:
            self._readers = {name: own.or_rates() for name, own in self._readers.items()}

    def __call__(self, batch: pa.RecordBatch, chunk: Chunk) -> pa.RecordBatch:
        data = self._data
        if data.weighted_by:
            noun = "number of trials" if data.trials else "weight"
            bad = ~(batch[data.weighted_by].to_numpy() >= 0)
            _refuse(chunk, data.weighted_by, bad, f"the {noun} {{}} is not 0 or more.")
        found: dict[str, np.ndarray] = {}
        for name, label in data.labels.items():
            if data.counts_rows:
                found[name] = self._totals(batch, chunk, name)
            else:
                found[name] = self._values(batch, chunk, name, found.get(label.given))
        self._is_first = False
        return with_columns(batch, found)

    def _values(
        self, batch: pa.RecordBatch, chunk: Chunk, name: str, given: np.ndarray | None
    ) -> np.ndarray:
        cells, reader = batch[name], self._readers[name]
        if name == self._required:
            return np.asarray(chunk.convert(name, lambda _: reader(cells)))
        skipped = are_blank(cells) if given is None else are_blank(cells) | ~(given > 0)
        return np.asarray(chunk.convert(name, lambda _: with_blanks(reader, cells, skipped)))

    def _totals(self, batch: pa.RecordBatch, chunk: Chunk, name: str) -> np.ndarray:
        data = self._data
        values, trials = batch[name].to_numpy(), batch[data.weighted_by].to_numpy()
        if name == self._required:  # Tools write the rate of no trials, 0 / 0, as a blank.
            _refuse(chunk, name, np.isnan(values) & (trials > 0), BLANK_LABEL)
            values = np.nan_to_num(values)
        if data.rates:
            _refuse(chunk, name, (values < 0) | (values > 1), "the rate {} is not from 0 to 1.")
            return values
        _refuse(chunk, name, values < 0, "the count {} is not 0 or more.")
        problem = f"the count {{}} is more than this row's trials, in {data.trials!r}."
        _refuse(chunk, name, values > trials, problem)
        if name == data.label and self._is_first and not (values > 1).any():
            _refuse(chunk, name, (values % 1 > 0) & (trials % 1 == 0).all(), _A_RATE)
        return values


def with_columns(batch: pa.RecordBatch, numbers: dict[str, np.ndarray]) -> pa.RecordBatch:
    """Returns the batch with other float32 values in some of its columns."""
    for name, values in numbers.items():
        column = pa.array(values.astype(np.float32, copy=False))
        batch = batch.set_column(batch.schema.get_field_index(name), name, column)
    return batch


def _refuse(chunk: Chunk, name: str, bad: np.ndarray, problem: str) -> None:
    chunk.convert(name, lambda raw: refuse(bad, raw, problem))
