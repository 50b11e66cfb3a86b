"""Reads times from text, in TensorFlow ops."""

import re
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from fwfm_keras.data.instants import LAST_SECOND

HOUR, DAY = 3600, 86400
# The `format` of a column that counts days from the end of 1899, as Excel and its like do.
SPREADSHEET = "spreadsheet"

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH_NAME = rf"(?P<month_name>(?i:{'|'.join(_MONTHS)}))[a-zA-Z]*"
_WEEKDAY_NAME = rf"(?i:{'|'.join(day[:3] for day in WEEKDAYS)})[a-zA-Z]*"
_OFFSET = r"(?P<offset_hours>[-+]\d\d)(?::?(?P<offset_minutes>\d\d))?"
# `~` stands for `?` where separators make a leading zero optional.
_CODES = {
    "%Y": r"(?P<year>\d{4})",
    "%y": r"(?P<year>\d\d)",
    "%m": r"(?P<month>0~[1-9]|1[0-2])",
    "%b": _MONTH_NAME,
    "%B": _MONTH_NAME,
    "%d": r"(?P<day>0~[1-9]|[12]\d|3[01])",
    "%a": _WEEKDAY_NAME,
    "%A": _WEEKDAY_NAME,
    "%H": r"(?P<hour>[01]~\d|2[0-3])",
    "%I": r"(?P<hour>0~[1-9]|1[0-2])",
    "%p": r"(?P<half>[AaPp])\.?[Mm]\.?",
    "%M": r"(?P<minute>[0-5]~\d)",
    "%S": r"(?P<second>[0-6]~\d(?:[.,]\d+)?)",
    "%z": f"(?:Z|{_OFFSET})",
    "%Z": "(?:Z|UTC|GMT)",
}
_ISO = (
    "{%Y}[-/]{%m}[-/]{%d}(?:[Tt ]{%H}(?::{%M}(?::{%S})?)?".format_map(_CODES).replace("~", "?")
    # Go adds the zone's abbreviation after the offset, and Java adds its name in brackets.
    + rf" ?(?:(?i:Z|UTC|GMT)|{_OFFSET}(?: [A-Z]{{3,5}})?)?(?:\[[\w/+-]+\])?)?"
)
_NUMBER = r"\d{1,19}(?:\.\d*)?(?:[eE]\+?\d\d?)?"
_ZERO, NAN = np.float64(0), np.float64("nan")


class Times(NamedTuple):
    """What a vector of texts says. Both attributes are float64.

    Attributes:
        clock: the time as it is written, in seconds since 1970, or NaN if the text is no time.
        offset: how many seconds that clock is ahead of UTC. It is 0 if the text does not say.
    """

    clock: tf.Tensor
    offset: tf.Tensor


def check_format(format: str) -> None:
    """Raises a ValueError unless `read` can follow the format."""
    if format == SPREADSHEET:
        return
    codes = re.findall("%.?", _without_fraction(format))
    if unknown := [code for code in codes if code not in _CODES]:
        raise ValueError(
            f"{format!r} has {unknown[0]}, which is not supported. A format may have "
            f"{', '.join(_CODES)}, and .%f after %S"
        )
    years, months, days, hours, minutes, seconds, halves, offsets = (
        sum(code[1] in letters for code in codes)
        for letters in ("Yy", "mbB", "d", "HI", "M", "S", "p", "z")
    )
    if not years == months == days == 1 or max(hours, minutes, seconds, halves, offsets) > 1:
        raise ValueError(
            f"{format!r} needs %Y or %y, a month and %d once each, and may repeat no other part. "
            "For example, 14102109 is '%y%m%d%H'"
        )
    if "%I" in codes and not halves:
        raise ValueError(f"{format!r} has %I, the hour of a 12-hour clock, so it needs %p too")


def read(texts: tf.Tensor, format: str | None) -> Times:
    """Reads a vector of trimmed texts. A time with no hour is at midnight."""
    if format is None:
        return _either(_read_dates(texts, _ISO), _read_epochs(texts))
    if format == SPREADSHEET:
        declared = _read_serial_days(texts)
    else:
        declared = _read_dates(texts, _pattern(format))
    if re.match("%Y.%d", format):  # ISO 8601 would swap the day and the month of a bad cell.
        return declared
    # A typed column of the same times, as in Parquet, comes as ISO 8601 whatever the format.
    return _either(declared, _read_dates(texts, _ISO))


def has_hour(texts: tf.Tensor, format: str | None) -> tf.Tensor:
    """Returns whether each text that `read` can read gives more than a date."""
    if format is None:
        return ~tf.strings.regex_full_match(texts, r"\d+[-/]\d+[-/]\d+")
    return tf.fill(tf.shape(texts), "%H" in format or "%I" in format)


def _either(first: Times, second: Times) -> Times:
    failed = tf.math.is_nan(first.clock)
    return Times(*(tf.where(failed, b, a) for a, b in zip(first, second, strict=True)))


