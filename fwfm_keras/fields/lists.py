"""Lists as text: splitting them into items, and cutting them to a length."""

from typing import Any, Literal, NamedTuple

import tensorflow as tf

from fwfm_keras.data.spellings import NULL
from fwfm_keras.data.tensors import replace_where
from fwfm_keras.data.tokens import QUOTED, WRITTEN_LIST

Keep = Literal["ends", "first", "last"]

_LARGEST_WEIGHT = 1e12
_WEIGHT = r"\s*:\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)$"
_NUMPY_SCALAR = rf"np\.\w+\(({QUOTED}|[^()]*)\)"
_SPACED_NUMBERS = r"(?:[-+\d.e\s]|True|False|nan)*"
# A quoted item, which may have a weight, or a null, or a bare item. Each takes its comma along.
_ITEM = (
    r"""(?s)\s*(?:(?:'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)")(:[^,]*)?\s*,?"""
    rf"|(?:{NULL})\s*(?:,|$)|([^,]+),?|,)"
)


class Items(NamedTuple):
    """The items of many lists, as vectors of one length."""

    texts: tf.Tensor
    lists: tf.Tensor  # the list that each item belongs to
    places: tf.Tensor  # its position in that list


def unwrap(cells: tf.Tensor, separator: str) -> tf.Tensor:
    """Rewrites lists as libraries print them, such as `['a', 'b']` and `{a,b}`, as `a|b`."""

    def rewrite(at: tf.Tensor) -> tf.Tensor:
        inner = tf.strings.regex_replace(tf.gather(cells, at), r"^\w*[\[{(]|[\]})]$", "")
        inner = tf.strings.regex_replace(inner, _NUMPY_SCALAR, r"\1")
        is_spaced = tf.strings.regex_full_match(inner, _SPACED_NUMBERS)
        inner = tf.where(is_spaced, tf.strings.regex_replace(inner, r"\s+", ","), inner)
        item = r"\1\2\3\4" + separator.replace("\\", r"\\")
        joined = tf.strings.regex_replace(inner, _ITEM, item)
        return tf.strings.regex_replace(joined, r"""\\(['"\\])""", r"\1")

    return replace_where(tf.strings.regex_full_match(cells, WRITTEN_LIST), cells, rewrite)


def split(cells: tf.Tensor, separator: str, padding: int | None = None) -> tuple[Items, tf.Tensor]:
    """Returns the trimmed items, without blanks and padding, and their number in each list."""
    pieces = tf.raw_ops.StringSplitV2(input=cells, sep=separator)
    texts = tf.strings.strip(pieces.values)
    is_item = texts != ""
    if padding is not None:
        is_item &= (texts != f"{padding}") & (texts != f"{padding}.0")
    present = tf.where(is_item)[:, 0]
    lists = tf.cast(tf.gather(pieces.indices[:, 0], present), tf.int32)
    lengths = tf.math.unsorted_segment_sum(tf.ones_like(lists), lists, tf.size(cells))
    places = tf.range(tf.size(lists)) - tf.gather(tf.cumsum(lengths, exclusive=True), lists)
    return Items(tf.gather(texts, present), lists, places), lengths


def cut(items: Items, lengths: tf.Tensor, room: Any, keep: Keep) -> Items:
    """Drops the items that do not fit. `room` is one length, or one for each list."""
    room = tf.broadcast_to(room, tf.shape(lengths))
    head = {"first": room, "ends": (room + 1) // 2, "last": 0 * room}[keep]
    head, skipped = (tf.gather(each, items.lists) for each in (head, tf.maximum(lengths - room, 0)))
    is_head = items.places < head
    places = tf.where(is_head, items.places, items.places - skipped)
    kept = tf.where(is_head | (places >= head))[:, 0]
    return Items(*(tf.gather(vector, kept) for vector in (items.texts, items.lists, places)))


def weigh(texts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Divides items such as `token:0.5` into tokens and weights. The default weight is 1."""
    tokens = tf.strings.regex_replace(texts, _WEIGHT, "")
    digits = tf.strings.regex_replace(texts, "(?s)^.*" + _WEIGHT, r"\1")
    weights = tf.strings.to_number(tf.where(tokens == texts, "1", digits))
    return tokens, tf.clip_by_value(weights, -_LARGEST_WEIGHT, _LARGEST_WEIGHT)
