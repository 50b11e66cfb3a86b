"""The rules that say which rows are held out for validation, and which are only copies."""

import zlib

import numpy as np
import pyarrow as pa
import pydantic
from numpy.typing import ArrayLike

from fwfm_keras.data.fingerprints import scramble

# The time of a row that has none. It is finite, because JSON has no infinity.
EARLIEST = -1e300


class _Rule(pydantic.BaseModel, frozen=True, ser_json_bytes="base64", val_json_bytes="base64"):
    """A rule that any process can apply to any batch. Its arrays of hashes are `packed`."""


class Copies(_Rule, frozen=True):
    """Names the rows that were delivered more than once, and the one delivery that counts.

    Attributes:
        contents: the hash of each such row's values, in order.
        picks: the `places` of the deliveries that count, in order.
        count: the number of the other deliveries.
        changed: the number of rows whose label is not the same in all their deliveries.
        by_time: whether rows must have the same time to be copies.
    """

    contents: bytes = b""
    picks: bytes = b""
    count: int = 0
    changed: int = 0
    by_time: bool = False

    def mask(self, marks: pa.RecordBatch) -> np.ndarray:
        """Says which rows to leave out, from each row's `content`, `time` and `place`."""
        is_repeated = _among(contents(marks, self.by_time), self.contents)
        return is_repeated & ~_among(marks["place"].to_numpy(), self.picks)


class Holdout(_Rule, frozen=True):
    """Holds out the rows after a time, and some of those at that time.

    In a log with no time column, all rows are at the same time. A row belongs to a unit, which is
    its group, or else the rows that have the same values in all the fields.

    Attributes:
        time: rows later than this are held out, and earlier rows are not.
        last_unit: a row at that time is held out if its unit's hash is no larger than this.
        scattered: units that repeat so often by chance that each of their rows is new evidence.
        fraction: the fraction of those rows at that time that is held out, by position.
        kept: units that are never held out, because they began earlier or are too large.
        by_content: whether a row's `content` stands for its `unit`, because the groups come again.
        copies: the rows that are left out of both sides.
    """

    time: float
    last_unit: int
    scattered: bytes = b""
    fraction: float = 0.0
    kept: bytes = b""
    by_content: bool = False
    copies: Copies = Copies()

    def mask(self, marks: pa.RecordBatch, start: int, key: str) -> np.ndarray:
        """Says which rows are held out.

        Args:
            marks: each row's `unit`, `content` and `time`.
            start: the position of the first row in its file.
            key: a name for the file, which varies the choice by position.
        """
        by_position = self.scattered and self.fraction
        drawn = every_nth(start, len(marks), self.fraction, key) if by_position else 0.0
        return self._held_out(marks, drawn) > 0

    def chances(self, marks: pa.RecordBatch) -> np.ndarray:
        """Returns, for each row of an aggregated log, the chance that a trial is held out."""
        return self._held_out(marks, self.fraction)

    def units(self, marks: pa.RecordBatch) -> np.ndarray:
        return marks["content" if self.by_content else "unit"].to_numpy()

    def is_scattered(self, marks: pa.RecordBatch) -> np.ndarray:
        return _among(self.units(marks), self.scattered)

    def _held_out(self, marks: pa.RecordBatch, if_scattered: ArrayLike) -> np.ndarray:
        units, times = self.units(marks), marks["time"].to_numpy()
        drawn = np.where(self.is_scattered(marks), if_scattered, units <= np.uint64(self.last_unit))
        return np.where(times == self.time, drawn, times > self.time) * ~_among(units, self.kept)


def fold_numbers(holdout: Holdout, marks: pa.RecordBatch, count: int) -> np.ndarray:
    """Divides rows into folds, and keeps together the rows that the holdout keeps together."""
    hashes = np.where(holdout.is_scattered(marks), marks["place"].to_numpy(), holdout.units(marks))
    return scramble(hashes) % np.uint64(count)


def every_nth(start: int, count: int, fraction: float, key: str) -> np.ndarray:
    """Returns a mask for `count` rows from `start`, which picks one in each `1 / fraction` rows.

    The choice depends on a row's position alone. So it is unbiased however the file is sorted, and
    appending rows does not change it. `key` varies it by file.
    """
    length = 1 / fraction
    runs = np.arange(max(int(start * fraction) - 1, 0), int((start + count) * fraction) + 2)
    first, stop = np.ceil(runs * length), np.ceil((runs + 1) * length)
    draws = (places(runs, key) >> np.uint64(32)) / 2.0**32
    chosen = (first + np.floor(draws * (stop - first))).astype(np.int64) - start
    mask = np.zeros(count, bool)
    mask[chosen[(chosen >= 0) & (chosen < count)]] = True
    return mask


def contents(marks: pa.RecordBatch, by_time: bool) -> np.ndarray:
    """Returns the hashes that are equal for a row and its copies."""
    hashes = marks["content"].to_numpy()
    if "trials" in marks.schema.names:
        hashes = scramble(hashes ^ marks["trials"].to_numpy().view(np.uint64))
    return hashes ^ scramble(marks["time"].to_numpy().view(np.uint64)) if by_time else hashes


def places(positions: np.ndarray, key: str) -> np.ndarray:
    """Hashes positions in the file that is named `key`."""
    file = np.uint64(zlib.crc32(key.encode(errors="replace")) << 32)
    return scramble(positions.astype(np.uint64) + file)


def packed(hashes: ArrayLike) -> bytes:
    return np.sort(hashes).astype("<u8").tobytes()


def _among(units: np.ndarray, members: bytes) -> np.ndarray:
    ordered = np.frombuffer(members, "<u8")
    return np.searchsorted(ordered, units, "left") < np.searchsorted(ordered, units, "right")
