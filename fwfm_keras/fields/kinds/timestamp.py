"""A field that holds a time, which is read as its hour and its weekday."""

import datetime
from collections.abc import Hashable, Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pydantic
import tensorflow as tf

from fwfm_keras.data.instants import split_epochs, split_seconds
from fwfm_keras.data.tensors import map_columns, to_tensor
from fwfm_keras.errors import InputError
from fwfm_keras.fields import times
from fwfm_keras.fields.base import (
    FIRST_ID,
    MISSING,
    UNSEEN,
    ColumnKind,
    Encoded,
    Fitted,
    Lookup,
    Part,
)

_BLANK = r"(?i)|na|n/a|nan|nat|null|none|\\N"
# What databases write where they have no time: zeros, -1, or the calendar's first or last day.
_BLANK_OR_PLACEHOLDER = rf"{_BLANK}|[-+0/.: TZ]+|-1|(?:0001-01-01|9999-12-31)(?:[T ].*)?"
# The key of a blank, and the start of the key of an unreadable time. Other keys are numbers.
_BLANK_KEY, _UNREADABLE = "blank", "?"
# An hour or a weekday needs this fraction of the commonest one's rows, or it is left untrained.
_MIN_FRACTION = 0.01
_TEXTS_AT_ONCE = 2**16


