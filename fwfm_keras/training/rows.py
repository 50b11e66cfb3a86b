"""Encoded rows with their labels and weights, as training and validation read them."""

import copy
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from fwfm_keras.config import Config
from fwfm_keras.config.labels import conditions
from fwfm_keras.data import ClickLog
from fwfm_keras.data.holdout import EARLIEST
from fwfm_keras.data.tensors import in_tables
from fwfm_keras.fields import FieldEncoder
from fwfm_keras.training import counted
from fwfm_keras.training.debuts import new_fractions
from fwfm_keras.training.moments import Moments
from fwfm_keras.training.record_file import RecordFile

# The number of points at which the ages of the rows are exact, and the rows that set them.
AGES, AGE_SAMPLE = 257, 2**16


class Batch(NamedTuple):
    """Some rows. With several labels, `labels` is a matrix with a column for each."""

    inputs: Any
    labels: np.ndarray
    weights: np.ndarray | None
    groups: np.ndarray | None


class Rows:
    """Holds labelled rows that are encoded once, in a temporary file.

    Args:
        config: names the label, weight and group columns.
        encoder: an adapted encoder.
        batches: what `ClickLog.batches` gives.
        training: whether the rows are to learn from. If so, non-clicks are down-sampled as
            `data.keep_negatives` says, and an aggregated log's heavy rows are cut into pieces.

    Attributes:
        labels: the labels' names. The first is the primary label.
        moments: each label's mean and variance, over the rows that count for it.

    Example:
        >>> fk.data.generate_clicks(500, num_fields=7).to_csv("log.csv", index=False)
        >>> data = {"train": "log.csv", "label": "click"}
        >>> settings = {"name": "ads", "data": data, "fields": fk.data.click_fields(7)}
        >>> config = fk.config.parse(settings | {"model": {"preset": "LR"}, "train": {"epochs": 1}})
        >>> log, encoder = fk.data.ClickLog(config), fk.FieldEncoder(config.fields)
        >>> encoder.adapt(log.batches("train"))
        >>> len(fk.training.Rows(config, encoder, log.batches("all")))
        500
    """

    def __init__(
        self,
        config: Config,
        encoder: FieldEncoder,
        batches: Iterable[pa.RecordBatch],
        training: bool = False,
    ) -> None:
        self.encoder, self._data, self.labels = encoder, config.data, tuple(config.data.labels)
        self.keep_negatives = config.data.keep_negatives if training else 1.0
        slots = (encoder.layout.num_slots,)
        self._record = np.dtype(
            [("ids", "i4", slots), ("label", "f4", (len(self.labels),) * (len(self.labels) > 1))]
            + [("values", "f4", slots)] * encoder.layout.has_values
            + [("weight", "f4")] * bool(config.data.weighted_by)
            + [("group", "u8")] * bool(config.data.group)
            + [("time", "f8")] * bool(training and config.data.time)
        )
        self._times = ClickLog(config).times
        self._discount: Callable[[np.ndarray], np.ndarray] | None = None
        self._change: Callable[[Any], Any] = lambda inputs: inputs
        self._rows_read, self._clicks = 0, 0
        self.moments = dict.fromkeys(self.labels, Moments())
        # The plain seed may have generated the log, and its draws would then pick rows by value.
        random = np.random.default_rng([config.train.seed, *b"rows"])
        encode = (encoder.out_of_fold() if training else encoder).encode
        tables = in_tables(batches, encoder.layout.num_slots)
        arrays = (self._records(table, encode(table), random) for table in tables)
        self._file = RecordFile(self._record, arrays)
        # How many rows these would be in an expanded log. That is what the L2 penalty weighs.
        self.observations = self._primary.weight if config.data.counts_rows else len(self)
        if training and config.data.counts_rows:
            pieces = counted.in_pieces(self._file, self.observations, random)
            self._file = RecordFile(self._record, pieces)
        elif training and config.data.weighted_by and "keep_negatives" in config.task.data_settings:
            self._level_classes()
        # For each vocabulary, the fraction of each id's rows in which the id was new.
        self.new_fractions: dict[str, np.ndarray] = {}
        if self.has_times and config.train.oov_rate and len(self):
            times, ages = self._ages()
            self.new_fractions = new_fractions(
                encoder,
                lambda: ((r["ids"], np.interp(r["time"], times, ages)) for r in self._file),
            )

    def __len__(self) -> int:
        return len(self._file)

    @property
    def _primary(self) -> Moments:
        return self.moments[self.labels[0]]

    @property
    def counts_rows(self) -> bool:
        return self._data.counts_rows

    @property
    def mean_weight(self) -> float:
        return self._primary.weight / len(self)

    @property
    def label_mean(self) -> float:
        return self._primary.mean

    @property
    def label_variance(self) -> float:
        return self._primary.variance

    def fraction(self, label: str) -> float:
        """The fraction of the rows' weight that counts for a label."""
        return self.moments[label].weight / self._primary.weight

    def kept(self, label: str) -> float:
        """The fraction of a label's negatives that these rows kept. Only non-clicks are dropped."""
        return self.keep_negatives if label == self.labels[0] else 1.0

    def by_label(self, labels: np.ndarray) -> dict[str, np.ndarray]:
        """Each label's column of a batch's `labels`, with NaN where a row does not count for it."""
        return dict(zip(self.labels, labels.reshape(-1, len(self.labels)).T, strict=True))

    def batches(self, size: int, random: np.random.Generator | None = None) -> Iterator[Batch]:
        """One pass, whose last batch may be short. With `random`, endless shuffled passes."""
        left = np.empty(0, self._record)
        for buffer in self._file.shuffled(random) if random else self._file:
            left = np.concatenate([left, buffer]) if len(left) else buffer
            whole = len(left) // size * size
            yield from (self._unpack(left[start : start + size]) for start in range(0, whole, size))
            left = left[whole:]
        if len(left):
            yield self._unpack(left)

    def relabelled(self, labels_of: Callable[[Any], np.ndarray]) -> "Rows":
        """A copy whose labels a function makes from the inputs.

        It keeps these labels' moments, and a label that is NaN stays so.
        """
        other = copy.copy(self)

        def labels(records: np.ndarray) -> np.ndarray:
            new = labels_of(self._unpack(records).inputs).reshape(records["label"].shape)
            return np.where(np.isnan(records["label"]), np.nan, new)

        other._file = self._rewritten("label", labels)
        return other

    @property
    def has_times(self) -> bool:
        return "time" in (self._record.names or ())

    def recent(self, recency: float) -> "Rows":
        """The same file's rows, with weights that are halved `recency` times from new to old.

        A row's age is the fraction of the rows that are later, so a stray time does no harm.
        """
        if not self.has_times:
            return self
        other = copy.copy(self)
        # Weights of 1 rather than none, so that a change of recency needs no new training graph.
        other._discount = np.ones_like
        if recency:
            times, ages = self._ages()
            other._discount = lambda own: 0.5 ** (recency * np.interp(own, times, ages))
            other._measure()
        return other

    def _ages(self) -> tuple[np.ndarray, np.ndarray]:
        sample = next(self._file.shuffled(np.random.default_rng(0)))["time"][:AGE_SAMPLE]
        fractions = np.linspace(0, 1, AGES)
        times, runs = np.unique(np.quantile(sample, fractions, method="lower"), return_inverse=True)
        return times, 1 - np.bincount(runs, fractions) / np.bincount(runs)

    def viewed(self, encoder: FieldEncoder, change: Callable[[Any], Any]) -> "Rows":
        """The same file's rows for another encoder, whose inputs `change` makes from these."""
        other = copy.copy(self)
        other.encoder, other._change = encoder, change
        return other

    def _level_classes(self) -> None:
        """Turns a larger mean weight of the non-clicks into `keep_negatives`.

        Both give the same probabilities from endless rows. But a non-click that weighs 20 is still
        one observation, and at that weight its noise would drown the clicks.
        """
        total, of_clicks = self._primary.weight, self._primary.total
        # A label that counts on non-clicks too would be distorted.
        needs_clicks = (
            self._data.label in conditions(self._data.labels, x) for x in self.labels[1:]
        )
        if not (0 < of_clicks < total and all(needs_clicks)):
            return
        ratio = (of_clicks / self._clicks) / ((total - of_clicks) / (len(self) - self._clicks))
        if ratio < 1:
            self._file = self._rewritten(
                "weight", lambda r: r["weight"] * np.where(_clicked(r), 1, ratio)
            )
            self._measure()
            self.keep_negatives *= float(ratio)

    def _rewritten(self, name: str, values: Callable[[np.ndarray], Any]) -> RecordFile:
        """A copy of the file, with new values in one column."""

        def changed(records: np.ndarray) -> np.ndarray:
            records = records.copy()
            records[name] = values(records)
            return records

        return RecordFile(self._record, map(changed, self._file))

    def _records(self, table: pa.Table, inputs: Any, random: np.random.Generator) -> np.ndarray:
        """The rows that down-sampling keeps, shuffled. It adds them to the moments."""
        data = self._data
        records = np.empty(len(table), self._record)
        for name, array in (inputs if isinstance(inputs, dict) else {"ids": inputs}).items():
            records[name] = array
        labels = np.column_stack([table[name].to_numpy() for name in self.labels])
        records["label"] = labels.reshape(records["label"].shape)
        if data.weighted_by:
            records["weight"] = table[data.weighted_by].to_numpy()
        kept = np.flatnonzero(self._down_sample(records, random))
        if data.group:
            groups = table[data.group].to_numpy()
            alone = (self._rows_read + np.arange(len(table))).astype(np.uint64)
            records["group"] = np.where(groups == "", alone, pd.util.hash_array(groups))
        if self.has_times:
            records["time"] = np.nan_to_num(self._times(table), nan=EARLIEST)
        records = records.take(random.permutation(kept))
        self._rows_read += len(table)
        self._clicks += int(np.count_nonzero(_clicked(records)))
        self._add_moments(records)
        return records

    def _down_sample(self, records: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Marks the rows to keep. In an aggregated log, it lowers the non-clicks' weights."""
        if not self._data.counts_rows:
            return _clicked(records) | (random.random(len(records)) < self.keep_negatives)
        if self.keep_negatives < 1:
            left = counted.thinned(records["weight"], self.keep_negatives, random)
            records["weight"] = np.where(_clicked(records), records["weight"], left)
        return records["weight"] > 0

    def _add_moments(self, records: np.ndarray) -> None:
        weights, columns = self._weights(records), self.by_label(records["label"])
        self.moments = {x: own.plus(columns[x], weights) for x, own in self.moments.items()}

    def _measure(self) -> None:
        self.moments = dict.fromkeys(self.labels, Moments())
        for records in self._file:
            self._add_moments(records)

    def _weights(self, records: np.ndarray) -> np.ndarray | None:
        weights = np.ascontiguousarray(records["weight"]) if self._data.weighted_by else None
        if self._discount is None:
            return weights
        discounts = self._discount(records["time"]).astype(np.float32)
        return discounts if weights is None else weights * discounts

    def _unpack(self, records: np.ndarray) -> Batch:
        columns = {name: np.ascontiguousarray(records[name]) for name in self._record.names or ()}
        ids = columns["ids"]
        inputs = {"ids": ids, "values": columns["values"]} if "values" in columns else ids
        inputs = self._change(inputs)
        return Batch(inputs, columns["label"], self._weights(records), columns.get("group"))


def _clicked(records: np.ndarray) -> np.ndarray:
    """Whether each row's primary label is not 0."""
    labels = records["label"]
    return (labels if labels.ndim == 1 else labels[:, 0]) != 0
