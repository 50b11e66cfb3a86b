"""Converts any column to tokens, so that an id is the same string whatever its type was."""

import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from fwfm_keras.data.columns import BadCell, holds, refuse, slices, text_of
from fwfm_keras.data.limits import MAX_CELL_BYTES

# How pandas writes an integer column that has a blank. The token is the first group.
WHOLE_NUMBER = r"^(-?(?:0|[1-9][0-9]*))\.0$"
QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*["]"""
# How Python, NumPy, JSON, Spark, Postgres and R print a list.
WRITTEN_LIST = (
    rf"(?s)^(?:[\[{{](?:{QUOTED}|[^\[\]{{}}])*[\]}}]"
    rf"|(?:c|list|WrappedArray|ArraySeq)\((?:{QUOTED}|[^()])*\)"
    rf"|\((?:(?:{QUOTED}|-?\d+),\s*)+(?:{QUOTED}|-?\d+)?\)|\(\))$"
)
_LISTS = (
    pa.ListType,
    pa.LargeListType,
    pa.FixedSizeListType,
    pa.ListViewType,
    pa.LargeListViewType,
)
_ITEMS_AT_ONCE = 2**20
_TICKS_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}


def to_tokens(values: pa.Array, separator: str | None = None) -> pa.Array:
    """Returns trimmed strings, with "" for a blank. Lists are joined by `separator`."""
    values = plain(values)
    if is_list(values.type):
        values = _join(values, separator) if separator else only_items(values)
    tokens = _to_strings(values)
    if tokens.null_count:
        tokens = tokens.fill_null("")
    # One look at all the bytes shows which of the slower steps can be left out.
    text = text_of(tokens)
    if len(text) > MAX_CELL_BYTES and pc.binary_length(tokens).to_numpy().max() > MAX_CELL_BYTES:
        too_long = pc.greater(pc.binary_length(tokens), MAX_CELL_BYTES)
        refuse(too_long, tokens, f"{{}} is longer than the limit of {MAX_CELL_BYTES:,} bytes.")
    if np.frombuffer(text, np.uint8).min(initial=255) <= ord(" "):
        tokens = pc.ascii_trim_whitespace(tokens)
    if b"." in text and pc.any(pc.ends_with(tokens, ".0")).as_py():
        tokens = pc.replace_substring_regex(tokens, WHOLE_NUMBER, r"\1")
    return tokens


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, _LISTS)


def plain(values: pa.Array) -> pa.Array:
    """Returns the same values in the plainest of Arrow's layouts for them."""
    kind = values.type
    if isinstance(kind, pa.BaseExtensionType):
        if kind.extension_name.startswith("pandas."):  # A period's storage is a bare number.
            cells = kind.to_pandas_dtype().__from_arrow__(values)
            return pa.array(pd.Series(cells).astype("string"), pa.string())
        return plain(values.storage)
    if types.is_dictionary(kind):
        return plain(values.dictionary).take(values.indices)
    if types.is_run_end_encoded(kind):
        return plain(pc.run_end_decode(values))
    if types.is_string_view(kind) or types.is_binary_view(kind):  # Arrow can do little with views.
        return values.cast(pa.string() if types.is_string_view(kind) else pa.binary())
    return values


def only_items(lists: pa.Array) -> pa.Array:
    """Unwraps lists of at most one item, which is how tf.Example holds plain values."""
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    advice = "which needs a multi_categorical field. A client needs that field in `separators`."
    refuse(lengths > 1, lists, f"{{}} is a list, {advice}")
    return plain(lists.flatten()).take(pa.array(np.cumsum(lengths) - 1, mask=lengths == 0))


def to_seconds(values: pa.Array) -> pa.Array:
    """Converts durations, or times of day, to float64 seconds."""
    ticks = values.view(pa.int32() if values.type.bit_width == 32 else pa.int64())
    return pc.divide(ticks.cast(pa.float64(), safe=False), _TICKS_PER_SECOND[values.type.unit])


def too_large_for_ids(floats: np.ndarray) -> np.ndarray:
    """Returns which floats are beyond the range in which their type has every whole number."""
    return np.abs(floats) > 2.0 ** (np.finfo(floats.dtype).nmant + 1)


def clock_times(instants: pa.Array) -> pa.Array:
    """Returns what the clocks showed in the column's own zone."""
    return pa.array(instants.to_pandas().dt.tz_localize(None))  # Arrow 18 knows no zone "+02:00".


