"""A field that says how often a value, or a combination of values, was seen and clicked."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
import pydantic
import tensorflow as tf

from fwfm_keras.fields.base import FIRST_ID, UNSEEN, Encoded, Fitted, Kind, Lookup, Part
from fwfm_keras.fields.cells import ByFold, Cells
from fwfm_keras.fields.evidence import BANDS, band_names, count_band, log_odds_ratio, mean_rate
from fwfm_keras.fields.folds import FOLDS, sums, visible
from fwfm_keras.fields.packing import Integers, SortedIntegers, packed, unpacked
from fwfm_keras.marks import COUNTED_MARK, NEW_MARK

_BAND_IDS, _RATE = [UNSEEN, *range(FIRST_ID, FIRST_ID + BANDS)], FIRST_ID + BANDS
# A code is the log odds ratio in steps of this size, times `_BAND_CODES`, plus the band.
_STEP, _LARGEST_RATIO, _BAND_CODES = 1 / 128, 15, 16
# In training, the lookup adds this to the code of a counted row, and subtracts it from a new row's.
# It is far above any code.
FLAG = 2**20
# A band that fewer training rows have is left untrained, and its nearest neighbour stands in.
_FEWEST_ROWS = 10
_ONLY_COPIES = (
    "The field {!r} can learn nothing, because the rows that share a value in it are alike in all "
    "the other fields too. Such rows never see each other's labels. Add a field that tells them "
    "apart, such as the time."
)


@pydantic.dataclasses.dataclass(frozen=True)
class TargetStats(Kind):
    """Tells the model how often a value, or a combination of values, was seen and clicked.

    The field's vector is an embedding of the count's band, plus a second embedding times the log
    odds of a click. The statistics are cross-fitted, so the label of a row that `adapt` has seen
    never reaches that row's own inputs.

    Args:
        of: the columns, which need not be fields. The default is the column of the field's name.
        label: the column of binary labels, which only `adapt` reads. A configuration sets it.
        max_keys: the largest number of values or combinations. The most frequent ones are kept.

    Example:
        >>> stats = fk.TargetStats(of=["user", "ad"], label="click")
        >>> encoder = fk.FieldEncoder({"site": fk.Categorical(), "user_ad": stats})
        >>> encoder.adapt(fk.data.generate_clicks(1000))
        >>> list(encoder.columns), encoder.layout.names
        (['site', 'user', 'ad'], ('site', 'user_ad'))
    """

    of: tuple[str, ...] = ()
    label: str | None = None
    max_keys: pydantic.PositiveInt = 500_000
    kind: Literal["target_stats"] = "target_stats"

    main_settings = ("of",)
    is_joint = True

    @pydantic.field_validator("of", mode="before")
    @classmethod
    def _as_names(cls, names: Any) -> Any:
        names = [names] if isinstance(names, str | int) else names
        # YAML reads a column's name such as 7 as a number.
        is_list = isinstance(names, list | tuple)
        return [str(name) if type(name) is int else name for name in names] if is_list else names

    @pydantic.field_validator("of")
    @classmethod
    def _check_distinct(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if len(set(names)) < len(names):
            raise ValueError("a column is named twice")
        return names

    def reads(self, name: str) -> tuple[str, ...]:
        return self.of or (name,)

    def estimate_size(self, distinct: int) -> int:
        return BANDS + 1


class FittedTargetStats(Fitted):
    """What a new row gets for each key, and the counts that training needs.

    The field has two slots. One has the id of the count's band, with the value 1. The other has the
    id `_RATE`, whose value is the log odds ratio. A code holds the band and that value in 16 bits.

    Attributes:
        keys: the keys that were seen.
        codes: the code that each of them has for a new row.
        bands: for each band, itself if training rows have it, and else the nearest such band.
        cells: what `Cells` holds. It is empty in an export.
        counts: likewise.
    """

    field: TargetStats
    keys: SortedIntegers
    codes: Integers
    bands: list[int]
    cells: SortedIntegers = b""
    counts: Integers = b""

    has_values = True

    @classmethod
    def learn(cls, name: str, field: TargetStats, counts: pa.Table) -> Self:
        cells = Cells.of_table(counts).commonest(field.max_keys)
        found = cells.by_fold()
        rows, clicks = sums(found.rows, found.starts), sums(found.clicks, found.starts)
        trained = np.minimum(*(_rows_by_band(found, ordered) for ordered in (False, True)))
        if len(found.keys) == len(rows) < rows.sum() / 2:  # Each key has all its rows in one fold.
            warnings.warn(_ONLY_COPIES.format(name), stacklevel=1)
        bands = _nearest_trained(trained)
        ratios = log_odds_ratio(rows, clicks, mean_rate(rows.sum(), clicks.sum()))
        return cls(
            name=name,
            field=field,
            keys=packed(found.keys[found.starts]),
            codes=packed(_codes(bands[count_band(rows)], ratios)),
            bands=bands.tolist(),
            cells=packed(cells.cells),
            counts=packed(cells.counts),
        )

    @classmethod
    def encode(cls, group: Sequence[Self], raw: tf.Tensor, lookup: Lookup) -> Encoded:
        codes = lookup(raw, np.arange(len(group)))
        flags = (codes + FLAG // 2) // FLAG
        codes -= FLAG * flags
        ones = tf.gather([NEW_MARK, 1.0, COUNTED_MARK], flags + 1)
        bands = tf.bitwise.bitwise_and(codes, _BAND_CODES - 1)
        ratios = tf.cast(codes - bands, tf.float32) * (_STEP / _BAND_CODES)
        bands = tf.where(bands == 0, [field.bands[0] for field in group], bands)
        slots = (
            [tf.gather(_BAND_IDS, bands), tf.fill(tf.shape(codes), _RATE)],
            [ones, ratios],
        )
        return Encoded(*(tf.reshape(tf.stack(pair, 2), [-1, 2 * len(group)]) for pair in slots))

    @property
    def new_key_id(self) -> int:
        """The id of the band that a key gets if it was never seen."""
        return _BAND_IDS[self.bands[0]]

    def entries(self) -> tuple[np.ndarray, np.ndarray]:
        return unpacked(self.keys), unpacked(self.codes)

    def codes_by_fold(self, ordered: bool) -> np.ndarray:
        """Returns a row for each key: a code for each fold's counted rows, then a new row's."""
        found = self.counted().by_fold()
        # Even the mean rate comes only from the folds that a row may see.
        totals = (np.bincount(found.folds, own, FOLDS) for own in (found.rows, found.clicks))
        means = mean_rate(*(visible(own, np.array([0]), ordered) for own in totals))[found.folds]
        rows, clicks = (visible(own, found.starts, ordered) for own in (found.rows, found.clicks))
        # Where a key has no rows in a fold, no label of that fold is in its counts.
        codes = np.repeat(unpacked(self.codes).astype(np.int16)[:, None], FOLDS + 1, axis=1)
        owners = np.repeat(np.arange(len(codes)), np.diff(found.starts, append=len(found.keys)))
        codes[owners, found.folds] = _codes(count_band(rows), log_odds_ratio(rows, clicks, means))
        return codes

    def counted(self) -> Cells:
        return Cells(unpacked(self.cells), unpacked(self.counts))

    def for_serving(self) -> Self:
        return self.model_copy(update={"cells": b"", "counts": b""})

    def for_coverage(self) -> Self:
        return self.model_copy(update={"bands": [0, *self.bands[1:]]})

    def parts(self) -> list[Part]:
        return [Part(self.name, BANDS + 1, length=2)]

    def labels(self, part: Part) -> Sequence[str]:
        return [*band_names(), "click rate"]

    def describe(self, ids: np.ndarray, values: np.ndarray) -> str:
        """Says what one row's two slots mean."""
        if ids[0] == UNSEEN:
            return "never seen"
        return f"{band_names()[ids[0] - FIRST_ID]}, click odds {np.exp(values[1]):.2f} of the mean"

    def stand_ins(self, part: Part) -> Mapping[int, int]:
        pairs = zip(_BAND_IDS, np.take(_BAND_IDS, self.bands).tolist(), strict=True)
        return {own: other for own, other in pairs if own != other}

    def samples(self) -> list[Any]:
        return []  # It holds only hashes.


def _codes(bands: np.ndarray, ratios: np.ndarray) -> np.ndarray:
    """The code 0, which a lookup gives for a key that it does not find, means "never seen"."""
    steps = np.rint(ratios.clip(-_LARGEST_RATIO, _LARGEST_RATIO) / _STEP).astype(np.int64)
    return np.where(bands, steps * _BAND_CODES + bands, 0)


def _rows_by_band(found: ByFold, ordered: bool) -> np.ndarray:
    bands = count_band(visible(found.rows, found.starts, ordered))
    return np.bincount(bands, found.rows, BANDS + 1)


def _nearest_trained(rows: np.ndarray) -> np.ndarray:
    """Returns the nearest trained band for each band, given the training rows in each."""
    trained = np.flatnonzero(rows >= min(_FEWEST_ROWS, rows.max()))
    return trained[np.abs(np.arange(len(rows))[:, None] - trained).argmin(axis=1)]
