"""Reads a column as times, in the format that fits all its cells."""

import contextlib
import re
import warnings
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from fwfm_keras.autoconfig import names
from fwfm_keras.autoconfig.names import is_named
from fwfm_keras.autoconfig.readings.base import FEW, Reading, fraction, some
from fwfm_keras.autoconfig.survey import Column, Survey
from fwfm_keras.errors import InputError
from fwfm_keras.fields import FieldEncoder, Timestamp
from fwfm_keras.fields.times import DAY, HOUR, SPREADSHEET

# A number is taken for a time only if it falls from 1990 to 2049.
_EARLIEST, _LATEST = 631_152_000, 2_524_608_000
_NUMBER = r"^\d+(\.\d*)?([eE]\+?\d+)?$"
_DATE = (
    r"\d\D{1,12}\d+\D{1,3}\d\d|\d\d?\W[A-Za-z]{3,9}\W+\d\d|[A-Za-z]{3}\W+\d\d?\W+\d\d|^\d{8}\D\d"
)
_PACKED = ("%Y%m%d", "%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S")
# Many ids fit these too.
_PACKED_IF_NAMED = ("%y%m%d", "%y%m%d%H", "%y%m%d%H%M", "%y%m%d%H%M%S", SPREADSHEET)
# pandas does not guess the formats of web servers' logs, of Twitter, or of China and Japan.
_UNGUESSED = ("%d/%b/%Y:%H:%M:%S %z", "[%d/%b/%Y:%H:%M:%S %z]", "%a %b %d %H:%M:%S %z %Y")
_EASTERN = tuple(f"%Y年%m月%d日{clock}" for clock in ("", " %H:%M", " %H:%M:%S"))
# A short text with a year and a time of day.
_YEAR, _CLOCK = r"^.{0,30}\b(19|20)\d\d\b.{0,45}$", r"(^|\D)[0-2]?\d:[0-5]\d"
_REGION = r" [A-Z][a-z]+/[A-Z][\w/+-]+$"
_ZONE_NAME = rf"{_REGION}| (?!GMT)[A-Z]{{1,3}}T\b"


def as_time(column: Column, log: Survey) -> Reading | None:
    if fraction(column.values, _NUMBER) >= 0.5:
        fits = _fits_of_numbers(column, log)
    elif fraction(column.values, _DATE) >= 0.5:
        fits = _fits_of_text(column)
        if not fits and min(fraction(column.values, part) for part in (_YEAR, _CLOCK)) > 0.9:
            return _left_out(str(column.values[0]), "has a format that cannot be read")
    else:
        return None
    if not fits:
        return None
    readable = [field for field in fits if _trains(field, column.values)]
    if not readable:
        return _left_out(_unreadable(fits[0], column.values), "is not one")
    seconds = {field: field.seconds(column.sample) for field in readable}
    field, *others = _tightest(seconds)
    if others:
        formats = " or ".join(sorted(repr(one.format) for one in (field, *others)))
        return Reading(None, f"times, but their format may be {formats}")
    return Reading(field, "times, whose hour and weekday become fields", seconds[field])


def _left_out(cell: str, fault: str) -> Reading:
    if zone := re.search(_ZONE_NAME, cell):
        advice = "write an offset such as -05:00"
        return Reading(None, f"times, but the zone name {zone[0][1:]!r} cannot be read; {advice}")
    return Reading(None, f"times, but {cell!r:.40} {fault}")


def _fits_of_numbers(column: Column, log: Survey) -> list[Timestamp]:
    """Returns the first format that gives likely times. Any id of the right length is an epoch."""
    has_time_name = is_named(column.name, names.TIME)
    if fraction(column.values, r"^\d{5}" if has_time_name else r"^\d{8}|[eE]") < 0.5:
        return []
    if is_named(column.name, names.ID) and not is_named(column.name, names.TIME_ID):
        return []
    cells = some(column.values, 1000)
    for format in (*_PACKED, *(_PACKED_IF_NAMED if has_time_name else ()), None):
        seconds = Timestamp(format).seconds(cells)
        likely = seconds[(seconds > _EARLIEST) & (seconds < _LATEST)]
        # One of a few values may be a placeholder.
        if len(likely) < max(0.98 * len(cells) - np.isnan(seconds).any(), 0.5 * len(cells), 1):
            continue
        if format or has_time_name or _are_epochs(likely, log.rows_per_value(column), column):
            return [Timestamp(format)]
    return []


