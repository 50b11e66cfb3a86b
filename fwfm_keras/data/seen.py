"""The record of which rows a version has learned from."""

from collections.abc import Collection, Iterable
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa
import pydantic

from fwfm_keras.data.fingerprints import ColumnHashes, scramble
from fwfm_keras.store.lineage import Record

# The size of a run's own sample, and the size and number of those that a warm start inherits.
_OWN_ROWS, _INHERITED_ROWS, _INHERITED_RUNS = 65_536, 1024, 30
_SIGMAS = 4


class RowSample(pydantic.BaseModel, frozen=True, ser_json_bytes="base64", val_json_bytes="base64"):
    """Counts every row whose hash is at most `limit`, so two samples pick the same rows.

    This is a bottom-k sketch: `limit` falls as far as is needed to bound the number of hashes.
    """

    packed_hashes: bytes = b""
    packed_counts: bytes = b""
    limit: int = 2**64 - 1

    @classmethod
    def of(cls, hashes: np.ndarray, size: int = _OWN_ROWS) -> Self:
        return cls._lowest(*np.unique(hashes, return_counts=True), cls().limit, size)

    @property
    def hashes(self) -> np.ndarray:
        return np.frombuffer(self.packed_hashes, "<u8")

    @property
    def counts(self) -> np.ndarray:
        return np.frombuffer(self.packed_counts, "<u4")

    def merged(self, *others: Self, size: int = _OWN_ROWS) -> Self:
        """Returns the sample of all the samples' rows together."""
        samples = (self, *others)
        hashes, at = np.unique(np.concatenate([s.hashes for s in samples]), return_inverse=True)
        counts = np.bincount(at, np.concatenate([s.counts for s in samples]))
        return self._lowest(hashes, counts, min(s.limit for s in samples), size)

    def fraction_of(self, rows: Self) -> float:
        """Estimates the fraction of some other rows that are copies of these."""
        limit = np.uint64(min(self.limit, rows.limit))
        own, theirs = self.counts[self.hashes <= limit], rows.counts[rows.hashes <= limit]
        if not (len(own) and len(theirs)):
            return 0.0
        matched = np.average(np.isin(rows.hashes[: len(theirs)], self.hashes), weights=theirs)
        # Dividing by the common factor undoes a log that was delivered several times.
        own, theirs = own // np.gcd.reduce(own), theirs // np.gcd.reduce(theirs)
        # A fresh row matches by chance as often as one of these rows matches another (Good-Turing).
        chance = (own[own > 1].sum() + 1) / (own.sum() + 2)
        chance = max(chance, self._twin_rate())
        error = np.sqrt(chance * (1 - chance) * (1 / theirs.sum() + 2 / own.sum()))
        excess = matched - chance
        return float(excess / (1 - chance)) if excess > _SIGMAS * error else 0.0

    def _twin_rate(self) -> float:
        """Returns the largest fraction of one label's rows that are here with another label too.

        In a log of weighted totals no row repeats, and only this shows that its values are few.
        """
        _, at, alike = np.unique(self.hashes >> 8, return_inverse=True, return_counts=True)
        labels = (self.hashes & 0xFF).astype(int)
        # The added rows keep a rare label from deciding.
        return float(np.max(np.bincount(labels, alike[at] > 1) / (np.bincount(labels) + 10)))

    @classmethod
    def _lowest(cls, hashes: np.ndarray, counts: np.ndarray, limit: int, size: int) -> Self:
        if len(hashes) > size:
            limit = min(limit, int(hashes[size - 1]))
        kept = hashes <= np.uint64(limit)
        return cls(
            packed_hashes=hashes[kept].astype("<u8").tobytes(),
            packed_counts=counts[kept].clip(max=2**32 - 1).astype("<u4").tobytes(),
            limit=limit,
        )


