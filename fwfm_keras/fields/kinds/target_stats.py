"""A field that says how often a value, or a combination of values, was seen and clicked."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
import pydantic
import tensorflow as tf

from fwfm_keras.fields import bands
from fwfm_keras.fields.base import FIRST_ID, MISSING, Encoded, Fitted, Kind, Lookup, Part
from fwfm_keras.fields.cells import ByFold, Cells, sums
from fwfm_keras.fields.folds import FOLDS, visible
from fwfm_keras.fields.packing import Integers, SortedIntegers, packed, unpacked

# An id that fewer training rows have is left untrained, and its nearest neighbour stands in.
_FEWEST_ROWS = 10


@pydantic.dataclasses.dataclass(frozen=True)
class TargetStats(Kind):
    """Tells the model how often a value, or a combination of values, was seen and clicked.

    The id is a band of the count, joined with a band of the click rate. The statistics are
    cross-fitted, so the label of a row that `adapt` has seen never reaches that row's own id.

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
        return bands.SIZE


class FittedTargetStats(Fitted):
    """The id of each key, and the counts that training needs.

    Attributes:
        keys: the keys that were seen.
        ids: the id that each of them has for a new row.
        substitutes: for each id, itself if training rows have it, and else the nearest such id.
        cells: what `Cells` holds. It is empty in an export.
        counts: likewise.
    """

    field: TargetStats
    keys: SortedIntegers
    ids: Integers
    substitutes: list[int]
    cells: SortedIntegers = b""
    counts: Integers = b""

    @classmethod
    def learn(cls, name: str, field: TargetStats, counts: pa.Table) -> Self:
        cells = Cells.of_table(counts).commonest(field.max_keys)
        found = cells.by_fold()
        trained = np.bincount(_fold_ids(found), found.rows, FIRST_ID + bands.SIZE)
        substitutes = bands.nearest(trained >= min(_FEWEST_ROWS, trained.max()))
        rows, clicks = sums(found.rows, found.starts), sums(found.clicks, found.starts)
        ids = bands.band_ids(rows, clicks, _rate(rows.sum(), clicks.sum()))
        return cls(
            name=name,
            field=field,
            keys=packed(found.keys[found.starts]),
            ids=packed(substitutes[ids]),
            substitutes=substitutes.tolist(),
            cells=packed(cells.cells),
            counts=packed(cells.counts),
        )

    @classmethod
    def encode(cls, group: Sequence[Self], raw: tf.Tensor, lookup: Lookup) -> Encoded:
        return Encoded(lookup(raw, np.arange(len(group))))

    def entries(self) -> tuple[np.ndarray, np.ndarray]:
        return unpacked(self.keys), unpacked(self.ids)

    def fold_entries(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns each key and fold that has counted rows, with the id that those rows get."""
        found = self.counted().by_fold()
        return found.keys, found.folds, _fold_ids(found)

    def counted(self) -> Cells:
        return Cells(unpacked(self.cells), unpacked(self.counts))

    def for_serving(self) -> Self:
        return self.model_copy(update={"cells": b"", "counts": b""})

    def parts(self) -> list[Part]:
        return [Part(self.name, bands.SIZE)]

    def labels(self, part: Part) -> Sequence[str]:
        return bands.labels()

    def stand_ins(self, part: Part) -> Mapping[int, int]:
        pairs = enumerate(self.substitutes)
        return {own: other for own, other in pairs if own != other and own != MISSING}

    def samples(self) -> list[Any]:
        return []  # It holds only hashes.


def _fold_ids(found: ByFold) -> np.ndarray:
    """Returns the id of the counted rows in each fold of each key."""
    # Even the mean rate comes only from the folds that a row may see.
    totals = (np.bincount(found.folds, own, FOLDS) for own in (found.rows, found.clicks))
    means = _rate(*(visible(own, np.array([0])) for own in totals))
    rows, clicks = visible(found.rows, found.starts), visible(found.clicks, found.starts)
    return bands.band_ids(rows, clicks, means[found.folds])


def _rate(rows: Any, clicks: Any) -> Any:
    return (clicks + 0.5) / (rows + 1)
