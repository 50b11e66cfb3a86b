"""Converts any column to dense vectors, which are lists of float32. An empty list is the blank."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from fwfm_keras.data.columns import BadCell, refuse, text_of
from fwfm_keras.data.limits import MAX_VECTOR_SIZE
from fwfm_keras.data.numbers import to_numbers
from fwfm_keras.data.tokens import is_list, only_items, plain, to_tokens
from fwfm_keras.errors import InputError

# What Python, NumPy, PyTorch, Spark, Postgres and R print around and between the numbers.
_WRAPPERS = r"(?:np\.)?[A-Za-z]\w*\(|,\s*(?:dtype|device)=[^,)]*|,\s*shape=\([^)]*\)"
_BRACKETS, _SEPARATORS = b"[]{}()\"'", b",;|"
_AS_SPACES = bytes.maketrans(_BRACKETS + _SEPARATORS, b" " * len(_BRACKETS + _SEPARATORS))
# A comma between digits is a decimal mark if something else separates the numbers.
_DECIMAL_COMMAS = r"\d,\d[^;|]*[;|]|[;|].*\d,\d|^[^,]*\d,\d+\s+[-+]?\d"
_SPARSE = "{} is one of Spark's sparse vectors. Save the column with `vector_to_array`."
_SHORTENED = (
    "{} has '...' in place of some numbers, as NumPy prints a long array. "
    "Save the vectors with `.tolist()`, or as Parquet."
)


def to_vectors(values: pa.Array, size: int | None = None) -> pa.Array:
    """Returns vectors of one length. A blank number is NaN, and a vector of only NaN is a blank."""
    values = plain(values)
    lists = values
    if is_list(values.type) and _is_wrapped_text(values):
        lists = only_items(values)
    if not is_list(lists.type):
        lists = _split(to_tokens(lists))
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    ends = np.cumsum(lengths)
    try:
        numbers = _to_floats(lists.flatten())
    except BadCell as error:
        raise BadCell(int(np.searchsorted(ends, error.row, "right")), str(error)) from None
    if (is_nan := np.isnan(numbers)).any():
        known = np.diff(np.append(0, np.cumsum(~is_nan))[np.append(0, ends)])
        numbers, lengths = numbers[np.repeat(known > 0, lengths)], lengths * (known > 0)
    _check_lengths(lengths, size, values)
    return _as_lists(numbers, lengths)


def to_matrix(vectors: pa.Array, size: int | None = None) -> np.ndarray:
    """Returns a row for each vector, of NaN for a blank. Blanks alone have the length `size`."""
    lengths = pc.list_value_length(vectors).to_numpy()
    numbers, size = vectors.flatten().to_numpy(), size or lengths.max(initial=0)
    if np.any((lengths != size) & (lengths > 0)):
        found = sorted({int(size), *lengths[lengths > 0].tolist()})
        raise InputError(f"Vectors of one column have different lengths: {found}.")
    if lengths.all():
        return numbers.reshape(len(vectors), size)
    matrix = np.full((len(vectors), size), np.nan, np.float32)
    matrix[lengths > 0] = numbers.reshape(np.count_nonzero(lengths), size)
    return matrix


def from_matrix(matrix: np.ndarray) -> pa.Array:
    """Does the reverse of `to_matrix`."""
    is_known = ~np.isnan(matrix).all(axis=1)
    return _as_lists(matrix[is_known].ravel(), is_known * matrix.shape[1])


def _as_lists(numbers: np.ndarray, lengths: np.ndarray) -> pa.Array:
    offsets = np.append(0, np.cumsum(lengths)).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, pa.array(numbers, pa.float32()))


def _is_wrapped_text(lists: pa.Array) -> bool:
    """A tf.Example holds a vector that is written as text in a list of one."""
    kind = lists.type.value_type
    is_text = types.is_string(kind) or types.is_binary(kind)
    return is_text and (pc.max(pc.list_value_length(lists)).as_py() or 0) <= 1


def _split(texts: pa.Array) -> pa.Array:
    """Cuts each text into its numbers, whichever brackets and separators it has."""
    text = text_of(texts)
    if b"..." in text:
        refuse(pc.match_substring(texts, "..."), texts, _SHORTENED)
    if b"(" in text:
        refuse(pc.match_substring_regex(texts, r"^\(\d+,\s*\["), texts, _SPARSE)
        texts = pc.replace_substring_regex(texts, _WRAPPERS, " ")
    if b"," in text and b"." not in text:
        has_decimal_commas = pc.match_substring_regex(texts, _DECIMAL_COMMAS)
        texts = pc.if_else(has_decimal_commas, pc.replace_substring(texts, ",", "."), texts)
    # One pass over all the bytes is many times as fast as a regular expression.
    offsets = np.append(0, np.cumsum(pc.binary_length(texts).to_numpy())).astype(np.int32)
    spaced = text_of(texts).translate(_AS_SPACES)
    texts = pa.StringArray.from_buffers(len(texts), pa.py_buffer(offsets), pa.py_buffer(spaced))
    return pc.ascii_split_whitespace(pc.ascii_trim_whitespace(texts))


def _to_floats(items: pa.Array) -> np.ndarray:
    items = plain(items)
    if is_list(items.type):
        raise BadCell(0, "a vector must be a flat list of numbers, not a list of lists.")
    if items.type == pa.float16():
        items = pa.array(items.to_numpy(zero_copy_only=False).astype(np.float32))
    if items.type == pa.float32() and not items.null_count and not np.isinf(items).any():
        return items.to_numpy()  # This copies nothing.
    return to_numbers(items, ".").to_numpy()


def _check_lengths(lengths: np.ndarray, size: int | None, cells: pa.Array) -> None:
    if not lengths.any():
        return
    usual = size or int(np.bincount(lengths[lengths > 0]).argmax())
    if len(wrong := np.flatnonzero((lengths != usual) & (lengths > 0))):
        others = "the field takes" if size else "the others have"
        message = f"the vector has a length of {lengths[wrong[0]]:,}, but {others} {usual:,}."
        raise BadCell(int(wrong[0]), message)
    too_long = f"{{}} has more numbers than the limit of {MAX_VECTOR_SIZE:,}."
    refuse(lengths > MAX_VECTOR_SIZE, cells, too_long)
