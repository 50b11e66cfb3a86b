"""Converts any column to float32, with the decimal mark that its file uses."""

import contextlib
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from fwfm_keras.data.columns import holds, refuse
from fwfm_keras.data.tokens import is_list, only_items, plain, to_seconds, to_tokens

# A spreadsheet's error is a number that could not be worked out, as NaN is.
_ERRORS = ("#div/0!", "#n/a", "#name?", "#null!", "#num!", "#ref!", "#value!")
BLANKS = ("", "-", "?", "\\n", "<na>", "n/a", "na", "nan", "nat", "none", "null", *_ERRORS)
_PLAIN = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
_OTHER_MARK = {".": ",", ",": "."}
_THOUSANDS = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"  # or a fraction: 1,234 and 1.234 can be either
_SPACES = " '\u00a0\u202f\u2019"
_CURRENCY = r"\s*(?:(?:us|ca|au|nz|hk|[acrs])?\p{Sc})\s*"
# Those who write these signs before an amount group its digits with commas.
_AMOUNT_WITH_POINT = r"^[-+(]?[$£¥₹]\s?-?\d{1,3}(,\d{3})+\)?$"
_DURATION = (
    r"^(-?\d+ days?,?( [-+]?\d+:\d\d:[\d.]+)?|-?\d+:\d\d:[\d.]+|-?p(-?\d+d)?t?[\d.hms]*[dhms])$"
)


def to_numbers(
    values: pa.Array, decimal: str | None = None, delimiter: str | None = None
) -> pa.Array:
    """Converts a column to float32 without nulls. A blank becomes NaN.

    While the `decimal` mark is unknown, 1,234 is refused as ambiguous. So is 1.234 in a file
    whose `delimiter` is a semicolon, as those come from places where it may mean a thousand.
    """
    values = plain(values)
    if is_list(values.type):
        values = only_items(values)
    kind = values.type
    if types.is_duration(kind) or types.is_time(kind):
        numbers = to_seconds(values).cast(pa.float32(), safe=False)
    elif kind == pa.float16():  # as its text in a CSV file is read
        numbers = _parse(to_tokens(values), ".", "")
    elif types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind):
        numbers = values.cast(pa.float32(), safe=False)
    else:
        strings = values if types.is_string(kind) else to_tokens(values)
        doubtful = "" if decimal else ".," if delimiter == ";" else ","
        numbers = _parse(strings.fill_null(""), decimal or ".", doubtful)
    refuse(pc.is_inf(numbers), values, "{} is infinite, or too large for float32.")
    return numbers.fill_null(np.nan)


def find_decimal_mark(columns: Iterable[pa.Array]) -> str | None:
    """Returns the decimal mark that the first unambiguous column shows, or None."""
    for strings in map(_as_text, columns):
        for mark, other in _OTHER_MARK.items():
            if types.is_string(strings.type) and holds(strings, mark.encode()):
                marked = _bare(strings.filter(pc.match_substring(strings, mark)))
                for meaning in (mark, other):
                    numbers = marked.filter(_is_number(marked, meaning))
                    if pc.all(pc.match_substring_regex(numbers, _THOUSANDS)).as_py() is False:
                        return meaning
    return None


def _as_text(values: pa.Array) -> pa.Array:
    """Returns text of any layout as plain strings, and other values as they are."""
    values = plain(values)
    if is_list(values.type):
        values = plain(values.flatten())
    if values.type in (pa.large_string(), pa.binary(), pa.large_binary()):
        with contextlib.suppress(pa.ArrowInvalid):  # `to_numbers` names the cell.
            return values.cast(pa.string())
    return values


