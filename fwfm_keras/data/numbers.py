"""Converts any column to float32, with the decimal mark that its file uses."""

import contextlib
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from fwfm_keras.data.columns import holds, refuse
from fwfm_keras.data.tokens import is_list, only_items, to_tokens

_BLANKS = pa.array(["", "-", "?", "\\n", "#n/a", "<na>", "n/a", "na", "nan", "none", "null"])
_PLAIN = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
_OTHER_MARK = {".": ",", ",": "."}
_THOUSANDS = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"  # or a fraction: 1,234 and 1.234 can be either
_SPACES = " '\u00a0\u202f\u2019"


def to_numbers(
    values: pa.Array, decimal: str | None = None, delimiter: str | None = None
) -> pa.Array:
    """Converts a column to float32 without nulls. A blank becomes NaN.

    While the `decimal` mark is unknown, 1,234 is refused as ambiguous. So is 1.234 in a file
    whose `delimiter` is a semicolon, as those come from places where it may mean a thousand.
    """
    if is_list(values.type):
        values = only_items(values)
    kind = values.type
    if types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind):
        numbers = values.cast(pa.float32(), safe=False)
    else:
        strings = values if types.is_string(kind) else to_tokens(values)
        doubtful = "" if decimal else ".," if delimiter == ";" else ","
        numbers = _parse(strings.fill_null(""), decimal or ".", doubtful)
    refuse(pc.is_inf(numbers), values, "{} is infinite, or too large for float32.")
    return numbers.fill_null(np.nan)


def find_decimal_mark(columns: Iterable[pa.Array]) -> str | None:
    """Returns the decimal mark that the first unambiguous column shows, or None."""
    for strings in columns:
        for mark, other in _OTHER_MARK.items():
            if types.is_string(strings.type) and holds(strings, mark.encode()):
                marked = pc.utf8_trim_whitespace(strings.filter(pc.match_substring(strings, mark)))
                for meaning in (mark, other):
                    numbers = marked.filter(_is_number(marked, meaning))
                    if pc.all(pc.match_substring_regex(numbers, _THOUSANDS)).as_py() is False:
                        return meaning
    return None


def _parse(strings: pa.Array, mark: str, doubtful: str) -> pa.Array:
    if (mark == "." and "." not in doubtful) or not holds(strings, b"."):
        with contextlib.suppress(pa.ArrowInvalid):  # most columns need nothing more
            return _cast(strings, pc.equal(strings, ""))
    text = pc.replace_substring(pc.utf8_lower(pc.utf8_trim_whitespace(strings)), "\u2212", "-")
    blank = pc.is_in(text, _BLANKS)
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
    return _cast(pc.replace_substring(text, mark, "."), blank)


def _is_number(text: pa.Array, mark: str) -> pa.Array:
    group = f"[{_OTHER_MARK[mark]}{_SPACES}]"
    grouped = rf"^[-+]?[1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}}([{mark}]\d*)?$"
    plain = _PLAIN.replace(r"\.", f"[{mark}]")
    return pc.match_substring_regex(text, f"(?i){plain}|{grouped}")


def _cast(text: pa.Array, blank: pa.Array) -> pa.Array:
    # Going through float64 makes a file round in the same way as a DataFrame that is read from it.
    return pc.if_else(blank, None, text).cast(pa.float64()).cast(pa.float32(), safe=False)
