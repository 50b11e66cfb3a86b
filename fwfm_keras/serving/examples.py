"""Reads `tf.Example`s inside a graph, with the result that `fk.data.read` has for their file.

TensorFlow's parser is fast, but it must be told each feature's type. So it takes the usual
requests, which have bytes for tokens and floats for numbers, and a slower decoder takes the others.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from fwfm_keras.data import Columns, ListColumn
from fwfm_keras.data.numbers import BLANKS
from fwfm_keras.data.spellings import DURATION, FALSE, TRUE, canonical, number_tokens

# What follows a feature's name, if it is not of the usual type: the feature's length, of one to
# three bytes, and then 0A for bytes, 12 for floats or 1A for integers. `\C` is any byte.
_EMPTY = r"\x02\C\x00"
_NOT_FLOATS = rf"\C[\x0a\x1a]|{_EMPTY}"
_NOT_BYTES = rf"\C[\x12\x1a]|{_EMPTY}"
_NOT_LISTED_BYTES = (
    r"\C[\x01-\x09\x0b-\x7f]?[\x12\x1a]|\C\C?[\x01-\x7f][\x12\x1a]\C\C\C?[\x08\x0a\x0d]"
)
_STRINGS, _FLOATS = tf.TensorSpec([None], tf.string), tf.TensorSpec([None], tf.float32)
_INTEGERS, _COUNT = tf.TensorSpec([None], tf.int32), tf.TensorSpec([], tf.int32)


def _traced_once(*specs: Any) -> Any:
    """Makes a function one part of a graph, however often it is called. Exports are then faster."""
    return tf.function(input_signature=specs, autograph=False)


class _Values(NamedTuple):
    values: tf.Tensor
    cells: tf.Tensor  # the cell that each value belongs to, in a flat `(columns, batch)` matrix


def parse_examples(serialized: tf.Tensor, columns: Columns) -> dict[str, tf.Tensor]:
    """Returns a `(batch,)` tensor for each column. An absent or empty feature is a blank."""
    numbers = [name for name, kind in columns.items() if kind == "number"]
    tokens = [name for name, kind in columns.items() if kind == "token"]
    lists = {name: k.separator for name, k in columns.items() if isinstance(k, ListColumn)}
    signs = [(numbers, _NOT_FLOATS), (tokens, _NOT_BYTES), (list(lists), _NOT_LISTED_BYTES)]
    unusual = "|".join(rf"(?:{_keys(names)})\x12(?:{sign})" for names, sign in signs if names)
    matrices = tf.cond(
        tf.reduce_any(tf.strings.regex_full_match(serialized, rf"\C*(?:{unusual})\C*")),
        lambda: _decode(serialized, numbers, tokens, lists),
        lambda: _parse(serialized, numbers, tokens, lists),
    )
    parsed: dict[str, tf.Tensor] = {}
    groups = [names for names, _ in signs if names]
    for names, matrix in zip(groups, matrices, strict=True):
        parsed |= zip(names, tf.unstack(tf.reshape(matrix, [len(names), -1])), strict=True)
    return parsed


def _keys(names: Sequence[str]) -> str:
    """Matches the names as an Example holds them, each after its length."""
    sizes = (len(name.encode()) for name in names)
    keys = (chr(size) * (size < 128) + name for size, name in zip(sizes, names, strict=True))
    return "|".join("".join(rf"\x{{{ord(letter):x}}}" for letter in key) for key in keys)


def _parse(
    serialized: tf.Tensor, numbers: list[str], tokens: list[str], lists: Mapping[str, str]
) -> list[tf.Tensor]:
    # `tf.io.parse_example` would add an op for each field, and name it after the field.
    parsed = tf.raw_ops.ParseExampleV2(
        serialized=serialized,
        names=[],
        dense_keys=numbers + tokens,
        dense_defaults=[tf.constant(np.nan)] * len(numbers) + [tf.constant("")] * len(tokens),
        dense_shapes=[[]] * len(numbers + tokens),
        sparse_keys=[],
        num_sparse=0,
        sparse_types=[],
        ragged_keys=list(lists),
        ragged_value_types=[tf.string] * len(lists),
        ragged_split_types=[tf.int32] * len(lists),
    )
    dense = parsed.dense_values[: len(numbers)], parsed.dense_values[len(numbers) :]
    matrices = [tf.concat(vectors, 0) for vectors in dense if vectors]
    if lists:
        ends = tf.stack(parsed.ragged_row_splits)
        ends = tf.cumsum(tf.reshape(ends[:, 1:] - ends[:, :-1], [-1]))
        items = tf.concat(parsed.ragged_values, 0)
        cells = tf.searchsorted(ends, tf.range(tf.size(items)), side="right")
        matrices.append(
            _join(_Values(items, cells), tf.constant([*lists.values()]), tf.size(serialized))
        )
    return matrices


def _decode(
    serialized: tf.Tensor, numbers: list[str], tokens: list[str], lists: Mapping[str, str]
) -> list[tf.Tensor]:
    rows = tf.size(serialized)
    # An Example and its map of features both look like a BytesList. `:regress` puts its context
    # before each Example, which makes two maps.
    maps = tf.io.decode_proto(serialized, "tensorflow.BytesList", ["value"], [tf.string])[1][0]
    entries = _listed(tf.strings.reduce_join(maps, 1), "BytesList", tf.string)
    keys, features = _fields(entries.values, "Features.FeatureEntry", "key", "value")

    def values_of(names: Sequence[str]) -> list[_Values]:
        return _by_type(_latest(keys, features, entries.cells, tf.constant(names), rows))

    matrices = []
    if numbers:
        texts, floats, integers = values_of(numbers)
        values = [_to_numbers(texts.values), floats.values, tf.cast(integers.values, tf.float32)]
        cells = tf.concat([texts.cells, floats.cells, integers.cells], 0)
        blanks = tf.fill([len(numbers) * rows], np.nan)
        matrices.append(tf.tensor_scatter_nd_update(blanks, cells[:, None], tf.concat(values, 0)))
    for separators in filter(None, (dict.fromkeys(tokens, "|"), lists)):
        texts, floats, integers = values_of(list(separators))
        values = [texts.values, number_tokens(floats.values), tf.strings.as_string(integers.values)]
        cells = tf.concat([texts.cells, floats.cells, integers.cells], 0)
        items = _Values(tf.concat(values, 0), cells)
        matrices.append(_join(items, tf.constant([*separators.values()]), rows))
    return matrices


def _fields(messages: tf.Tensor, message: str, *names: str) -> list[tf.Tensor]:
    """Returns fields that hold one string or one message each. An absent one is `""`."""
    dtypes = [tf.string] * len(names)
    _, fields = tf.io.decode_proto(messages, f"tensorflow.{message}", list(names), dtypes)
    return [field[:, 0] for field in fields]


def _listed(messages: tf.Tensor, message: str, dtype: tf.DType) -> _Values:
    sizes, (padded,) = tf.io.decode_proto(messages, f"tensorflow.{message}", ["value"], [dtype])
    places = tf.where(tf.range(tf.shape(padded)[1]) < sizes)
    return _Values(tf.gather_nd(padded, places), tf.cast(places[:, 0], tf.int32))


@_traced_once(_STRINGS, _STRINGS, _INTEGERS, _STRINGS, _COUNT)
def _latest(
    keys: tf.Tensor, features: tf.Tensor, owners: tf.Tensor, names: tf.Tensor, rows: tf.Tensor
) -> tf.Tensor:
    """Returns each cell's feature, which is the last with its name in its row, or else `""`."""
    # The names come first, so each distinct key gets its column's number, or a higher one.
    columns = tf.unique(tf.concat([names, keys], 0)).idx[tf.size(names) :]
    cells = tf.where(columns < tf.size(names), columns * rows + owners, -1)
    latest = tf.math.unsorted_segment_max(tf.range(tf.size(keys)), cells, tf.size(names) * rows)
    return tf.gather(tf.concat([[""], features], 0), tf.maximum(latest + 1, 0))