class Seen(Record):
    """Records a sample of the rows that a version has learned from, as hashes.

    A row is known by its values, so renaming, sorting or converting a file does not hide it.
    `Seen.of(version)` returns the record, or None if the version has none.

    Attributes:
        columns: the model's input columns, which are hashed together with the label.
        samples: the run's own rows, and then those of the runs that it warm-started from.

    Example:
        >>> columns = {"site": "token", "ad": "token", "user": "token", "click": "number"}
        >>> logs = (fk.data.generate_clicks(1000, seed) for seed in (0, 1))
        >>> old, new = (list(fk.data.to_batches(log, columns)) for log in logs)
        >>> seen = Seen.record(old, ["site", "ad", "user"], "click")
        >>> [seen.fraction(seen.hashes(rows[0], "click")) for rows in (old, new)]
        [1.0, 0.0]
    """

    FILE: ClassVar[str] = "assets.extra/seen.json"

    columns: list[str]
    samples: list[RowSample]

    @classmethod
    def record(
        cls,
        batches: Iterable[pa.RecordBatch],
        columns: Iterable[str],
        label: str,
        base: Self | None = None,
    ) -> Self:
        """Makes the record of a run that learned from these rows, on top of the model `base`."""
        columns = list(columns)
        return cls.from_sample(sample_rows(batches, columns, label), columns, base)

    @classmethod
    def from_sample(cls, rows: RowSample, columns: Iterable[str], base: Self | None = None) -> Self:
        """As `record`, for rows that were sampled already, as by `ClickLog.sample`."""
        columns = sorted(columns)
        earlier = base.samples[:_INHERITED_RUNS] if base and base.columns == columns else []
        inherited = [sample.merged(size=_INHERITED_ROWS) for sample in earlier]
        return cls(columns=columns, samples=[rows, *inherited])

    def hashes(self, batch: pa.RecordBatch, label: str) -> np.ndarray:
        """Hashes rows that have the model's columns, read as it reads them, and a numeric label."""
        return _hashes(batch, self.columns, label)

    def fraction(self, hashes: np.ndarray) -> float:
        """Estimates the fraction of some rows that the version has learned from.

        It is 0 unless more rows match than would by chance, as they do in a log of few values.
        """
        return self.fraction_of(RowSample.of(hashes))

    def fraction_of(self, rows: RowSample) -> float:
        """As `fraction`, for a sample of the rows."""
        return max(sample.fraction_of(rows) for sample in self.samples)

    def unseen(self, hashes: np.ndarray) -> np.ndarray:
        """Returns a mask of the rows on which the version can be judged fairly.

        That is all of them if `fraction` is 0, and otherwise those that the sample shows to be new.
        """
        rows = RowSample.of(hashes)
        for sample in self.samples:
            if sample.fraction_of(rows):
                return (hashes <= np.uint64(sample.limit)) & ~np.isin(hashes, sample.hashes)
        return np.ones(len(hashes), bool)


def sample_rows(
    batches: Iterable[pa.RecordBatch], columns: Iterable[str], label: str, size: int = _OWN_ROWS
) -> RowSample:
    """Returns the sample of some labelled rows, in one pass and in bounded memory."""
    columns = list(columns)
    return sample_hashes((_hashes(batch, columns, label) for batch in batches), size)


def sample_hashes(pieces: Iterable[np.ndarray], size: int = _OWN_ROWS) -> RowSample:
    """As `sample_rows`, for the `row_hashes` of each batch."""
    sample, waiting = RowSample(), np.empty(0, np.uint64)
    for hashes in pieces:
        waiting = np.concatenate([waiting, hashes[hashes <= np.uint64(sample.limit)]])
        if len(waiting) > size:
            sample, waiting = sample.merged(RowSample.of(waiting, size), size=size), waiting[:0]
    return sample.merged(RowSample.of(waiting, size), size=size)


def row_hashes(hashes: ColumnHashes, columns: Collection[str], label: str) -> np.ndarray:
    # The last byte is the label's, so that rows which differ only in it are sampled together.
    return scramble(hashes.of(columns)) << 8 | hashes.of([label]) & 0xFF


def _hashes(batch: pa.RecordBatch, columns: Collection[str], label: str) -> np.ndarray:
    return row_hashes(ColumnHashes(batch, {*columns, label}), columns, label)