@pydantic.dataclasses.dataclass(frozen=True)
class Timestamp(ColumnKind):
    """Turns a time into two fields of the layout, `<name>.hour` and `<name>.weekday`.

    They are those of UTC, so that an instant has the same ids however it is written. A time with
    no zone is read as it is written. An hour or a weekday that training did not see is reported as
    out-of-vocabulary, and is scored as the nearest one that it saw.

    Args:
        format: a `strftime` pattern such as `%y%m%d%H`, or "spreadsheet" for a count of days from
            1900. By default, the column holds ISO 8601 times, or the seconds, milliseconds,
            microseconds or nanoseconds since 1970.
        local: whether to take the hour as it is written, and ignore the zone. This suits a log
            that has each user's own offset from UTC.

    Example:
        >>> encoder = fk.FieldEncoder({"shown": fk.Timestamp()})
        >>> encoder.adapt({"shown": ["2024-05-17 09:30"]})
        >>> encoder.layout.names
        ('shown.hour', 'shown.weekday')
    """

    format: str | None = None
    local: bool = False
    kind: Literal["timestamp"] = "timestamp"

    is_steady = False

    @pydantic.field_validator("format")
    @classmethod
    def _check_format(cls, text: str | None) -> str | None:
        if text is not None:
            times.check_format(text)
        return text

    @property
    def group(self) -> Hashable:
        return self.kind, self.format, self.local

    @property
    def example(self) -> str:
        return _sample(self, weekday=0, hour=4)

    def seconds(self, column: pa.Array | pa.ChunkedArray) -> np.ndarray:
        """Returns each token's instant in seconds since 1970, or NaN if it is blank or no time.

        Example:
            >>> import pyarrow as pa
            >>> fk.Timestamp().seconds(pa.array(["1970-01-02 01:00:00.5+01:00", ""])).tolist()
            [86400.5, nan]
        """
        if isinstance(column, pa.ChunkedArray):
            column = column.combine_chunks()
        if not len(column):
            return np.empty(0)
        coded = column.fill_null("").dictionary_encode()  # Times repeat, so each is read once.
        minutes, seconds = self._split(coded.dictionary)

        def read(start: int) -> np.ndarray:
            texts = to_tensor(minutes.dictionary[start : start + _TEXTS_AT_ONCE])
            found, _ = _read(tf.strings.strip(texts), self.format)
            return (found.clock - found.offset).numpy()

        distinct = map_columns(read, range(0, len(minutes.dictionary), _TEXTS_AT_ONCE))
        return (np.concatenate(distinct).take(minutes.indices) + seconds).take(coded.indices)

    def distinct(self, column: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
        texts, places = super().distinct(column)
        minutes, _ = self._split(texts)
        return minutes.dictionary, minutes.indices.to_numpy().take(places)

    def _split(self, texts: pa.Array) -> tuple[pa.DictionaryArray, np.ndarray]:
        """Returns an earlier text of the same hour for each one, and the seconds since then."""
        if self.format is not None:  # A format may need its seconds.
            return texts.dictionary_encode(), np.zeros(len(texts))
        texts, since_hundred = split_epochs(texts)
        texts, since_minute = split_seconds(texts)
        return texts.dictionary_encode(), since_hundred + since_minute

    def keys(self, column: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        hours, weekdays = _ids(self, column)
        keys = tf.strings.as_string((weekdays - FIRST_ID) * 24 + hours - FIRST_ID)
        keys = tf.where(hours == MISSING, _BLANK_KEY, keys)
        # The unreadable times are counted so that `learn` can refuse them.
        return tf.where(hours == UNSEEN, _UNREADABLE + column, keys), tf.range(tf.size(column))

    def estimate_size(self, distinct: int) -> int:
        return 24 + 7


class FittedTimestamp(Fitted):
    """A time field that knows which of its ids were trained, and gives no others.

    Nothing trains the out-of-vocabulary embedding of a field that has no rare values, and an
    untrained embedding lacks what the trained ones have in common. So a trained id stands in.

    Attributes:
        hours: the hours that training saw, with the commonest first.
        weekdays: the same for the weekdays. Monday is 0.
        has_blanks: whether training saw blanks.
    """

    field: Timestamp
    hours: tuple[Annotated[int, pydantic.Field(ge=0, lt=24)], ...] = tuple(range(24))
    weekdays: tuple[Annotated[int, pydantic.Field(ge=0, lt=7)], ...] = tuple(range(7))
    has_blanks: bool = True

    _uses_stand_ins: bool = True

    @classmethod
    def learn(cls, name: str, field: Timestamp, counts: pa.Table) -> Self:
        is_unreadable = pc.starts_with(counts["key"], _UNREADABLE)
        if len(unreadable := counts.filter(is_unreadable)):
            raise _refusal(name, field, unreadable)
        rows = dict(zip(counts["key"].to_pylist(), counts["count"].to_pylist(), strict=True))
        week = np.reshape([rows.get(str(hour), 0) for hour in range(7 * 24)], (7, 24))
        by_hour, by_weekday = week.sum(axis=0), week.sum(axis=1)
        return cls(
            name=name,
            field=field,
            hours=_common(by_hour),
            weekdays=_common(by_weekday),
            has_blanks=rows.get(_BLANK_KEY, 0) >= _MIN_FRACTION * by_hour.max(),
        )

    @classmethod
    def learn_again(cls, old: Self, field: Timestamp, counts: pa.Table) -> Self:
        new = super().learn_again(old, field, counts)
        seen = {  # The model starts from the old one, so what that has learned stays trained.
            "hours": tuple(dict.fromkeys(new.hours + old.hours)),
            "weekdays": tuple(dict.fromkeys(new.weekdays + old.weekdays)),
            "has_blanks": new.has_blanks or old.has_blanks,
        }
        return new.model_copy(update=seen)

    def stand_ins(self, part: Part) -> dict[int, int]:
        # An untrained id of a bias field stands for the average, and needs no stand-in.
        if self.rules_version == 1 or self.field.bias:
            return {}
        seen = np.array(self.weekdays if part.size == 7 else self.hours)
        typical = FIRST_ID + int(seen[0]) if len(seen) else MISSING
        found = {UNSEEN: typical} if self.has_blanks else {UNSEEN: typical, MISSING: typical}
        for value in set(range(part.size)) - set(seen):
            distances = np.minimum((seen - value) % part.size, (value - seen) % part.size)
            nearest = FIRST_ID + int(seen[distances.argmin()]) if len(seen) else MISSING
            found[FIRST_ID + value] = nearest
        return found

    def for_coverage(self) -> Self:
        copy = self.model_copy()
        copy._uses_stand_ins = False
        return copy

    @classmethod
    def encode(cls, group: Sequence[Self], raw: tf.Tensor, lookup: Lookup) -> Encoded:
        read = _version1_ids if group[0].rules_version == 1 else _ids
        ids = tf.stack(read(group[0].field, tf.reshape(raw, [-1])), axis=1)
        tables = [field._given_ids(part) for field in group for part in field.parts()]
        starts = np.cumsum([0, *map(len, tables[:-1])], dtype=np.int32)
        places = tf.reshape(ids, [-1, len(tables)]) + starts
        return Encoded(tf.gather(np.concatenate(tables), places))

    def _given_ids(self, part: Part) -> np.ndarray:
        """Returns the id that `encode` gives in place of each id."""
        ids = np.arange(FIRST_ID + part.size, dtype=np.int32)
        for untrained, stand_in in self.stand_ins(part).items():
            if self._uses_stand_ins:
                ids[untrained] = stand_in
            elif untrained != MISSING:
                ids[untrained] = UNSEEN
        return ids

    def parts(self) -> list[Part]:
        return [self.part(24, suffix=".hour"), self.part(7, suffix=".weekday")]

    def labels(self, part: Part) -> Sequence[str]:
        return times.WEEKDAYS if part.size == 7 else [f"{hour:02}:00" for hour in range(24)]

    def samples(self) -> list[Any]:
        return [_sample(self.field, weekday, hour=4 * weekday + 4) for weekday in range(5)]


def _common(counts: np.ndarray) -> tuple[int, ...]:
    """Returns the values that have enough rows, with the commonest first."""
    order = np.argsort(-counts, kind="stable")
    return tuple(order[counts[order] >= max(1, _MIN_FRACTION * counts.max())].tolist())


def _refusal(name: str, field: Timestamp, unreadable: pa.Table) -> InputError:
    example = pc.min(unreadable["key"]).as_py().removeprefix(_UNREADABLE)
    expected = field.format or "2024-05-17 09:30:00, or seconds since 1970"
    advice = "Correct them, or give the field a `format` such as '%y%m%d%H'."
    if not np.isnan(Timestamp(times.SPREADSHEET).seconds(pa.array([example]))[0]):
        advice = f"If they are a spreadsheet's dates, give the field `format: {times.SPREADSHEET}`."
    return InputError(
        f"Column {name!r} holds {pc.sum(unreadable['count']).as_py():,} values that are not "
        f"times like {expected}; one is {example[:60]!r}. {advice}"
    )


def _sample(field: Timestamp, weekday: int, hour: int) -> str:
    time = datetime.datetime(2024, 1, 1 + weekday, hour, tzinfo=datetime.UTC)
    is_pattern = field.format not in (None, times.SPREADSHEET)
    return time.strftime(str(field.format) if is_pattern else "%Y-%m-%d %H:%M")


def _read(texts: tf.Tensor, format: str | None) -> tuple[times.Times, tf.Tensor]:
    """Returns the times, and which texts are blank. A placeholder is a blank."""
    clock, offset = times.read(texts, format)
    # The first instant of 1970 is a 0 that was converted to a time.
    is_zero = clock == offset
    is_blank = tf.where(is_zero, True, tf.strings.regex_full_match(texts, _BLANK_OR_PLACEHOLDER))
    return times.Times(tf.where(is_blank, times.NAN, clock), offset), is_blank


def _ids(field: Timestamp, texts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the ids of each text's hour and weekday."""
    (clock, offset), is_blank = _read(tf.strings.strip(texts), field.format)
    return _hour_and_weekday(clock if field.local else clock - offset, is_blank)


def _version1_ids(field: Timestamp, texts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the ids of format version 1, which ignored zones and gave a date a blank hour."""
    texts = tf.strings.strip(texts)
    clock = times.read(texts, field.format).clock
    hours, weekdays = _hour_and_weekday(clock, tf.strings.regex_full_match(texts, _BLANK))
    is_date = (hours >= FIRST_ID) & ~times.has_hour(texts, field.format)
    return tf.where(is_date, MISSING, hours), weekdays


def _hour_and_weekday(seconds: tf.Tensor, is_blank: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    is_time = ~tf.math.is_nan(seconds)
    elapsed = tf.cast(tf.where(is_time, seconds, np.float64(0)) // times.HOUR, tf.int32)
    reserved = tf.where(is_blank, MISSING, UNSEEN)
    hours, weekdays = elapsed % 24, (elapsed // 24 + 3) % 7  # 1970 began on a Thursday.
    return (
        tf.where(is_time, FIRST_ID + hours, reserved),
        tf.where(is_time, FIRST_ID + weekdays, reserved),
    )