@_traced_once(_STRINGS)
def _by_type(features: tf.Tensor) -> list[_Values]:
    texts, floats, integers = _fields(features, "Feature", "bytes_list", "float_list", "int64_list")
    return [
        _listed(texts, "BytesList", tf.string),
        _listed(floats, "FloatList", tf.float32),
        _listed(integers, "Int64List", tf.int64),
    ]


@_traced_once(_Values(_STRINGS, _INTEGERS), _STRINGS, _COUNT)
def _join(items: _Values, separators: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    """Joins the items of each cell, which are adjacent, with the separator of its column."""
    is_first = items.cells != tf.concat([[-1], items.cells], 0)[:-1]
    texts = tf.strings.strip(items.values)
    before = tf.where(
        is_first | (texts == ""), "", tf.gather(separators, items.cells // tf.maximum(rows, 1))
    )
    return tf.strings.unsorted_segment_join(before + texts, items.cells, tf.size(separators) * rows)


@_traced_once(_STRINGS)
def _to_numbers(texts: tf.Tensor) -> tf.Tensor:
    """Reads durations, and amounts that have a decimal point. Other text fails the request."""
    texts = tf.strings.strip(texts)
    texts = tf.where(tf.strings.regex_full_match(texts, DURATION), canonical(texts), texts)
    is_blank = tf.strings.regex_full_match(texts, "(?i)" + "|".join(map(re.escape, BLANKS)))
    is_grouped = tf.strings.regex_full_match(texts, r"-?[$£¥₹].*,\d{3}|.*,\d{3}[.,].*")
    texts = tf.where(is_grouped, tf.strings.regex_replace(texts, ",", ""), texts)
    for pattern, text in (
        (r"\p{Sc}", ""),
        (" ?%$", "e-2"),
        (f"^({TRUE})$", "1"),
        (f"^({FALSE})$", "0"),
    ):
        texts = tf.strings.regex_replace(texts, pattern, text)
    return tf.cast(tf.strings.to_number(tf.where(is_blank, "nan", texts), tf.float64), tf.float32)
