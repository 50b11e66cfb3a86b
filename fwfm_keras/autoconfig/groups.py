"""Finds the ids of requests and sessions, whose rows must not be divided by the split."""

from collections.abc import Iterable

import numpy as np

from fwfm_keras.autoconfig import names
from fwfm_keras.autoconfig.names import is_named
from fwfm_keras.autoconfig.survey import Column, Survey

_FEWEST_GROUPS = 32
_MOST_ROWS, _MOST_ROWS_IF_NAMED = 50, 500
_LONGEST_SECONDS = 6 * 3600


def find_groups(log: Survey, ids: Iterable[Column], seconds: np.ndarray | None) -> list[str]:
    """Returns the ids that have a few rows and never come again, with the widest one first.

    Args:
        log: the log.
        ids: the columns that are read as ids.
        seconds: the time of each sampled row, if it is known.
    """
    groups = [column for column in ids if _is_group(log, column, seconds)]
    # If one group's rows stand together, the file is in order. An id that is then spread all over
    # it comes again, as a search query does, whatever its name says.
    groups = [column for column in groups if not _is_spread(log, column)] or groups
    groups.sort(key=lambda one: (is_named(one.name, names.OCCASION), log.rows_per_value(one)))
    return [column.name for column in reversed(groups)]


def _is_group(log: Survey, column: Column, seconds: np.ndarray | None) -> bool:
    if len(column.values) <= _FEWEST_GROUPS or log.is_row_id(column):
        return False
    size = log.rows_per_value(column)
    # Without times, only the name tells a session from a user in a file that is sorted by it.
    if is_named(column.name, names.OCCASION):
        return size <= _MOST_ROWS_IF_NAMED and _are_alike(log, column, size, 20)
    if is_named(column.name, names.ENTITY) or size > _MOST_ROWS or column.is_filled.mean() < 0.9:
        return False
    if seconds is not None:
        longest = min(_LONGEST_SECONDS, 0.01 * (np.nanmax(seconds) - np.nanmin(seconds)))
        return bool(np.mean(_gaps(column, seconds) <= longest) > 0.98)
    # A copy of a row may be anywhere in the file.
    is_close = _gaps(column, log.places) <= min(3 * size, 0.05 * log.rows)
    are_together = bool(is_close.mean() > 0.8 * log.first_deliveries**2)
    return are_together and _are_alike(log, column, size, 2)


def _is_spread(log: Survey, column: Column) -> bool:
    gaps = _gaps(column, log.places)
    return bool(np.count_nonzero(gaps > 0.05 * log.rows) > 0.75 * len(gaps))


def _gaps(column: Column, positions: np.ndarray) -> np.ndarray:
    """Returns how far each row is from the first one that has its value."""
    _, first = np.unique(column.codes, return_index=True)
    firsts = first[column.codes]
    is_repeat = column.is_filled & (firsts != np.arange(len(firsts)))
    return np.abs(positions - positions[firsts])[is_repeat]


def _are_alike(log: Survey, column: Column, size: float, times: float) -> bool:
    """Checks that the groups have similar sizes. Among users, a few have most of the rows."""
    mean = log.originals * column.is_filled.mean() / len(column.values)
    return not column.is_counted or size <= times * mean
