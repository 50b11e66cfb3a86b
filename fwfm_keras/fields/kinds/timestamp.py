"""A field that holds a time, which is read as its hour and its weekday."""

import datetime
import re
from collections.abc import Hashable, Sequence
from typing import Any, Literal, Self

import pyarrow as pa
import pyarrow.compute as pc
import pydantic
import tensorflow as tf

from fwfm_keras.errors import InputError
from fwfm_keras.fields.base import FIRST_ID, MISSING, UNSEEN, Encoded, Fitted, Kind, Lookup, Part

_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_BLANK = r"(?i)|na|n/a|nan|nat|null|none|\\N"
# Seconds from 1973 to 2286, and the same in milli-, micro- or nanoseconds.
_EPOCH = r"(\d{9,10})(?:\d{3}){0,3}(?:\.\d*)?"
_ISO = (
    r"(\d{4})[-/](0?[1-9]|1[0-2])[-/](0?[1-9]|[12]\d|3[01])"
    r"(?:[T ]([01]?\d|2[0-3])(?::[0-5]\d(?::[0-6]\d(?:[.,]\d+)?)?)?"
    r" ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?)?)?"
)
# `~` stands for `?` where separators make a leading zero optional.
_CODES = {
    "%Y": r"(\d{4})",
    "%y": r"(\d\d)",
    "%m": r"(0~[1-9]|1[0-2])",
    "%d": r"(0~[1-9]|[12]\d|3[01])",
    "%H": r"([01]~\d|2[0-3])",
    "%M": r"[0-5]~\d",
    "%S": r"[0-6]~\d",
}