def _parse(strings: pa.Array, mark: str, doubtful: str) -> pa.Array:
    if (mark == "." and "." not in doubtful) or not holds(strings, b"."):
        with contextlib.suppress(pa.ArrowInvalid):  # most columns need nothing more
            return _cast(strings, pc.equal(strings, ""))
    text = _bare(strings)
    blank = pc.is_in(text, pa.array(BLANKS))
    if holds(text, b":") or holds(text, b"d") or holds(text, b"p"):
        text = _durations_as_seconds(text, mark)
    if doubtful:
        refuse(
            pc.match_substring_regex(text, _THOUSANDS.replace(".,", doubtful)),
            strings,
            "the mark in {} may be a decimal mark or separate thousands. "
            "Set `data.decimal` to '.' or ','.",
        )
    wrong = pc.invert(pc.or_(blank, _is_number(text, mark)))
    mixed = pc.any(pc.and_(wrong, _is_number(text, _OTHER_MARK[mark]))).as_py()
    reason = f" with {mark!r} as the decimal mark (`data.decimal`)" if mixed else ""
    refuse(wrong, strings, f"{{}} is not a number{reason}.")
    text = pc.replace_substring_regex(text, rf"^\+|[{_OTHER_MARK[mark]}{_SPACES}]", "")
    text = pc.replace_substring(text, mark, ".")
    if holds(strings, b"%"):  # An exponent rounds as the fraction's own text would.
        percent = pc.match_substring(strings, "%")
        text = pc.if_else(percent, pc.binary_join_element_wise(text, "e-2", ""), text)
    return _cast(text, blank)


def _bare(strings: pa.Array) -> pa.Array:
    """Returns the cells in lower case, without currency and percent signs. A boolean is a digit."""
    text = pc.replace_substring(pc.utf8_lower(pc.utf8_trim_whitespace(strings)), "\u2212", "-")
    if not pc.any(pc.match_substring_regex(text, r"\p{Sc}|[%(]|^[tf]")).as_py():
        return text
    grouped = pc.match_substring_regex(text, _AMOUNT_WITH_POINT)
    text = pc.if_else(grouped, pc.replace_substring(text, ",", ""), text)
    for pattern, rewrite in (
        (f"^{_CURRENCY}-$", "0"),  # as accountants write zero
        (rf"^([-+(]?){_CURRENCY}([-(\d.,])|(\d){_CURRENCY}(\)?)$", r"\1\2\3\4"),
        (r"^([^e]*\d)[\s\x{a0}\x{202f}]*%$", r"\1"),
        (r"^\(([\d.,]+)\)$", r"-\1"),  # and a loss
        ("^t(rue)?$", "1"),
        ("^f(alse)?$", "0"),
    ):
        text = pc.replace_substring_regex(text, pattern, rewrite)
    return pc.utf8_trim_whitespace(text)


def _durations_as_seconds(text: pa.Array, mark: str) -> pa.Array:
    """Rewrites the durations and times of day that pandas can read, and leaves the other cells."""
    found = pc.match_substring_regex(text, _DURATION)
    cells = text.filter(found).to_pandas()
    cells = cells.where(~cells.str.contains("p"), cells.str.upper())
    seconds = to_seconds(pa.array(pd.to_timedelta(cells, errors="coerce")))
    # The exponent shows that a mark before three digits does not separate thousands.
    written = pc.replace_substring_regex(seconds.cast(pa.string()), r"\.(\d+)$", rf"{mark}\1e0")
    return pc.replace_with_mask(text, found, pc.coalesce(written, text.filter(found)))


def _is_number(text: pa.Array, mark: str) -> pa.Array:
    group = f"[{_OTHER_MARK[mark]}{_SPACES}]"
    grouped = rf"^[-+]?[1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}}([{mark}]\d*)?$"
    plain = _PLAIN.replace(r"\.", f"[{mark}]")
    return pc.match_substring_regex(text, f"(?i){plain}|{grouped}")


def _cast(text: pa.Array, blank: pa.Array) -> pa.Array:
    # Going through float64 makes a file round in the same way as a DataFrame that is read from it.
    return pc.if_else(blank, None, text).cast(pa.float64()).cast(pa.float32(), safe=False)
