"""Reads a column of numbers as a quantity, unless the numbers are ids."""

import statistics
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fwfm_keras.autoconfig import evidence, names
from fwfm_keras.autoconfig.names import is_named
from fwfm_keras.autoconfig.readings.base import FEW, Reading, fraction, matches, some
from fwfm_keras.autoconfig.survey import Column, Survey
from fwfm_keras.data.columns import BadCell
from fwfm_keras.data.numbers import find_decimal_mark, to_numbers
from fwfm_keras.errors import InputError
from fwfm_keras.fields import Bucketized, Categorical, Spline

_FINEST = 256
_BY_SPREAD = "its numbers are spread as a count or an amount is"
_BY_TREND = "close numbers have similar labels"
# One number, perhaps with a sign or a symbol beside it.
_NUMBER_LIKE = r"^[^\pL\pN]*\pN[\pN.,'\x{ff0e} ]*([eE][-+]?\d+)?[^\pL\pN]*$"
_GROUPED = r"\d{1,3}(\.\d{3})+,\d+|\d{1,3}(,\d{3})+\.\d+"
_WITH_UNIT = (
    rf"^[-+]?(\d+([.,]\d+)?|{_GROUPED}) ?\pL{{1,3}}$|^[A-Z]{{3}}\pZ-?(\d+[.,]\d\d?|{_GROUPED})$"
)
_MONEY = r"^[-+(]?(\pL{0,2}\p{Sc}\pZ?-?\d[\d.,'\pZ]*|\d[\d.,'\pZ]*\p{Sc})\)?$"
# No amount has leading zeros, or 16 digits. 12e345 is a hexadecimal id.
_ID_LIKE = r"^0\d+$|^-?\d{16,}$|^\d{2,}[eE]\d+$"


@dataclass(frozen=True)
class NumberStyle:
    """How a file writes numbers: its decimal mark and its delimiter, as far as they are known."""

    decimal: str | None
    delimiter: str | None

    def learned(self, columns: Iterable[Column]) -> "NumberStyle":
        """Returns the style with the decimal mark that most columns show."""
        numeric = (column.values for column in columns if are_numbers(column.values))
        marks = statistics.multimode(filter(None, (find_decimal_mark([one]) for one in numeric)))
        return NumberStyle(self.decimal or max(marks, default=None), self.delimiter)

    def read(self, cells: pa.Array) -> np.ndarray:
        return to_numbers(cells, self.decimal, self.delimiter).to_numpy().astype(np.float64)


def are_numbers(cells: pa.Array) -> bool:
    """Checks that all the cells are numbers, with either decimal mark, and some have digits."""
    try:
        for part in (cells[:100], cells):  # Most text fails at once.
            to_numbers(part, find_decimal_mark([part]) or ".")
    except BadCell:
        return False
    return fraction(cells, r"\d") > 0


def read_numbers(column: Column, style: NumberStyle) -> np.ndarray | None:
    """Returns the sample as numbers, if every cell of the column is one."""
    if not are_numbers(column.values):
        return None
    try:
        style.read(column.values)
    except BadCell as error:
        if style.decimal is None:
            raise InputError(f"Column {column.name!r}: {error}") from None
        return None
    return style.read(column.sample)


def as_quantity(
    column: Column, numbers: np.ndarray, labels: np.ndarray, log: Survey
) -> Reading | None:
    """In doubt it returns None, because putting ids into buckets is the costlier mistake."""
    reason = _why_quantity(column, numbers, labels, log)
    if reason is None:
        return None
    distinct = len(column.values)
    buckets = Bucketized(distinct) if Bucketized().buckets < distinct <= FEW else Bucketized()
    # A spline takes three slots to a bucket's one, and a large log has enough rows for buckets.
    return Reading(buckets if log.is_large or distinct <= 2 else Spline(), reason, numbers)


def as_spoilt_quantity(
    column: Column, style: NumberStyle, labels: np.ndarray, log: Survey
) -> Reading | None:
    """Recognises a quantity that has units or some text among its numbers, and names a cell."""
    values = column.values
    is_money = fraction(values, _MONEY) > 0.9
    if len(values) <= FEW:
        return Reading(Categorical()) if is_money else None
    if fraction(values, _WITH_UNIT) > 0.9 and fraction(values, r"[.,]| ") > 0.5:
        return Reading(None, f"a quantity, but its unit cannot be read, as in {str(values[0])!r}")
    if not is_money and fraction(values, _NUMBER_LIKE) < 0.8:
        return None
    try:
        style.read(values)
    except BadCell as error:
        bad = str(values[error.row])
    else:
        return None
    is_number = matches(column.sample, _NUMBER_LIKE)
    numbers = np.full(len(labels), np.nan)
    try:
        numbers[is_number] = style.read(column.sample.filter(is_number))
    except BadCell:
        # Addresses and versions have several marks. Amounts have one, whatever else is wrong.
        is_quantity = fraction(values, rf"^\PN*(\pN+[.,\x{{ff0e}}]\pN+|{_GROUPED})\PN*$") > 0.9
    else:
        is_quantity = _why_quantity(column, numbers, labels, log) is not None
    if not (is_money or is_quantity):
        return None
    if style.decimal and are_numbers(values):
        cause = f"the file's decimal mark is {style.decimal!r}, and {bad!r:.40} has another"
        return Reading(None, f"a quantity, but {cause}")
    return Reading(None, f"a quantity, but {bad!r:.40} is not a number")


