"""Tensors of any type as tokens or numbers. These are the rules of `fk.data`, in TensorFlow ops."""

import re

import numpy as np
import tensorflow as tf

from fwfm_keras.data.numbers import BLANKS
from fwfm_keras.data.tensors import as_read, replace_where

_BLANK = "(?i)" + "|".join(map(re.escape, BLANKS))
# The numbers of digits to try. A float that needs even fewer loses its trailing zeros.
_DIGITS = {tf.float16: range(1, 6), tf.float32: range(6, 10), tf.float64: range(15, 18)}


def as_tokens(values: tf.Tensor, name: str) -> tf.Tensor:
    """Converts a vector from the column `name` to strings. NaN becomes a blank."""
    if values.dtype == tf.string:
        return values
    if values.dtype == tf.bool:
        return tf.where(values, "True", "False")
    if values.dtype.is_integer:
        return tf.strings.as_string(values)
    if values.dtype == tf.bfloat16:
        values = tf.cast(values, tf.float32)
    largest = 2.0 ** (np.finfo(values.dtype.as_numpy_dtype).nmant + 1)
    problem = "has a float too large to tell one id from the next. Give it as integers or text."
    require(tf.math.is_nan(values) | (tf.abs(values) <= largest), name, problem)
    return number_tokens(values)


def number_tokens(floats: tf.Tensor) -> tf.Tensor:
    """Writes each of a vector's floats with the fewest digits that give it back. NaN is a blank."""
    is_blank = tf.math.is_nan(floats)
    is_whole = (floats == tf.floor(floats)) & (tf.abs(tf.cast(floats, tf.float64)) < 2.0**63)
    wholes = tf.cast(tf.where(is_whole, floats, tf.zeros_like(floats)), tf.int64)
    texts = tf.where(is_blank, "", tf.strings.as_string(wholes))
    return replace_where(~is_whole & ~is_blank, texts, lambda at: _shortest(tf.gather(floats, at)))


def as_numbers(values: tf.Tensor) -> tf.Tensor:
    """Converts numbers, booleans or the plain text of numbers to float32. A blank becomes NaN."""
    if values.dtype == tf.float16:
        values = _shortest(values)
    if values.dtype == tf.string:
        texts = tf.strings.strip(values)
        texts = tf.where(tf.strings.regex_full_match(texts, _BLANK), "nan", texts)
        values = tf.strings.to_number(texts, tf.float64)
    return tf.cast(values, tf.float32)


def join_items(lists: tf.RaggedTensor, separator: str, name: str) -> tf.Tensor:
    """Writes each list as one string, without its blank items."""
    items = as_tokens(lists.values, name)
    if lists.dtype == tf.string:
        items = as_read(items)
        # A list of one may be a whole list that is joined already.
        is_alone = tf.gather(lists.row_lengths(), lists.value_rowids()) == 1
        has_separator = tf.strings.regex_full_match(items, f"(?s).*{re.escape(separator)}.*")
        problem = f"has an item that holds the separator `{separator}`; choose another."
        require(is_alone | ~has_separator, name, problem)
    kept = tf.where(items != "")[:, 0]
    items, rows = tf.gather(items, kept), tf.gather(lists.value_rowids(), kept)
    return tf.strings.unsorted_segment_join(items, rows, lists.nrows(), separator)


def require(condition: tf.Tensor, name: str, problem: str) -> None:
    """Stops the graph, with a message about a column, unless the condition holds throughout."""
    message = f"Column `{name}` {problem}"  # TensorFlow would put a backslash before each quote.
    tf.raw_ops.Assert(condition=tf.reduce_all(condition), data=[message])


def _shortest(floats: tf.Tensor) -> tf.Tensor:
    """Writes each float with the fewest digits that give it back, as Python and Arrow do."""
    *fewer, most = _DIGITS[floats.dtype]
    exact = tf.cast(floats, tf.float64)
    texts = tf.strings.as_string(exact, precision=most, shortest=True)
    for digits in reversed(fewer):
        shorter = tf.strings.as_string(exact, precision=digits, shortest=True)
        is_same = tf.cast(tf.strings.to_number(shorter, tf.float64), floats.dtype) == floats
        texts = tf.where(is_same, shorter, texts)
    return texts
