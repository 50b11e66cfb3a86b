"""The features of a `tf.data` element or a Keras model, as the columns that `Rules` takes."""

from collections.abc import Collection, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import tensorflow as tf

from fwfm_keras.data import ColumnType, ListColumn, VectorColumn
from fwfm_keras.data.columns import Columns, absent_names, find_columns
from fwfm_keras.errors import InputError
from fwfm_keras.fields.casting import as_numbers, as_tokens, join_items, require
from fwfm_keras.fields.rules import Rules

_Feature: TypeAlias = tf.Tensor | tf.RaggedTensor | tf.SparseTensor
Paddings: TypeAlias = Mapping[str, int]
_AROUND_NUMBERS = r"[][{}(),;|]"


def encode_features(
    rules: Rules, found: Mapping[str, Any], columns: Columns, others: Any, padding: Paddings
) -> Any:
    """Encodes the result of `select`, which is a batch or one row. `others` are beside it."""
    with tf.device("/CPU:0"):  # A GPU has no string ops.
        tensors = {name: _as_tensor(name, value) for name, value in found.items()}
        if not is_one_row(tensors, columns, others):
            return rules(to_columns(tensors, columns, padding))
        batch = {name: _as_batch(row) for name, row in tensors.items()}
        encoded = rules(to_columns(batch, columns, padding, is_padded=False))
        return tf.nest.map_structure(lambda slots: slots[0], encoded)


def select(features: Any, columns: Columns, optional: Collection[str] = ()) -> dict[str, Any]:
    """Finds each column among the features. An `optional` one that is not there is left out."""
    if not isinstance(features, Mapping):
        raise InputError(
            f"The features must be a dict of tensors by column name, not {type(features).__name__}."
            " For a DataFrame or an Arrow table, use `encoder.encode`."
        )
    header, values = [str(key) for key in features], list(features.values())
    absent = absent_names(optional, header)
    names = [name for name in columns if name not in absent]
    return {name: values[at] for name, at in find_columns(header, names, "The input").items()}


def is_one_row(found: Mapping[str, Any], columns: Columns, others: Any = ()) -> bool:
    """Says whether tensors, or their specs, are a single row and not a batch.

    The items of one list look like a batch, so `others` decide if all the columns hold lists.
    """
    # A row has one axis fewer than a batch. A vector that is written as text is a single value.
    axes = [
        _rank(own) == int(isinstance(columns[name], VectorColumn) and own.dtype != tf.string)
        for name, own in found.items()
        if not isinstance(columns[name], ListColumn)
    ]
    return any(axes or (_rank(own) == 0 for own in tf.nest.flatten((found, others))))


def _as_tensor(name: str, value: Any) -> _Feature:
    """Converts an array or a list to a tensor. A tensor stays as it is."""
    if isinstance(value, tf.RaggedTensor | tf.SparseTensor):
        return value
    try:
        if isinstance(value, list | tuple | float | int | pd.Series):
            # NumPy keeps 64 bits, where TensorFlow would round Python's numbers to 32.
            value = np.asarray(value)
        return tf.convert_to_tensor(value)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"Column {name!r} cannot become a tensor: {error}. For Python's lists and objects, use "
            "`encoder.encode`."
        ) from None


def to_columns(
    features: Mapping[str, _Feature], columns: Columns, padding: Paddings, is_padded: bool = True
) -> dict[str, tf.Tensor]:
    """Converts a batch to strings and float32s, with one cell or one vector for each row.

    Args:
        features: the result of `select`, with rows along the first axis.
        columns: how to read each of them.
        padding: for some columns, the integer that fills up their lists in a dense tensor.
        is_padded: whether batching may have filled up those lists, so that `padding` is needed.
    """
    converted = {}
    for name, feature in features.items():
        kind = columns[name]
        if feature.shape.rank not in (1, 2):
            raise InputError(
                f"Column {name!r} has the shape {feature.shape}, but a batch needs (rows,) or "
                "(rows, items). `tf.ensure_shape` sets a shape that is unknown."
            )
        if isinstance(feature, tf.SparseTensor):
            feature = _to_ragged(feature)
        if isinstance(kind, VectorColumn):
            converted[name] = _to_vectors(name, feature, kind.size)
        elif isinstance(kind, ListColumn) and feature.shape.rank == 2:
            lists = _without_padding(name, feature, padding.get(name), is_padded)
            converted[name] = join_items(lists, kind.separator, name)
        else:
            converted[name] = _only_values(name, feature, kind)
    lengths = {own.shape[0]: name for name, own in converted.items() if own.shape[0] is not None}
    if len(lengths) > 1:
        counts = ", ".join(f"{name!r} has {length}" for length, name in lengths.items())
        raise InputError(f"The columns differ in length: {counts}.")
    return converted