def _why_quantity(
    column: Column, numbers: np.ndarray, labels: np.ndarray, log: Survey
) -> str | None:
    is_known = ~np.isnan(numbers)
    known, labels = numbers[is_known], labels[is_known]
    if not len(known) or fraction(column.values, _ID_LIKE):
        return None
    name = column.name
    is_measure = is_named(name, names.MEASURE) and not is_named(name, names.ID_SUFFIX)
    if is_named(name, names.VERSION) and not (is_measure or is_named(name, names.AMOUNT)):
        return None
    if (known % 1).any():
        return "numbers with decimals"
    if column.has_durations or matches(some(column.values, 100), r"[\p{Sc}%:]|day").any():
        return "amounts with a unit, or durations"
    distinct, codes, counts = np.unique(known, return_inverse=True, return_counts=True)
    if is_named(name, names.ID) and not is_measure:
        # `gap_last_visit` only ends like an id. The numbers of real visits are evenly spread.
        is_open = is_named(name, names.OCCASION) and not is_named(name, names.ID_SUFFIX)
        if is_open and len(distinct) > FEW and _is_skewed(known):
            return _BY_TREND if _has_trend(codes, counts, labels) else None
        return None
    by_name = "named like a quantity" if is_measure or is_named(name, names.AMOUNT) else None
    if len(distinct) <= FEW:
        if _is_falling(distinct, counts) and _is_steady(codes, labels):
            return _BY_SPREAD
        return by_name if len(distinct) > 2 else None
    if log.is_row_id(column) and _is_counter(known, log):
        return None
    is_gradual = counts.mean() < 2 or _is_smooth(counts)
    # Amounts such as gains and fees are mostly zero, and the rest cluster on a few round ones.
    is_seldom_set = len(distinct) <= _FINEST and np.mean(known == 0) > 0.5
    if (is_gradual or is_seldom_set) and _is_humped(known[codes != counts.argmax()]):
        return _BY_SPREAD
    if _has_trend(codes, counts, labels):
        by_order = _BY_TREND
    elif is_gradual and _is_uneven(known):
        by_order = _BY_SPREAD
    else:
        return by_name
    # Ids are often numbered by age or by popularity, but then each has an effect of its own.
    ranges = evidence.range_codes(known, min(len(distinct) // 4, _FINEST))
    are_ids = len(distinct) > _FINEST and evidence.adds_to(codes, ranges, labels)
    return by_name if are_ids else by_order


def _is_counter(numbers: np.ndarray, log: Survey) -> bool:
    """Checks whether numbers that never repeat count the rows, or rise from row to row."""
    return bool(np.ptp(numbers) < 2 * log.rows or (np.diff(numbers) > 0).mean() > 0.95)


def _has_trend(codes: np.ndarray, counts: np.ndarray, labels: np.ndarray) -> bool:
    """Checks that neighbouring ranges are on the same side of the mean label. Ids' are not."""
    # A common value takes more than its share of the ranges, but cannot take them all.
    before = np.cumsum(np.sqrt(counts)) - np.sqrt(counts)
    _, ranges = np.unique((FEW * before / (before[-1] + 1)).astype(int), return_inverse=True)
    means = np.bincount(ranges[codes], labels) / np.bincount(ranges[codes])
    ranks = np.unique(means, return_inverse=True)[1].astype(np.float64)
    ranks -= ranks.mean()
    return bool(ranks[1:] @ ranks[:-1] * np.sqrt(len(ranks)) > evidence.CLEAR * (ranks @ ranks))


def _is_falling(distinct: np.ndarray, counts: np.ndarray) -> bool:
    """Checks that the numbers start at 0 or 1, and get rarer with each of the first steps."""
    is_from_start = len(distinct) > 6 and distinct[0] in (0, 1) and distinct[6] == distinct[0] + 6
    return bool(is_from_start and (np.diff(counts[:6]) < 0).all())


def _is_steady(codes: np.ndarray, labels: np.ndarray) -> bool:
    """Checks that one curve predicts the label, and that a mean for each number does no better."""
    curve = np.log1p(codes) - np.log1p(codes).mean()
    curve *= np.sign(curve @ labels)
    each = evidence.predict(codes, labels)
    return evidence.is_better(curve, 0 * curve, labels, 1) and not evidence.is_better(
        each, curve, labels, 1
    )


def _is_smooth(counts: np.ndarray) -> bool:
    """Checks that neighbouring numbers are about equally common, where that can be seen best."""
    lower, upper = counts[:-1], counts[1:]
    busiest = np.argsort(lower + upper)[-FEW:]
    beyond_chance = np.abs(np.log(lower / upper)) - 2 / np.sqrt(np.minimum(lower, upper))
    return bool(np.median(beyond_chance[busiest]) < 0.3)


def _is_skewed(numbers: np.ndarray) -> bool:
    """Checks that the upper half of the numbers spreads far more widely than the lower half."""
    low, middle, high = np.quantile(numbers, [0.05, 0.5, 0.95])
    return bool(high - middle > 2 * (middle - low))


def _is_humped(numbers: np.ndarray) -> bool:
    """Checks that the numbers thin out towards both ends. A range of ids has a sharp edge."""
    lowest, first, middle, third, high, highest = np.quantile(
        numbers, [0, 0.25, 0.5, 0.75, 0.99, 1]
    )
    rises = first - lowest > 1.5 * (middle - first) > 0
    return bool(len(numbers) > 200 and rises and highest - high > (third - first) / 2)


def _is_uneven(numbers: np.ndarray) -> bool:
    """Checks that some parts of the range have far more rows than others. Hashes fill it evenly."""
    low, high = np.quantile(numbers, [0.005, 0.995])
    rows = np.histogram(numbers, 8, (low, high))[0]
    return bool(np.sqrt(rows.max()) > 2 * np.sqrt(rows.min()) + evidence.CLEAR)