def _read_epochs(texts: tf.Tensor) -> Times:
    """Reads seconds from 1973 to 2286, and the same in milli-, micro- or nanoseconds."""
    # Nanoseconds are cut to microseconds, which float64 holds exactly.
    numbers = _read_numbers(tf.strings.regex_replace(texts, r"^(\d{15,16})\d{3}$", r"\1"))
    for _ in range(3):
        numbers = tf.where(numbers >= 1e11, numbers / 1000, numbers)
    return Times(_within(numbers, 1e8, 1e10), _ZERO)


def _read_serial_days(texts: tf.Tensor) -> Times:
    """Reads days from 1927 to 2173. Spreadsheets write few digits, so seconds are rounded."""
    days = _within(_read_numbers(texts), 1e4, 1e5)
    return Times(tf.round((days - 25569) * DAY), _ZERO)


def _read_numbers(texts: tf.Tensor) -> tf.Tensor:
    digits = tf.where(tf.strings.regex_full_match(texts, _NUMBER), texts, "0")
    return tf.strings.to_number(digits, tf.float64)


def _within(numbers: tf.Tensor, low: float, high: float) -> tf.Tensor:
    return tf.where((numbers >= low) & (numbers < high), numbers, NAN)


def _without_fraction(format: str) -> str:
    """%S takes a fraction in any format, since many writers leave out a fraction of zero."""
    return re.sub("%S[.,]%f", "%S", format)


def _pattern(format: str) -> str:
    """Returns a format as a regular expression with named groups."""
    format = _without_fraction(format)
    optional = "" if re.search("%[YymdHIMS]%[YymdHIMS]", format) else "?"
    return "".join(
        _CODES[piece].replace("~", optional)
        if piece in _CODES
        else re.escape(piece).replace(r"\ ", " +")  # Some writers pad a day with a space.
        for piece in re.split("(%.)", format)
    )


def _read_dates(texts: tf.Tensor, pattern: str) -> Times:
    rows = tf.where(tf.strings.regex_full_match(texts, pattern))
    groups = _groups(tf.gather(texts, rows[:, 0]), pattern)

    def number(name: str) -> tf.Tensor:
        if name not in groups:
            return _ZERO
        return tf.strings.to_number(tf.where(groups[name] == "", "0", groups[name]), tf.float64)

    if "second" in groups:
        groups["second"] = tf.strings.regex_replace(groups["second"], ",", ".")
    month, hour = number("month"), number("hour")
    if "month_name" in groups:
        is_named = tf.strings.lower(groups["month_name"])[:, None] == tf.constant(_MONTHS)
        month = tf.cast(tf.argmax(tf.cast(is_named, tf.int32), axis=1) + 1, tf.float64)
    if "half" in groups:
        is_afternoon = tf.strings.lower(groups["half"]) == "p"
        hour = hour % 12 + 12 * tf.cast(is_afternoon, tf.float64)
    clock = _days_since_1970(number("year"), month, number("day")) * DAY
    clock += hour * HOUR + number("minute") * 60 + tf.minimum(number("second"), LAST_SECOND)

    offset = tf.zeros(tf.shape(clock), tf.float64)
    if "offset_hours" in groups:
        ahead = tf.abs(number("offset_hours")) * HOUR + number("offset_minutes") * 60
        is_behind = tf.strings.regex_full_match(groups["offset_hours"], "-.*")
        offset = tf.where(is_behind, offset - ahead, ahead)
    nothing = tf.fill(tf.shape(texts), NAN)
    return Times(*(tf.tensor_scatter_nd_update(nothing, rows, part) for part in (clock, offset)))


def _groups(texts: tf.Tensor, pattern: str) -> dict[str, tf.Tensor]:
    """Returns the text of each named group, for texts that match. There are at most nine."""
    numbers = re.compile(pattern).groupindex
    rewrite = "|".join(f"\\{number}" for number in numbers.values())
    listed = tf.strings.regex_replace(texts, f"^(?:{pattern})$", rewrite, replace_global=False)
    pieces = tf.raw_ops.StringSplitV2(input=listed, sep="|").values
    columns = tf.unstack(tf.reshape(pieces, [-1, len(numbers)]), axis=1)
    return dict(zip(numbers, columns, strict=True))


def _days_since_1970(year: tf.Tensor, month: tf.Tensor, day: tf.Tensor) -> tf.Tensor:
    """Counts days in the Gregorian calendar. Two-digit years are 1969 to 2068, as in POSIX."""
    year = tf.where(year < 100, (year + 31) % 100 + 1969, year)
    # A year that starts in March has its leap day last, and 153 days in every five months.
    year -= tf.cast(month < 3, tf.float64)
    before_month = (153 * ((month + 9) % 12) + 2) // 5
    return 365 * year + year // 4 - year // 100 + year // 400 + before_month + day - 719469
