"""One text for the many ways in which libraries write one value.

The texts are only compared and hashed, and no one reads them. A hashed field's ids depend on them,
so a change here needs a new `rules_version`.
"""

import re
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from fwfm_keras.data.instants import split_seconds
from fwfm_keras.data.tensors import replace_where, to_arrow, to_tensor

TRUE, FALSE = "t|T|true|True|TRUE", "f|F|false|False|FALSE"
NULLS = ("\\N", "NA", "<NA>", "NaN", "nan", "NaT", "None", "NULL", "null")
NULL = "|".join(map(re.escape, NULLS))
# These are narrow enough to leave ids such as 007 and 12e45678 alone.
_PADDED = r"-?(?:0|[1-9]\d*)\.(?:\d*0)?|-0"
_SCIENTIFIC = r"(-?)(\d)(?:\.(\d*)[eE]|[eE])([-+]\d\d?)|(-?)(\d)\.(\d+)[eE](\d\d?)"
_UUID = r"[0-9A-F]{8}(?:-[0-9A-F]{4}){3}-[0-9A-F]{12}"
_FRACTION = r"(?:\.(\d{1,9}))?"
_CLOCK = rf"(?:(-?\d{{1,5}}) days?,? )?([-+]?)(\d{{1,6}}):([0-5]\d):([0-5]\d){_FRACTION}"
_DAYS = r"(-?\d{1,5}) days?|P(\d{1,5})D"
_PERIOD = r"(-?)P(?:(-?\d{1,5})D)?T(?:(\d{1,6})H)?(?:(\d{1,7})M)?(?:(\d{1,9})" + _FRACTION + "S)?"
_INSTANT = (
    r"((?:19|20)\d\d)-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])"
    r"(?:[T ](\d\d):(\d\d)(?::(\d\d)(?:\.\d+)?)?"
    r" ?(?:Z|UTC|([-+])(\d\d):?(\d\d)?)?)?"
)
_ANY_PERIOD = r"-?P(?:-?\d+D)?T[\d.HMS]*\d[HMS]"  # `PT` alone is Portugal.
DURATION = "|".join([_CLOCK, _DAYS, _ANY_PERIOD])
TEMPORAL = f"{DURATION}|{_INSTANT}"
_ANY = "|".join([TRUE, FALSE, NULL, _PADDED, _SCIENTIFIC, _UUID, TEMPORAL])


def canonical(tokens: tf.Tensor) -> tf.Tensor:
    """Rewrites a vector of tokens so that all spellings of a value are equal. A null is `""`."""
    return _rewrite_matches(tokens, _ANY, _rewrite)


def canonical_column(tokens: pa.Array) -> pa.Array:
    """Does the work of `canonical` in Arrow, where most tokens need not become tensors."""
    is_odd = matches(tokens, _ANY)
    if not is_odd.true_count:
        return tokens
    odd, seconds = split_seconds(tokens.filter(is_odd))
    coded = odd.dictionary_encode()
    rewritten = to_arrow(_rewrite(to_tensor(coded.dictionary))).take(coded.indices)
    if (is_split := seconds >= 1).any():
        minutes = rewritten.filter(is_split).cast(pa.int64())
        whole = pc.add(minutes, seconds[is_split].astype(int)).cast(pa.string())
        rewritten = pc.replace_with_mask(rewritten, is_split, whole)
    return pc.replace_with_mask(tokens, is_odd, rewritten.cast(tokens.type))


