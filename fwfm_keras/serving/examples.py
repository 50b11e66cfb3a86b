"""Reads `tf.Example`s inside a graph, with the result that `fk.data.read` has for their file.

TensorFlow's parser is fast, but it must be told each feature's type. So it takes the usual
requests, which have bytes for tokens and floats for numbers, and a slower decoder takes the others.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from fwfm_keras.data import Columns, ListColumn, VectorColumn
from fwfm_keras.data.numbers import BLANKS
from fwfm_keras.data.spellings import DURATION, FALSE, TRUE, canonical
from fwfm_keras.fields.casting import number_tokens

# What follows a feature's name, if it is not of the usual type: the feature's length, of one to
# three bytes, and then 0A for bytes, 12 for floats or 1A for integers. `\C` is any byte.
_EMPTY = r"\x02\C\x00"
_NOT_FLOATS = rf"\C[\x0a\x1a]|{_EMPTY}"
_NOT_BYTES = rf"\C[\x12\x1a]|{_EMPTY}"
_NOT_LISTED_BYTES = (
    r"\C[\x01-\x09\x0b-\x7f]?[\x12\x1a]|\C\C?[\x01-\x7f][\x12\x1a]\C\C\C?[\x08\x0a\x0d]"
)
_NOT_LISTED_FLOATS = r"\C[\x01-\x11\x13-\x7f]?\x1a|\C\x12\x1a\C[\x11\x12]|\x02\x0a\x00"
_STRINGS = tf.TensorSpec([None], tf.string)
_INTEGERS, _COUNT = tf.TensorSpec([None], tf.int32), tf.TensorSpec([], tf.int32)


def _traced_once(*specs: Any) -> Any:
    """Makes a function one part of a graph, however often it is called. Exports are then faster."""
    return tf.function(input_signature=specs, autograph=False)


_to_tokens = _traced_once(tf.TensorSpec([None], tf.float32))(number_tokens)


class _Values(NamedTuple):
    values: tf.Tensor
    cells: tf.Tensor  # the cell that each value belongs to, in a flat `(columns, batch)` matrix


def parse_examples(serialized: tf.Tensor, columns: Columns) -> dict[str, tf.Tensor]:
    """Returns a `(batch,)` tensor for each column, or `(batch, size)` for one of vectors.

    An absent or empty feature is a blank.
    """
    sizes = {name: kind.size for name, kind in columns.items() if isinstance(kind, VectorColumn)}
    others = {name: kind for name, kind in columns.items() if name not in sizes}
    parsed = _parse_values(serialized, others) if others else {}
    return parsed | (_parse_vectors(serialized, sizes) if sizes else {})


def _parse_values(serialized: tf.Tensor, columns: Columns) -> dict[str, tf.Tensor]:
    numbers = [name for name, kind in columns.items() if kind == "number"]
    tokens = [name for name, kind in columns.items() if kind == "token"]
    lists = {name: k.separator for name, k in columns.items() if isinstance(k, ListColumn)}
    signs = [(numbers, _NOT_FLOATS), (tokens, _NOT_BYTES), (list(lists), _NOT_LISTED_BYTES)]
    unusual = "|".join(rf"(?:{_keys(names)})\x12(?:{sign})" for names, sign in signs if names)
    matrices = tf.cond(
        _any_has(serialized, unusual),
        lambda: _decode(serialized, numbers, tokens, lists),
        lambda: _parse(serialized, numbers, tokens, lists),
    )
    parsed: dict[str, tf.Tensor] = {}
    groups = [names for names, _ in signs if names]
    for names, matrix in zip(groups, matrices, strict=True):
        parsed |= zip(names, tf.unstack(tf.reshape(matrix, [len(names), -1])), strict=True)
    return parsed


def _parse_vectors(serialized: tf.Tensor, sizes: Mapping[str, int | None]) -> dict[str, tf.Tensor]:
    """Reads lists of floats or of integers. A list of the wrong length fails the request."""
    rows = tf.size(serialized)

    def parse() -> list[tuple[tf.Tensor, tf.Tensor]]:
        parsed = _parse_op(serialized, {}, list(sizes), tf.float32)
        pairs = zip(parsed.ragged_values, parsed.ragged_row_splits, strict=True)
        return [(numbers, ends[1:] - ends[:-1]) for numbers, ends in pairs]

    def decode() -> list[tuple[tf.Tensor, tf.Tensor]]:
        values_of, found = _decoder(serialized), []
        for name in sizes:
            texts, floats, integers = values_of([name])
            _require(tf.size(texts.values) == 0, f"{name!r} must be a list of floats, not text.")
            cells = tf.concat([floats.cells, integers.cells], 0)
            numbers = tf.concat([floats.values, tf.cast(integers.values, tf.float32)], 0)
            lengths = tf.math.unsorted_segment_sum(tf.ones_like(cells), cells, rows)
            found.append((tf.gather(numbers, tf.argsort(cells, stable=True)), lengths))
        return found

    is_unusual = _any_has(serialized, rf"(?:{_keys(list(sizes))})\x12(?:{_NOT_LISTED_FLOATS})")
    matrices = {}
    for name, (numbers, lengths) in zip(sizes, tf.cond(is_unusual, decode, parse), strict=True):
        size = sizes[name] or tf.reduce_max(lengths)
        is_right = tf.reduce_all((lengths == 0) | (lengths == size))
        with tf.control_dependencies(
            [_require(is_right, f"{name!r} has the wrong length. It takes", size)]
        ):
            places = tf.where(lengths > 0)
            vectors = tf.reshape(numbers, [tf.shape(places)[0], size])
        matrices[name] = tf.tensor_scatter_nd_update(tf.fill([rows, size], np.nan), places, vectors)
    return matrices


def _require(condition: tf.Tensor, *message: Any) -> Any:
    return tf.debugging.Assert(condition, ["The vector", *message])


def _any_has(serialized: tf.Tensor, pattern: str) -> tf.Tensor:
    return tf.reduce_any(tf.strings.regex_full_match(serialized, rf"\C*(?:{pattern})\C*"))


def _keys(names: Sequence[str]) -> str:
    """Matches the names as an Example holds them, each after its length."""
    sizes = (len(name.encode()) for name in names)
    keys = (chr(size) * (size < 128) + name for size, name in zip(sizes, names, strict=True))
    return "|".join("".join(rf"\x{{{ord(letter):x}}}" for letter in key) for key in keys)


def _parse_op(
    serialized: tf.Tensor, blanks: Mapping[str, tf.Tensor], lists: list[str], dtype: tf.DType
) -> Any:
    """Parses single values, each of which has a blank, and lists of one type."""
    # `tf.io.parse_example` would add an op for each field, and name it after the field.
    return tf.raw_ops.ParseExampleV2(
        serialized=serialized,
        names=[],
        dense_keys=list(blanks),
        dense_defaults=list(blanks.values()),
        dense_shapes=[[]] * len(blanks),
        sparse_keys=[],
        num_sparse=0,
        sparse_types=[],
        ragged_keys=lists,
        ragged_value_types=[dtype] * len(lists),
        ragged_split_types=[tf.int32] * len(lists),
    )


def _parse(
    serialized: tf.Tensor, numbers: list[str], tokens: list[str], lists: Mapping[str, str]
) -> list[tf.Tensor]:
    blanks = dict.fromkeys(numbers, tf.constant(np.nan)) | dict.fromkeys(tokens, tf.constant(""))
    parsed = _parse_op(serialized, blanks, list(lists), tf.string)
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


def _decoder(serialized: tf.Tensor) -> Callable[[Sequence[str]], list[_Values]]:
    """Returns a function that gives the texts, the floats and the integers of some features."""
    rows = tf.size(serialized)
    # An Example and its map of features both look like a BytesList. `:regress` puts its context
    # before each Example, which makes two maps.
    maps = tf.io.decode_proto(serialized, "tensorflow.BytesList", ["value"], [tf.string])[1][0]
    entries = _listed(tf.strings.reduce_join(maps, 1), "BytesList", tf.string)
    keys, features = _fields(entries.values, "Features.FeatureEntry", "key", "value")

    def values_of(names: Sequence[str]) -> list[_Values]:
        return _by_type(_latest(keys, features, entries.cells, tf.constant(names), rows))

    return values_of


def _decode(
    serialized: tf.Tensor, numbers: list[str], tokens: list[str], lists: Mapping[str, str]
) -> list[tf.Tensor]:
    rows, values_of = tf.size(serialized), _decoder(serialized)
    matrices = []
    if numbers:
        texts, floats, integers = values_of(numbers)
        values = [_to_numbers(texts.values), floats.values, tf.cast(integers.values, tf.float32)]
        cells = tf.concat([texts.cells, floats.cells, integers.cells], 0)
        blanks = tf.fill([len(numbers) * rows], np.nan)
        matrices.append(tf.tensor_scatter_nd_update(blanks, cells[:, None], tf.concat(values, 0)))
    for separators in filter(None, (dict.fromkeys(tokens, "|"), lists)):
        texts, floats, integers = values_of(list(separators))
        values = [texts.values, _to_tokens(floats.values), tf.strings.as_string(integers.values)]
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