def _are_epochs(seconds: np.ndarray, rows_per_value: float, column: Column) -> bool:
    """Checks for what ids and amounts lack: round hours, a daily rhythm, or a narrow spread."""
    span = np.ptp(seconds)
    if len(seconds) > 3 and not (seconds % (HOUR / 4)).any():
        return True
    if len(seconds) <= FEW or span < HOUR or is_named(column.name, names.AMOUNT):
        return False
    by_hour = np.bincount((seconds % DAY // HOUR).astype(int), minlength=24)
    has_rhythm = by_hour.var() > 3 * by_hour.mean()
    is_counter = rows_per_value < 1.02 and span < 2 * len(column.values)
    # The rows of one request share a time, but few logs of requests cover years.
    is_narrow = span < 365 * DAY * (10 if rows_per_value < 3 else 1) and rows_per_value < 50
    return not is_counter and bool(has_rhythm or is_narrow)


def _fits_of_text(column: Column) -> list[Timestamp]:
    """Returns the formats that read most of the cells, with the best first."""
    cells = some(column.values, 200)

    def fit(field: Timestamp) -> float:
        return float(np.isfinite(field.seconds(cells)).mean())

    if fit(Timestamp()) > 0.9:
        return [Timestamp()]
    fits = {Timestamp(): fit(Timestamp())}
    guesses = [guess for cell in some(cells, 10).to_pylist() for guess in _guesses(cell)]
    guesses += _EASTERN if fraction(cells, "年") else _UNGUESSED
    for format in dict.fromkeys(guesses):
        with contextlib.suppress(ValueError):  # It has no day, or a part that cannot be read.
            fits[Timestamp(format)] = fit(Timestamp(format))
    return sorted((field for field in fits if fits[field] >= 0.5), key=lambda field: -fits[field])


def _guesses(cell: str) -> Iterator[str]:
    """Yields pandas' guesses. It needs a year of four digits, and an hour of the morning."""
    # Where all the times are in one region, its name is a fixed part of the format.
    if region := re.search(_REGION, cell):
        yield from (guess + region[0] for guess in _guesses(cell[: region.start()]))
        return
    cell = re.sub(r"(?i)\d\d?(:\d\d(:\d\d)?(\.\d+)? ?)[ap]m\b", r"09\1AM", cell[:100])
    variants = {cell: "%Y"}
    # Versions such as 10.2.14 are no dates, so dots need a day and a month of two digits.
    date = r"\d\d?[-/]\d\d?[-/]\d\d?|\d\d\.\d\d\.\d\d|\d\d?[-/ ][A-Za-z]{3,9}[-/ ]\d\d"
    if short := re.match(rf"({date})\b", cell):
        at = short.end() - 2
        variants = {f"{cell[:at]}20{cell[at:]}": "%y", f"20{cell}": "%y"}
    for text, year in variants.items():
        for is_day_first in (False, True):
            with warnings.catch_warnings(action="ignore"), contextlib.suppress(ValueError):
                guess = guess_datetime_format(text, dayfirst=is_day_first)
                if guess and not re.match("%Y.?%d", guess):
                    yield guess.replace("%Y", year)


def _tightest(seconds: dict[Timestamp, np.ndarray]) -> list[Timestamp]:
    """Drops the formats that give the same times as another, or scatter them far more widely."""
    different = {times.tobytes(): field for field, times in reversed(seconds.items())}
    spans = {
        field: np.ptp(np.nan_to_num(seconds[field], nan=np.nanmax(seconds[field], initial=0)))
        for field in different.values()
    }
    # Dates such as 01/02 and 01/03 may be two days, or the starts of two months.
    has_clock = all("%M" in str(field.format) for field in spans)
    limit = max(5 * min(spans.values()), DAY if has_clock else 366 * DAY)
    return [field for field, span in spans.items() if span <= limit]


def _trains(field: Timestamp, cells: pa.Array) -> bool:
    if field.format is None and pc.all(pc.ascii_is_decimal(cells)).as_py():
        ends = pc.min_max(cells).values()
        if len(pc.binary_length(cells).unique()) == 1:  # Epochs between two good ones are good.
            cells = pa.array([end.as_py() for end in ends])
    try:
        FieldEncoder({"time": field}).adapt({"time": cells})
    except InputError:
        return False
    return True


def _unreadable(field: Timestamp, cells: pa.Array) -> str:
    """Returns a cell that training would refuse. A placeholder has no time, but is accepted."""
    timeless = cells.filter(np.isnan(field.seconds(cells)))
    return next(cell for cell in map(str, timeless) if not _trains(field, pa.array([cell])))