@pydantic.dataclasses.dataclass(frozen=True)
class Timestamp(Kind):
    """Turns a time into two fields of the layout, `<name>.hour` and `<name>.weekday`.

    Args:
        format: a pattern of `%Y` or `%y`, `%m`, `%d`, `%H`, `%M`, `%S` and plain text, such as
            `%y%m%d%H`. By default, the column holds ISO 8601 times, or the seconds, milliseconds,
            microseconds or nanoseconds since 1970.

    Example:
        >>> encoder = fk.FieldEncoder({"shown": fk.Timestamp()})
        >>> encoder.adapt({"shown": ["2024-05-17 09:30"]})
        >>> encoder.layout.names
        ('shown.hour', 'shown.weekday')
    """

    format: str | None = None
    kind: Literal["timestamp"] = "timestamp"

    is_steady = False

    @pydantic.field_validator("format")
    @classmethod
    def _check_format(cls, text: str | None) -> str | None:
        if text is None:
            return None
        codes = "".join(sorted(re.findall("%.?", text.replace("%y", "%Y"))))
        if not re.fullmatch("(%H)?(%M)?(%S)?%Y%d%m", codes):
            raise ValueError(
                f"{text!r} needs %Y or %y, %m and %d once each, and may have %H, %M and %S. "
                "For example, 14102109 is '%y%m%d%H'"
            )
        return text

    @property
    def group(self) -> Hashable:
        return self

    @property
    def example(self) -> str:
        return _sample(self, day=1)

    def keys(self, column: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        # Nothing is learned. The unreadable times are counted so that `learn` can refuse them.
        _, weekdays = _read(self, column)
        rows = tf.where(weekdays == UNSEEN)[:, 0]
        return tf.gather(column, rows), rows

    def estimate_size(self, distinct: int) -> int:
        return 24 + 7


class FittedTimestamp(Fitted):
    field: Timestamp

    @classmethod
    def learn(cls, name: str, field: Timestamp, counts: pa.Table) -> Self:
        if len(counts):
            expected = field.format or "2024-05-17 09:30:00, or seconds since 1970"
            raise InputError(
                f"Column {name!r} holds {pc.sum(counts['count']).as_py():,} values that are not "
                f"times like {expected}; one is {pc.min(counts['key']).as_py()[:60]!r}. "
                "Correct them, or give the field a `format` such as '%y%m%d%H'."
            )
        return cls(name=name, field=field)

    @classmethod
    def encode(cls, group: Sequence[Self], raw: tf.Tensor, lookup: Lookup) -> Encoded:
        ids = tf.stack(_read(group[0].field, tf.reshape(raw, [-1])), axis=1)
        return Encoded(tf.reshape(ids, [-1, 2 * len(group)]))

    def parts(self) -> list[Part]:
        return [Part(f"{self.name}.hour", 24), Part(f"{self.name}.weekday", 7)]

    def labels(self, part: Part) -> Sequence[str]:
        return _WEEKDAYS if part.size == 7 else [f"{hour:02}:00" for hour in range(24)]

    def samples(self) -> list[Any]:
        return [_sample(self.field, day) for day in range(1, 6)]


def _sample(field: Timestamp, day: int) -> str:
    return datetime.datetime(2024, 1, day, 4 * day).strftime(field.format or "%Y-%m-%d %H:%M")


def _read(field: Timestamp, texts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the ids of each text's hour and weekday."""
    texts = tf.strings.strip(texts)
    fallback = tf.where(tf.strings.regex_full_match(texts, _BLANK), MISSING, UNSEEN)
    pattern, order = _pattern(field.format)
    is_date, (year, month, day, hour) = _match(texts, pattern, order)
    weekdays = tf.where(is_date, FIRST_ID + _weekday(year, month, day), fallback)
    hours = tf.where(is_date, tf.where(hour < 0, MISSING, FIRST_ID + hour), fallback)
    if field.format is None:
        is_epoch, (seconds,) = _match(texts, _EPOCH, [1], tf.int64)
        elapsed = tf.cast(seconds // 3600, tf.int32)
        hours = tf.where(is_epoch, FIRST_ID + elapsed % 24, hours)
        # 1970 began on a Thursday.
        weekdays = tf.where(is_epoch, FIRST_ID + (elapsed // 24 + 3) % 7, weekdays)
    return hours, weekdays


def _pattern(format: str | None) -> tuple[str, list[int]]:
    """Returns a regular expression, and the numbers of its groups for year, month, day and hour."""
    if format is None:
        return _ISO, [1, 2, 3, 4]
    optional = "" if re.search("%.%.", format) else "?"
    pieces = re.split("(%.)", format)
    pattern = "".join(
        _CODES[piece].replace("~", optional) if piece in _CODES else re.escape(piece)
        for piece in pieces
    )
    if "%H" not in pieces:
        pattern, format = pattern + "()", format + "%H"
    groups = re.findall("%([YmdH])", format.replace("%y", "%Y"))
    return pattern, [groups.index(code) + 1 for code in "YmdH"]


def _match(
    texts: tf.Tensor, pattern: str, groups: list[int], dtype: tf.DType = tf.int32
) -> tuple[tf.Tensor, list[tf.Tensor]]:
    """Returns which texts match, and the numbers in the given groups. An empty group gives -1."""
    matches = tf.strings.regex_full_match(texts, pattern)
    rewrite = ",".join(f"\\{group}" for group in groups)
    rewritten = tf.strings.regex_replace(texts, f"^(?:{pattern})$", rewrite, replace_global=False)
    listed = tf.where(matches, rewritten, "," * (len(groups) - 1))
    digits = tf.raw_ops.StringSplitV2(input=listed, sep=",").values
    numbers = tf.strings.to_number(tf.where(digits == "", "-1", digits), dtype)
    return matches, tf.unstack(tf.reshape(numbers, [-1, len(groups)]), axis=1)


def _weekday(year: tf.Tensor, month: tf.Tensor, day: tf.Tensor) -> tf.Tensor:
    """Applies Zeller's congruence. Monday is 0. Two-digit years are 1969 to 2068, as in POSIX."""
    year = tf.where(year < 100, (year + 31) % 100 + 1969, year)
    year -= tf.cast(month < 3, tf.int32)
    month = (month + 9) % 12 + 3
    return (day + 13 * (month + 1) // 5 + year + year // 4 - year // 100 + year // 400 + 5) % 7