def _as_batch(row: _Feature) -> tf.Tensor:
    """Makes a batch of one row. The items of a sparse list are its values."""
    return tf.expand_dims(row.values if isinstance(row, tf.SparseTensor) else row, 0)


def _rank(value: Any) -> int | None:
    return tf.TensorShape(value.shape).rank if hasattr(value, "shape") else None


def _to_ragged(sparse: tf.SparseTensor) -> tf.RaggedTensor:
    rows = sparse.indices[:, 0]
    return tf.RaggedTensor.from_value_rowids(sparse.values, rows, sparse.dense_shape[0])


def _without_padding(
    name: str, lists: _Feature, padding: int | None, is_padded: bool
) -> tf.RaggedTensor:
    if isinstance(lists, tf.RaggedTensor):
        return lists
    if lists.dtype != tf.string and padding is not None:
        return tf.ragged.boolean_mask(lists, tf.cast(lists, tf.float64) != padding)
    if lists.dtype != tf.string and is_padded and lists.shape[1] != 1:
        raise InputError(
            f"Column {name!r} holds lists of numbers in a dense tensor, where padding looks like "
            "an id. Name it, as in `adapt(data, padding=0)` or `MultiCategorical(padding=0)`, or "
            "use `ragged_batch`. If nothing is padded, give a number that is no id."
        )
    return tf.RaggedTensor.from_tensor(lists)


def _to_vectors(name: str, feature: _Feature, size: int | None) -> tf.Tensor:
    """Returns a matrix, in which a blank is a row of NaN."""
    if feature.dtype == tf.string:
        if feature.shape.rank == 2:
            feature = tf.strings.reduce_join(feature, 1, separator=" ")
        feature = tf.strings.split(tf.strings.regex_replace(feature, _AROUND_NUMBERS, " "))
    if isinstance(feature, tf.RaggedTensor):
        lengths = feature.row_lengths()
        usual = size or tf.reduce_max(lengths)
        require((lengths == usual) | (lengths == 0), name, "has a vector of the wrong length.")
        numbers = feature.with_values(as_numbers(feature.values))
        return numbers.to_tensor(np.nan, shape=[None, size])
    if feature.shape.rank != 2 or (size and feature.shape[1] not in (None, size)):
        raise InputError(
            f"Column {name!r} needs the shape (rows, {size or 'length'}), not {feature.shape}."
        )
    return as_numbers(feature)


def _only_values(name: str, feature: _Feature, kind: ColumnType) -> tf.Tensor:
    """Converts a column of single values, each of which may be in a list of at most one."""

    def convert(values: tf.Tensor) -> tf.Tensor:
        return as_numbers(values) if kind == "number" else as_tokens(values, name)

    if feature.shape.rank == 1:
        return convert(feature)
    problem = "has several values in a row, which needs a MultiCategorical field."
    if (feature.shape[1] or 0) > 1:
        raise InputError(f"Column {name!r} {problem}")
    if not isinstance(feature, tf.RaggedTensor):
        if feature.shape[1] == 1:
            return convert(feature[:, 0])
        feature = tf.RaggedTensor.from_tensor(feature)
    require(feature.row_lengths() <= 1, name, problem)
    blank = np.nan if kind == "number" else ""
    return feature.with_values(convert(feature.values)).to_tensor(blank, shape=[None, 1])[:, 0]
