"""What a model remembers of its training rows, so that a row can be compared with them."""

import base64
import dataclasses
import zlib
from typing import Any, Self

import keras
import numpy as np
import pandas as pd

from fwfm_keras.errors import InputError
from fwfm_keras.layout import FieldLayout

# How many rows are looked at, and how many quantiles of each slot are kept. Wide rows get fewer.
_MAX_ROWS, _MAX_CELLS = 2**15, 2**21
_MAX_QUANTILES, _MAX_KEPT_CELLS = 2**10, 2**17
# A field decides another if rows that agree in it hardly ever differ in the other: at most this
# fraction as often as unrelated rows do, which must be often enough to tell.
_TOLERANCE, _MIN_EVIDENCE = 0.05, 50
_MAX_COMPARISONS = 2**11


@dataclasses.dataclass(frozen=True, eq=False)
class Reference:
    """The distribution of each field. Each slot is sorted on its own, so no real row is kept.

    Attributes:
        ids: evenly spaced quantiles of each slot's ids, as `(quantiles, slots)`.
        values: their values, or None if the layout has none.
        nested: the positions `(i, j)` of fields where i decides j, as a film decides its year.
    """

    ids: np.ndarray
    values: np.ndarray | None = None
    nested: tuple[tuple[int, int], ...] = ()

    @classmethod
    def of_rows(cls, layout: FieldLayout, rows: Any) -> Self:
        """Describes encoded rows, or a seeded sample of them if they are many."""
        arrays = [np.asarray(array) for array in keras.tree.flatten(rows)]
        if not _fits(layout, arrays) or not len(arrays[0]):
            raise InputError("The reference must be encoded rows, as `encoder.encode` gives them.")
        if len(arrays[0]) > (most := rows_needed(layout)):
            chosen = np.random.default_rng(0).choice(len(arrays[0]), most, replace=False)
            arrays = [array[chosen] for array in arrays]
        ids, values = arrays[0].astype(np.int32), [v.astype(np.float32) for v in arrays[1:]]
        order = np.lexsort([array.T for array in (*values, ids)]).T
        order = order[_evenly(len(ids), _quantiles(layout))]
        kept = [np.take_along_axis(array, order, axis=0) for array in (ids, *values)]
        return cls(kept[0], kept[1] if values else None, _nested(layout, ids, values))

    @classmethod
    def uniform(cls, layout: FieldLayout) -> Self:
        """Takes all of a field's ids to be equally likely, for a model whose rows are not known."""
        count, sizes = _quantiles(layout), np.array(layout.sizes)[layout.slot_fields]
        reserved = np.where(sizes > 2, 2, 0)
        ids = reserved + (np.arange(count)[:, None] + 0.5) / count * (sizes - reserved)
        if not layout.has_values:
            return cls(ids.astype(np.int32))
        # A list has one item. A field with a single id is a scaled number, whose mean is 0.
        is_used = (np.diff(layout.slot_fields, prepend=-1) > 0) & (sizes != 3)
        is_used[layout.slots(*layout.dense)] = False  # So is a dense vector's.
        return cls(ids.astype(np.int32), np.tile(is_used, (count, 1)).astype(np.float32))

    def rows(self, most: int = _MAX_QUANTILES) -> Any:
        """Returns made-up encoded rows, in which the slots are independent of each other."""
        chosen = np.tile(_evenly(len(self.ids), most)[:, None], self.ids.shape[1])
        chosen = np.random.default_rng(0).permuted(chosen, axis=0)
        ids = np.take_along_axis(self.ids, chosen, axis=0)
        if self.values is None:
            return ids
        return {"ids": ids, "values": np.take_along_axis(self.values, chosen, axis=0)}

    def get_config(self) -> dict[str, Any]:
        values = None if self.values is None else _to_text(self.values, "<f4")
        arrays = {"slots": self.ids.shape[1], "ids": _to_text(self.ids, "<i4"), "values": values}
        return {**arrays, "nested": [list(pair) for pair in self.nested]}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        ids = _from_text(config["ids"], "<i4", config["slots"])
        values = _from_text(config["values"], "<f4", config["slots"]) if config["values"] else None
        return cls(ids, values, tuple((i, j) for i, j in config["nested"]))


