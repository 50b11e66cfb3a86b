"""Chooses the kind of field that suits a column, from its name and its values."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fwfm_keras.autoconfig.leaks import explained, range_codes, token_codes
from fwfm_keras.autoconfig.survey import LIST_SEPARATOR, Column, Survey
from fwfm_keras.errors import InputError
from fwfm_keras.fields import (
    Bucketized,
    Categorical,
    Field,
    FieldEncoder,
    Hashed,
    MultiCategorical,
    Timestamp,
)

_FEW = 32  # Up to this many distinct whole numbers are better treated as categories.
_HASH_BUCKETS = 1_000_000
_ID_WORDS = "id|uid|uuid|key|code|zip|postcode|sku|no|index|hash|type|category|user|item"
_AMOUNT_WORDS = "count|cnt|num|total|price|amount|cost|bid|age|days|seconds|duration|length|size"
_TIME_WORDS = "time|timestamp|datetime|ts|date|day|hour|at|when|epoch|created"
_DATES = ("%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%m/%d/%y", "%d/%m/%y")
_PLAIN_NUMBER = r"^[-+]?\d*[.,]?\d+([eE][-+]?\d+)?$"
_CLOCKS = ("", " %H:%M", " %H:%M:%S")
_PACKED_TIMES = ("%Y%m%d", "%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S")


class Guess(NamedTuple):
    """A field, or None to leave the column out, and the reason."""

    field: Field | None
    reason: str = ""


def guess_field(
    column: Column, numbers: np.ndarray | None, labels: np.ndarray, log: Survey
) -> Guess:
    """Chooses a field. `numbers` is the column's sample as numbers, if every value is a number."""
    if column.problem:
        return Guess(None, column.problem)
    if len(column.values) + bool(column.blanks) < 2:
        return Guess(None, "the same in every row" if len(column.values) else "always blank")
    if column.has_lists:
        return Guess(MultiCategorical(separator=LIST_SEPARATOR), "lists")
    if guess := _as_time(column):
        return guess
    if numbers is not None:
        guess = _as_quantity(column, numbers, labels, log)
    else:
        guess = _as_list(column) or _as_spoilt_numbers(column)
    if guess:
        return guess
    if log.is_row_id(column):
        return Guess(None, "a row id, as its values hardly ever repeat")
    if not column.is_counted:
        return Guess(Hashed(_HASH_BUCKETS), "too many values for a vocabulary")
    is_id = numbers is not None and len(column.values) > _FEW
    return Guess(Categorical(), "numbers that look like ids" if is_id else "")


def _is_named(column: Column, words: str) -> bool:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", column.name).lower()
    return bool(re.search(rf"\b({words})\b", spaced))


def _fraction(values: pa.Array, pattern: str) -> float:
    return pc.mean(pc.match_substring_regex(values, pattern)).as_py() or 0.0


def _as_time(column: Column) -> Guess | None:
    values = column.values
    formats: list[str | None] = []
    if _fraction(values, r"^\d{1,4}[-/.]\d\d?[-/.]\d{1,4}($|[T ]\d)") >= 0.5:
        formats = [None, *(date + clock for date in _DATES for clock in _CLOCKS)]
    elif _is_named(column, _TIME_WORDS) and _fraction(values, r"^[12]\d{7,18}(\.\d*)?$") == 1:
        has_century = _fraction(values, "^(19[7-9]|20[0-4])") == 1
        formats = [*(_PACKED_TIMES if has_century else ()), "%y%m%d%H", None]
    elif _is_spread_like_epochs(column):
        formats = [None]
    fitting = [format for format in formats if _reads(format, values)]
    if len(fitting) > 1 and all(format and "%m%d" not in format for format in fitting):
        return Guess(None, f"a timestamp, but its format may be {' or '.join(map(repr, fitting))}")
    if fitting:
        return Guess(Timestamp(fitting[0]), "its hour and weekday become fields")
    return None


def _is_spread_like_epochs(column: Column) -> bool:
    """Checks for Unix times that span hours or years. Ids of the same length rarely do so."""
    if _is_named(column, _ID_WORDS) or _fraction(column.values, r"^1[2-9]\d{8}(\d{3})?$") < 1:
        return False
    seconds = pc.utf8_slice_codeunits(column.values, 0, 10).cast(pa.int64()).to_numpy()
    return (
        len(seconds) > _FEW and 3600 < np.ptp(seconds) < 3e8 and np.ptp(seconds) > 2 * len(seconds)
    )


