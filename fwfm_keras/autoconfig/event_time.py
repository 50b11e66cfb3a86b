"""Finds the column that says when each row happened, so that the latest rows can validate."""

from collections.abc import Mapping

import numpy as np

from fwfm_keras.autoconfig import names
from fwfm_keras.autoconfig.names import is_named
from fwfm_keras.autoconfig.survey import Column, Survey
from fwfm_keras.fields.times import DAY

_EARLIEST_LOG = 788_918_400  # 1995, in seconds since 1970
_LONGEST_CYCLE = {"day": 31, "week": 53, "hour": 24}


def find_time(
    log: Survey,
    seconds: Mapping[str, np.ndarray],
    numbers: Mapping[str, np.ndarray],
    labels: np.ndarray,
) -> str | None:
    """Returns the time of the event, which is no birth, sign-up or release date.

    Args:
        log: the log.
        seconds: the sample of each column of times, as seconds since 1970.
        numbers: the sample of each column of numbers, one of which may count days or hours.
        labels: the sample of the label.
    """
    others = [column for name, column in log.columns.items() if name not in seconds]
    found = {
        name: times
        for name, times in seconds.items()
        if _could_be(name, times, others, labels) and np.nanmedian(times) > _EARLIEST_LOG
    } or {
        name: times
        for name, times in numbers.items()
        if _counts_time(name, times) and _could_be(name, times, others, labels)
    }

    def merit(name: str) -> tuple[float, ...]:
        # What has no time of day, such as the first night of a booking, is seldom the event.
        times = found[name]
        has_clock = bool(np.nanmax(times % DAY))
        return is_named(name, names.EVENT), _is_sorted(times), has_clock, np.nanmedian(times)

    return max(found, key=merit, default=None)


def _could_be(name: str, times: np.ndarray, others: list[Column], labels: np.ndarray) -> bool:
    if is_named(name, names.OTHER_TIME) or np.isnan(times).mean() > 0.01:
        return False
    if np.nanmin(times) == np.nanmax(times):
        return False
    # If the times follow the label, the latest rows are of one class, or the earlier ones are.
    late = times >= np.nanquantile(times, 0.9, method="higher")
    if not (labels[late].std() and (late.all() or labels[~late].std())):
        return False
    if is_named(name, names.EVENT):
        return True
    # All the rows of a user have one sign-up date. Those of a request have one time too, but then
    # the log is usually in the order of that time.
    is_sorted = _is_sorted(times)
    owners = [
        column
        for column in others
        if is_named(column.name, names.ENTITY)
        or not (is_sorted or column.name == name or is_named(column.name, names.OCCASION))
    ]
    return not any(_decides(owner, times) for owner in owners)


def _decides(owner: Column, times: np.ndarray) -> bool:
    """Checks whether a column of many values has the same time wherever a value repeats."""
    _, first = np.unique(owner.codes, return_index=True)
    repeats = len(times) - len(first)
    changes = np.sum(np.abs(times - times[first][owner.codes]) > 0)
    return len(first) > 32 and repeats >= max(20, 0.01 * len(times)) and changes < 0.01 * repeats


def _counts_time(name: str, numbers: np.ndarray) -> bool:
    """Recognises a day index and the like, but not a duration or the day of a month."""
    if not is_named(name, names.TIME) or is_named(name, r"\b(of|on|in|to|per)\b"):
        return False
    cycle = max((n for word, n in _LONGEST_CYCLE.items() if is_named(name, word)), default=0)
    is_index = is_named(name, r"^(timestamp|ts|(day|week|hour|time) (index|idx|id))$")
    if is_named(name, "^(day|week)$") and np.nanmax(numbers) > cycle:
        return True
    # One day's hours may be in order too, but they come again tomorrow.
    is_clock = cycle == _LONGEST_CYCLE["hour"] and np.nanmax(numbers) <= cycle
    return is_index or (_is_sorted(numbers) and not is_clock)


def _is_sorted(times: np.ndarray) -> bool:
    """Checks for rising or falling order. A few rows may be late, and a few files out of turn."""
    _, first = np.unique(times, return_index=True)
    if len(first) < 20:  # So few values are in order only if each has one unbroken run.
        steps = np.diff(times)
        return len(times) >= 20 and bool((steps >= 0).all() or (steps <= 0).all())
    steps = np.sign(np.diff(times[np.sort(first)]))
    moves = np.abs(np.diff(np.argsort(np.argsort(times, kind="stable"))))
    return bool(abs(np.nanmean(steps)) > 0.9 and np.median(moves) < 0.01 * len(times) + 1)