def matches(tokens: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(tokens, f"^(?:{pattern})$")


def _rewrite_matches(
    tokens: tf.Tensor, pattern: str, function: Callable[[tf.Tensor], tf.Tensor]
) -> tf.Tensor:
    found = tf.strings.regex_full_match(tokens, pattern)
    return replace_where(found, tokens, lambda at: function(tf.gather(tokens, at)))


# As a function, it is traced and stored once, however many fields and signatures call it.
@tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
def _rewrite(tokens: tf.Tensor) -> tf.Tensor:
    tokens = tf.where(tf.strings.regex_full_match(tokens, _UUID), tf.strings.lower(tokens), tokens)
    tokens = tf.strings.regex_replace(tokens, f"^(?:{_DAYS})$", r"P\1\2DT")
    for pattern, function in (
        (_SCIENTIFIC, _without_exponent),
        (_CLOCK, _clock_seconds),
        (_PERIOD, _period_seconds),
        (_INSTANT, _epoch_seconds),
    ):
        tokens = _rewrite_matches(tokens, pattern, function)
    for pattern, text in (
        (r"(-?\d+)(?:\.0*|(\.\d*[1-9])0+)", r"\1\2"),
        (TRUE, "1"),
        (f"{FALSE}|-0", "0"),
        (NULL, ""),
    ):
        tokens = tf.strings.regex_replace(tokens, f"^(?:{pattern})$", text)
    return tokens


def _groups(tokens: tf.Tensor, pattern: str, *groups: str) -> list[tf.Tensor]:
    return [tf.strings.regex_replace(tokens, f"^(?:{pattern})$", group) for group in groups]


def _integers(tokens: tf.Tensor, pattern: str, *groups: str) -> list[tf.Tensor]:
    """Returns the numbers in some groups of a pattern. An empty group is 0."""
    texts = tf.stack(_groups(tokens, pattern, *groups))
    return tf.unstack(tf.strings.to_number(tf.where(texts == "", "0", texts), tf.int64))


def _without_exponent(tokens: tf.Tensor) -> tf.Tensor:
    """Moves the decimal point in the text, because a float would lose a long number's digits."""
    zeros = "0" * 100
    sign, digits = _groups(tokens, _SCIENTIFIC, r"\1\5", rf"{zeros}\2\3\6\7{zeros}")
    (exponent,) = _integers(tokens, _SCIENTIFIC, r"\4\8")
    point = len(zeros) + 1 + tf.cast(exponent, tf.int32)
    whole = tf.strings.substr(digits, tf.zeros_like(point), point)
    fraction = tf.strings.substr(digits, point, tf.strings.length(digits) - point)
    return sign + tf.strings.regex_replace(whole, r"^0+(\d)", r"\1") + "." + fraction


def _clock_seconds(tokens: tf.Tensor) -> tf.Tensor:
    """Reads a time of day, or a duration such as `-1 days +23:59:58.5`."""
    days, sign, *clock = _integers(tokens, _CLOCK, r"\1", r"\21", r"\3", r"\4", r"\5")
    (fraction,) = _groups(tokens, _CLOCK, r"\6")
    return _seconds(days * 86_400 * 10**9 + sign * _nanoseconds(*clock, fraction=fraction))


def _period_seconds(tokens: tf.Tensor) -> tf.Tensor:
    """Reads a duration of ISO 8601, such as `P1DT2H30M`."""
    sign, days, hours, *rest = _integers(tokens, _PERIOD, r"\11", r"\2", r"\3", r"\4", r"\5")
    (fraction,) = _groups(tokens, _PERIOD, r"\6")
    return _seconds(sign * _nanoseconds(24 * days + hours, *rest, fraction=fraction))


def _nanoseconds(*clock: tf.Tensor, fraction: tf.Tensor) -> tf.Tensor:
    hours, minutes, seconds = clock
    rest = tf.strings.to_number(tf.strings.substr(fraction + "0" * 9, 0, 9), tf.int64)
    return (3600 * hours + 60 * minutes + seconds) * 10**9 + rest


def _seconds(nanoseconds: tf.Tensor) -> tf.Tensor:
    size = tf.abs(nanoseconds)
    fraction = tf.strings.as_string(size % 10**9, width=9, fill="0")
    return tf.where(nanoseconds < 0, "-", "") + tf.strings.as_string(size // 10**9) + "." + fraction


def _epoch_seconds(tokens: tf.Tensor) -> tf.Tensor:
    """Reads a date or a time as whole seconds since 1970. One without a zone counts as UTC."""
    groups = r"\1", r"\2", r"\3", r"\4", r"\5", r"\6", r"\71", r"\8", r"\9"
    year, month, day, hour, minute, second, sign, *zone = _integers(tokens, _INSTANT, *groups)
    # A year that starts in March has its leap day at the end.
    year -= tf.cast(month < 3, tf.int64)
    leap_days = year // 4 - year // 100 + year // 400
    days = 365 * year + leap_days + (153 * ((month + 9) % 12) + 2) // 5 + day - 719_469
    minutes = (24 * days + hour) * 60 + minute - sign * (60 * zone[0] + zone[1])
    return tf.strings.as_string(60 * minutes + second)
