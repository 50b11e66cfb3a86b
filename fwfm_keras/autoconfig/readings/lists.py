"""Reads a column as lists of items, and recognises vectors, which are no such lists."""

import dataclasses
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fwfm_keras.autoconfig import evidence
from fwfm_keras.autoconfig.readings.base import FEW, Reading, fraction, matches, some
from fwfm_keras.autoconfig.readings.vectors import as_vector
from fwfm_keras.autoconfig.survey import JOINER, Column, to_codes
from fwfm_keras.data.columns import holds
from fwfm_keras.data.sparse import NUMBER
from fwfm_keras.data.tokens import WRITTEN_LIST
from fwfm_keras.fields import MultiCategorical

# The first kind is hardly ever part of a value, and the last kind often is.
_SURE, _LIKELY, _POSSIBLE = "|^\x01\x02\x1d\x1e", ",;\t", " #/:_-&+>"
_DECIMAL = r"^[-+]?(\d*\.\d+|\d+\.?\d*[eE][-+]\d+)$"
_MOST_BYTES = 2**21
_LARGEST_PLAIN_WEIGHT = 10


class _Items(NamedTuple):
    """The items of some cells, the cell that each is in, and each cell's number of items."""

    texts: pa.Array
    rows: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, lists: pa.Array) -> "_Items":
        texts = pc.ascii_trim_whitespace(lists.flatten())
        is_item = np.asarray(pc.not_equal(texts, ""))
        rows = pc.list_parent_indices(lists).to_numpy()[is_item]
        return cls(texts.filter(is_item), rows, np.bincount(rows, minlength=len(lists)))


def as_list(column: Column, labels: np.ndarray) -> Reading | None:
    """Tries each separator that the column has. Decimals such as 1,5 must be ruled out first."""
    rows = np.flatnonzero(column.is_filled)[:: column.sample.nbytes // _MOST_BYTES + 1]
    cells, labels = column.sample.take(rows), labels[rows]
    if column.has_lists:
        unused = (mark for mark in _SURE + _LIKELY if not holds(column.values, mark.encode()))
        items = _Items.of(pc.split_pattern(cells, JOINER))
        return _reading(column, items, next(unused, JOINER), "lists")
    if fraction(cells, WRITTEN_LIST) > 0.5:
        bare = pc.replace_substring_regex(cells, r"^\w*[\[{(]|[\]})]$|np\.\w+\(|\)", "")
        items = _Items.of(pc.split_pattern_regex(bare, r"[,\s]+"))
        are_places = _are_places(cells, items)
        return None if are_places else _reading(column, items, "|", "lists in brackets")
    for separator in _SURE + _LIKELY + _POSSIBLE:
        if not holds(cells, separator.encode()):
            continue
        items = _Items.of(pc.split_pattern(cells, separator))
        if _are_places(cells, items):
            return None
        if len(items.texts) and (_are_vectors(items) or _fits(separator, cells, items, labels)):
            return _reading(column, items, separator, f"lists with {separator!r} between the items")
    return None


def as_entries(column: Column) -> Reading | None:
    """Reads the `index:value` entries of libFM and its like, if a cell has more than one index."""
    if not column.has_entries or not matches(column.values, "[ :]").any():
        return None
    # Every entry counts, so no line is cut short.
    length = min(column.most_entries, 4096)
    field = MultiCategorical(length, separator=" ", weighted=True, pooling="sum")
    entries = pc.split_pattern(some(column.values, 10_000), " ").flatten()
    return _with_tame_weights(field, entries, "entries with their values")


def are_grouped_digits(column: Column) -> bool:
    """Tells the list 123,456 from the number: a tenth of a number's groups start with a zero."""
    if fraction(column.values, r"^\d+([, ]\d{3})*$") < 1:
        return True
    grouped = column.values.filter(matches(column.values, "[, ]"))
    later = pc.split_pattern_regex(grouped, "[, ]")
    groups = pc.list_slice(later, 1).flatten().unique()
    return len(groups) < 50 or bool(matches(groups, "^0").any())


def _fits(separator: str, cells: pa.Array, items: _Items, labels: np.ndarray) -> bool:
    """Checks that the items can be learned, or that they predict, better than whole cells."""
    several = (items.lengths > 1).mean()
    if several < (0.01 if separator in _SURE else 0.1):
        return False
    if separator in _SURE:
        return True
    # Ids such as `site_12` always have the same number of parts.
    varies = np.ptp(items.lengths) > 0
    if separator in _POSSIBLE.strip() and not varies:
        return False
    whole, parts = to_codes(cells), to_codes(_without_weights(items.texts))
    # In `JPY 1500` or `12 items`, one of the two parts never changes.
    if (items.lengths == 2).all() and not np.ptp(parts.reshape(-1, 2), axis=0).all():
        return False
    are_fewer = parts.max() < whole.max() * (0.5 if separator == " " else 1)
    recur_more = evidence.known_fraction(parts) > max(evidence.known_fraction(whole) + 0.2, 0.6)
    are_easier = (are_fewer or recur_more) and separator in _LIKELY + " "
    if are_easier and varies and separator != " ":
        return True
    as_items = evidence.predict(parts, labels, rows=items.rows)
    as_cells = evidence.predict(whole, labels)
    if are_easier:
        return not evidence.is_better(as_cells, as_items, labels)
    return evidence.is_better(as_items, as_cells, labels)


def _reading(column: Column, items: _Items, separator: str, reason: str) -> Reading:
    if _are_vectors(items):
        return as_vector(column)
    tokens = _without_weights(items.texts)
    field = MultiCategorical(separator=separator, weighted=tokens is not items.texts)
    reading = _with_tame_weights(field, items.texts, reason) if field.weighted else None
    return (reading or Reading(field, reason))._replace(items=tokens)


def _with_tame_weights(field: MultiCategorical, items: pa.Array, reason: str) -> Reading:
    """Takes the logarithm of weights that are raw amounts, which would swamp the other items."""
    found = pc.extract_regex(items, rf":[-+]?(?P<weight>{NUMBER})$").drop_null()
    if (found.field("weight").cast(pa.float64()).to_numpy() <= _LARGEST_PLAIN_WEIGHT).all():
        return Reading(field, reason)
    reason += "; some weights are large, so their logarithms are used"
    return Reading(dataclasses.replace(field, log_weights=True), reason)


def _are_places(cells: pa.Array, items: _Items) -> bool:
    """Checks for short vectors that recur, as the coordinates of shops do. They work as ids."""
    is_short = items.lengths.max() <= 3
    return is_short and _are_vectors(items) and evidence.known_fraction(to_codes(cells)) > 0.9


def _are_vectors(items: _Items) -> bool:
    """Checks for numbers whose place in the cell matters: decimals, signed numbers or flags."""
    if (items.lengths > 1).mean() < 0.5 or fraction(items.texts, _DECIMAL + r"|^-?\d+$") < 0.99:
        return False
    distinct = len(items.texts.unique())
    if fraction(items.texts, _DECIMAL) > 0.2 and distinct > FEW:
        return True
    is_fixed = np.ptp(items.lengths) == 0 and items.lengths[0] > 3
    return is_fixed and (distinct == 2 or fraction(items.texts.unique(), "^-") > 0.2)


def _without_weights(texts: pa.Array) -> pa.Array:
    """Returns the tokens of `token:weight` items, and any other items as they are."""
    if fraction(texts, r"^[^:]+:[-+]?\d*\.?\d+$") < 1:
        return texts
    return pc.replace_substring_regex(texts, ":.*", "")