def remember(model: keras.Model, rows: Any) -> None:
    """Makes these the model's reference, if they are arrays of encoded rows on its layout.

    A few more rows, as in online learning, do not replace a reference that was made of many.
    """
    arrays, layout, old = keras.tree.flatten(rows), layout_of(model), remembered(model)
    are_numbers = all(isinstance(a, np.ndarray) and a.dtype.kind in "iuf" for a in arrays)
    if not (layout and are_numbers and _fits(layout, arrays)):
        return
    if min(map(len, arrays)) == max(map(len, arrays)) >= (len(old.ids) if old else 1):
        model.reference = Reference.of_rows(layout, rows)


def remembered(model: keras.Model) -> Reference | None:
    found = getattr(model, "reference", None)
    return found if isinstance(found, Reference) else None


def layout_of(model: keras.Model) -> FieldLayout | None:
    """Returns the layout whose inputs are the model's inputs, if one of its layers has it."""
    inputs = getattr(model, "inputs", None) or []
    layouts = (getattr(layer, "layout", None) for layer in model.layers)
    return next((x for x in layouts if isinstance(x, FieldLayout) and _fits(x, inputs)), None)


def rows_needed(layout: FieldLayout) -> int:
    """Returns the number of rows beyond which a reference gets no better."""
    return min(_MAX_ROWS, max(_quantiles(layout), _MAX_CELLS // layout.num_slots))


def _fits(layout: FieldLayout, arrays: list[Any]) -> bool:
    shapes = [tuple(getattr(array, "shape", ()))[1:] for array in arrays]
    return shapes == [(layout.num_slots,)] * (1 + layout.has_values)


def _quantiles(layout: FieldLayout) -> int:
    return min(_MAX_QUANTILES, max(64, _MAX_KEPT_CELLS // layout.num_slots))


def _evenly(length: int, most: int) -> np.ndarray:
    """Returns at most this many evenly spaced positions."""
    count = min(length, most)
    return (2 * np.arange(count) + 1) * length // (2 * count)


def _nested(
    layout: FieldLayout, ids: np.ndarray, values: list[np.ndarray]
) -> tuple[tuple[int, int], ...]:
    """Finds the pairs of fields in which the first decides the second."""
    starts = np.cumsum((0, *layout.lengths[:-1]))
    slots = ids.astype(np.uint64)
    if values:
        slots = slots << np.uint64(32) | values[0].view(np.uint32)
    hashes = pd.util.hash_array(slots.ravel(), categorize=False).reshape(slots.shape)
    codes = np.add.reduceat(hashes, starts, axis=1)  # one number for each field's whole value
    # The copy of a row agrees with it in every field, and so is no evidence.
    firsts = np.flatnonzero(~pd.DataFrame(codes).duplicated())
    # In a sorted log, neighbours agree in the sorted field, whatever else they share.
    shuffled = np.random.default_rng(0).permutation(firsts)
    codes, is_known = codes[shuffled], ids[shuffled][:, starts] != 0
    strangers = codes[:_MAX_COMPARISONS]
    by_chance = (strangers != np.roll(strangers, 1, axis=0)).mean(axis=0)

    decides = np.zeros((layout.num_fields, layout.num_fields), bool)
    for field, own in enumerate(codes.T):
        # Id 0 stands for many values, so it cannot be expected to decide anything.
        known = np.flatnonzero(is_known[:, field])
        if len(known) < len(own) / 2:
            continue
        order = known[np.argsort(own[known], kind="stable")]
        alike = np.flatnonzero(own[order[1:]] == own[order[:-1]])
        alike = alike[_evenly(len(alike), _MAX_COMPARISONS)]
        differences = (codes[order[alike]] != codes[order[alike + 1]]).sum(axis=0)
        expected = len(alike) * by_chance
        decides[field] = (expected >= _MIN_EVIDENCE) & (differences <= _TOLERANCE * expected)
    # Of two fields that decide each other, the earlier one is taken to decide.
    return tuple((i, j) for i, j in np.argwhere(decides & ~np.tril(decides.T)).tolist())


def _to_text(array: np.ndarray, dtype: str) -> str:
    return base64.b64encode(zlib.compress(array.astype(dtype).T.tobytes())).decode()


def _from_text(text: str, dtype: str, slots: int) -> np.ndarray:
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), dtype).reshape(slots, -1).T