def _reads(format: str | None, values: pa.Array) -> bool:
    try:
        for some in (values[:20], values):  # most formats fail at once
            FieldEncoder({"time": Timestamp(format)}).adapt({"time": some})
    except InputError:
        return False
    return True


def _as_quantity(
    column: Column, numbers: np.ndarray, labels: np.ndarray, log: Survey
) -> Guess | None:
    """Recognises a quantity. In doubt it does not, as bucketizing ids is the costlier mistake."""
    known = numbers[~np.isnan(numbers)]
    if not len(known) or _fraction(column.values, r"^0\d+$|^\d{10,}$|^\d{2,}[eE]\d+$"):
        return None
    if (known % 1).any():
        return Guess(Bucketized(), "numbers with decimals")
    if len(column.values) <= _FEW:
        return None
    if _is_named(column, _AMOUNT_WORDS) and not _is_named(column, "id|uid|code|key|zip|type"):
        return Guess(Bucketized(), "named like a quantity")
    distinct = np.unique(known)
    is_counter = log.is_row_id(column) and np.ptp(known) < 2 * log.rows
    is_numbering = len(distinct) > max(200, np.ptp(known) / 1.2)  # as a label encoder leaves
    if is_counter or is_numbering or _is_named(column, _ID_WORDS):
        return None
    low, middle = np.quantile(known, [0.01, 0.5])
    is_packed_below = ((distinct >= low) & (distinct <= middle)).sum() > 0.8 * (middle - low)
    has_gaps_above = np.ptp(distinct) > 1.5 * len(distinct)
    if abs(low) <= 10 and is_packed_below and has_gaps_above and _is_smooth(known):
        return Guess(Bucketized(), "a long tail, like a count")
    as_ranges = explained(range_codes(numbers, Bucketized().buckets), labels)
    as_ids = explained(token_codes(column.sample), labels)
    if as_ranges > max(as_ids, 20 / len(labels)):
        return Guess(Bucketized(), "its ranges predict the label better than its single values")
    return None


def _is_smooth(numbers: np.ndarray) -> bool:
    """Checks whether neighbouring numbers are about equally common, which is not true of ids."""
    counts = np.unique(numbers, return_counts=True)[1][:_FEW]
    return bool(np.median(np.abs(np.diff(np.log(counts))) - 2 / np.sqrt(counts[1:])) < 0.3)


def _as_list(column: Column) -> Guess | None:
    """Recognises lists: text that splits into fewer distinct items than it has distinct values."""
    for separator in "|,; ":
        split = pc.split_pattern(column.values, separator)
        lengths = pc.list_value_length(split).to_numpy()
        if (lengths > 1).mean() < 0.1:
            continue
        items = pc.ascii_trim_whitespace(split.flatten())
        weighted = _fraction(items, r"^$|^[^:]+:[-+]?\d*\.?\d+$") == 1
        if weighted:
            items = pc.replace_substring_regex(items, ":.*", "")
        # A bar nearly always separates items, but a space usually does not.
        most_items = {"|": np.inf, " ": 0.5}.get(separator, 1) * len(column.values)
        if len(items.unique()) < most_items:
            field = MultiCategorical(separator=separator, weighted=weighted)
            return Guess(field, f"lists of {len(items.unique()):,} distinct items")
    return None


def _as_spoilt_numbers(column: Column) -> Guess | None:
    """Recognises decimals that have units or some text among them, which make poor tokens."""
    fraction = _fraction(column.values, r"^[-+(]?\p{Sc}? ?\pN*[.,\x{ff0e}]\pN+ ?[-)%\p{Sc}]?$")
    others = column.values.filter(pc.invert(pc.match_substring_regex(column.values, _PLAIN_NUMBER)))
    if fraction < 0.5 or not len(others):
        return None
    problem = f"some values are not numbers, such as {others[0].as_py()!r:.40}"
    if fraction > 0.9 and len(column.values) > _FEW:
        return Guess(None, f"a quantity, but {problem}")
    return Guess(Categorical(), f"tokens, since {problem}") if column.is_counted else None