def _join(lists: pa.Array, separator: str) -> pa.Array:
    """Joins a few lists at a time, so that long ones take little more memory than their text."""
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    pieces = []
    for rows in slices(lengths, _ITEMS_AT_ONCE):
        owners = np.repeat(np.arange(rows.start, rows.stop), lengths[rows])
        try:
            items = to_tokens(lists[rows].flatten())
            if holds(items, separator.encode()):
                # A list of one may be a whole list that is joined already.
                clash = np.asarray(pc.match_substring(items, separator)) & (lengths[owners] > 1)
                advice = f"the item {{}} holds the separator {separator!r}; choose another."
                refuse(clash, items, advice)
        except BadCell as error:
            raise BadCell(int(owners[error.row]), str(error)) from None
        offsets = np.append(0, np.cumsum(lengths[rows]))
        # Trimming would spoil a separator such as ", " before an empty last item.
        if (is_empty := pc.equal(items, "")).true_count:
            offsets -= np.searchsorted(np.flatnonzero(is_empty), offsets)
            items = items.filter(pc.invert(is_empty))
        pieces.append(
            pc.binary_join(pa.ListArray.from_arrays(offsets.astype(np.int32), items), separator)
        )
    return pieces[0] if len(pieces) == 1 else pa.concat_arrays(pieces)


def _to_strings(values: pa.Array) -> pa.Array:
    kind = values.type
    if types.is_string(kind):
        return values
    if types.is_floating(kind):
        return _floats_to_strings(values)
    if types.is_boolean(kind):
        return pc.if_else(values, "True", "False")  # as pandas writes them to CSV
    if types.is_timestamp(kind):
        return _times_to_strings(values)
    if types.is_duration(kind):
        return _floats_to_strings(to_seconds(values))
    if kind == pa.binary(16):
        return _uuids_to_strings(values)
    try:
        strings = values.cast(pa.string())
    except pa.ArrowNotImplementedError:
        raise BadCell(0, f"values of type {kind} cannot be tokens.") from None
    except pa.ArrowInvalid:
        cells = [cell or b"" for cell in values.to_pylist()]
        broken = [cell.decode(errors="ignore").encode() != cell for cell in cells]
        refuse(np.array(broken), values, "{} is not UTF-8 text.")
        raise
    if types.is_decimal(kind):
        return pc.replace_substring_regex(strings, r"\.0+$", "")
    return strings


def _uuids_to_strings(values: pa.Array) -> pa.Array:
    """Parquet stores a UUID as 16 bytes. Those of a real one are never all printable."""

    def to_text(cell: bytes) -> str:
        is_text = cell.isascii() and cell.decode().isprintable()
        return cell.decode() if is_text else str(uuid.UUID(bytes=cell))

    encoded = values.dictionary_encode()
    return pa.array(map(to_text, encoded.dictionary.to_pylist()), pa.string()).take(encoded.indices)


def _times_to_strings(instants: pa.Array) -> pa.Array:
    """Writes a time with a zone as its own clock time, and its offset from UTC."""
    clock = clock_times(instants) if instants.type.tz else instants
    seconds = clock.cast(pa.timestamp("s"), safe=False)
    if seconds.cast(clock.type).equals(clock):
        text = seconds.cast(pa.string())
    else:
        text = pc.utf8_rtrim(pc.utf8_rtrim(clock.cast(pa.string()), "0"), ".")
    if not instants.type.tz:
        return text
    offsets = to_seconds(pc.subtract(clock, instants.view(clock.type))).dictionary_encode()
    suffixes = [
        "{}{:02}:{:02}".format("-" if offset < 0 else "+", *divmod(int(abs(offset)) // 60, 60))
        for offset in offsets.dictionary.to_pylist()
    ]
    suffix = pa.array(suffixes, pa.string()).take(offsets.indices)
    return pc.binary_join_element_wise(text, suffix, "")


def _floats_to_strings(values: pa.Array) -> pa.Array:
    if values.type == pa.float16():
        # The shortest text that gives the same float16, which is what a CSV file has.
        values = pa.array(values.to_numpy(zero_copy_only=False).astype(str).astype(np.float64))
    numbers = values.to_numpy(zero_copy_only=False)
    refuse(np.isinf(numbers), values, "{} is not finite.")
    refuse(
        too_large_for_ids(numbers),
        values,
        "{} is a float too large to tell one id from the next. Load the column as text.",
    )
    whole = numbers == np.floor(numbers)
    strings = pa.array(np.where(whole, numbers, 0).astype(np.int64), mask=~whole).cast(pa.string())
    fractions = ~whole & ~np.isnan(numbers)
    if fractions.any():
        return pc.if_else(fractions, values.cast(pa.string()), strings)
    return strings
