"""Divides rows into slices by any column: by its values, by ranges of numbers, or by dates."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fwfm_keras.data import ListColumn
from fwfm_keras.fields import Kind, Timestamp

BLANK, OTHER = "(blank)", "(other)"

_MOST_SLICES, _RANGES = 50, 5

# Each slice's name, and the positions of its rows.
Slices = Iterator[tuple[str, np.ndarray]]


def slices_of(
    column: pa.ChunkedArray, field: Kind | None = None, counts: np.ndarray | None = None
) -> Slices:
    """Slices a column of tokens or numbers. `field` is its declaration, if it has one.

    `counts` says how many rows each one stands for, in an aggregated log.
    """
    counts = np.ones(len(column)) if counts is None else counts
    if pa.types.is_floating(column.type):
        return by_range(column.to_numpy(), _RANGES, counts)
    tokens = column.cast(pa.large_string()).combine_chunks()
    if field and isinstance(field.column_type, ListColumn):
        lists = pc.split_pattern(tokens, field.column_type.separator)
        items = pc.ascii_trim_whitespace(lists.flatten())
        return _by_value(items, pc.list_parent_indices(lists), counts)
    if isinstance(field, Timestamp):
        if not np.isnan(seconds := field.seconds(column)).all():
            return _by_date(seconds)
    elif field is None and (found := _by_content(tokens, counts)):
        return found
    return _by_value(tokens, np.arange(len(tokens)), counts)


def by_range(numbers: np.ndarray, count: int, counts: np.ndarray | None = None) -> Slices:
    """Slices numbers at their quantiles, into at most `count` ranges and the blanks."""
    known = ~np.isnan(numbers)
    if known.any():
        order = np.argsort(numbers)[: known.sum()]  # NaN sorts last.
        ends = np.cumsum(np.ones(len(order)) if counts is None else counts[order])
        places = np.searchsorted(ends, (ends[-1] - 1) * (np.arange(1, count) / count), "right")
        ranges = np.searchsorted(numbers[order[places]], numbers)
        for number in np.unique(ranges[known]):
            rows = np.flatnonzero(known & (ranges == number))
            low, high = numbers[rows].min(), numbers[rows].max()
            yield f"{low:g}" + f" to {high:g}" * int(high > low), rows
    if not known.all():
        yield BLANK, np.flatnonzero(~known)


def _by_content(tokens: pa.Array, counts: np.ndarray) -> Slices | None:
    """Slices tokens as numbers or as times, if they are such and too many to list."""
    coded = tokens.dictionary_encode()
    distinct, places = coded.dictionary, coded.indices.to_numpy()
    if len(distinct) <= _MOST_SLICES:
        return None
    numbers = pd.to_numeric(distinct.to_pandas(), errors="coerce").to_numpy(float)[places]
    filled = np.asarray(pc.not_equal(distinct, ""))[places]
    if np.isfinite(numbers[filled]).mean() > 0.9:
        # Whole numbers that repeat often are ids, such as those of campaigns.
        is_quantity = (numbers % 1 > 0).any() or counts.sum() < 10 * len(distinct)
        return by_range(numbers, _RANGES, counts) if is_quantity else None
    if np.isnan(Timestamp().seconds(distinct[:_MOST_SLICES].cast(pa.string()))).mean() < 0.1:
        return _by_date(Timestamp().seconds(tokens.cast(pa.string())))
    return None


def _by_date(seconds: np.ndarray) -> Slices:
    """Slices times by the hour if they span one day, and otherwise by day, month or year."""
    times = np.floor(seconds).astype("datetime64[s]")
    days = len(np.unique(times[~np.isnat(times)].astype("datetime64[D]")))
    for unit in "h" if days == 1 else "DMY":
        periods, places = np.unique(times.astype(f"datetime64[{unit}]"), return_inverse=True)
        if len(periods) <= _MOST_SLICES:
            break
    for number, period in enumerate(periods):
        name = str(period).replace("T", " ") + ":00" * (unit == "h")
        yield BLANK if np.isnat(period) else name, np.flatnonzero(places == number)


def _by_value(tokens: pa.Array, rows: np.ndarray | pa.Array, counts: np.ndarray) -> Slices:
    """Slices by the most frequent tokens. `rows` has the row that each token belongs to."""
    coded, rows = tokens.dictionary_encode(), np.asarray(rows)
    places = coded.indices.to_numpy()
    commonest = np.argsort(-np.bincount(places, counts[rows]), kind="stable")[:_MOST_SLICES]
    for number in commonest:
        yield coded.dictionary[number].as_py() or BLANK, np.unique(rows[places == number])
    if len(rest := rows[~np.isin(places, commonest)]):
        yield OTHER, np.unique(rest)
