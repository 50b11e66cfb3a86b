"""Fields that hold a list of tokens."""

import warnings
from collections.abc import Hashable, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pydantic
import tensorflow as tf

from fwfm_keras.fields.fitted import Encoded, Lookup, Part
from fwfm_keras.fields.kinds import MAX_LIST_LENGTH, MISSING, MultiCategorical
from fwfm_keras.fields.tokens import WithVocabulary, most_frequent

_LONGEST_BY_DEFAULT = 64
_LARGEST_WEIGHT = 1e12
_WEIGHT = r"\s*:\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)$"
# Lists' lengths are counted beside their tokens. No token starts with a space.
_LENGTH_MARK = " "


class CutListsWarning(UserWarning):
    """Some lists are longer than their field has room for."""


class _Items(NamedTuple):
    tokens: tf.Tensor
    weights: tf.Tensor
    lists: tf.Tensor  # which list each item is from
    places: tf.Tensor  # and where in it


class FittedList(WithVocabulary):
    field: MultiCategorical
    length: int = pydantic.Field(ge=1, le=MAX_LIST_LENGTH)
    cut: int  # how many lists were longer than that

    has_values: ClassVar[bool] = True

    @staticmethod
    def keys(field: MultiCategorical, column: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        items = _split(field, column)
        kept = items.places < (field.max_length or _LONGEST_BY_DEFAULT)
        lengths = _LENGTH_MARK + tf.strings.as_string(list_lengths(field, column))
        return (
            tf.concat([items.tokens[kept], lengths], 0),
            tf.concat([items.lists[kept], tf.range(tf.size(column))], 0),
        )

    @classmethod
    def learn(cls, name: str, field: MultiCategorical, counts: pa.Table) -> Self:
        is_length = pc.starts_with(counts["key"], _LENGTH_MARK)
        lists = counts.filter(is_length)
        lengths = np.array([int(key) for key in lists["key"].to_pylist()], np.int64)
        longest = int(lengths.max(initial=1))
        length = field.max_length or min(longest, _LONGEST_BY_DEFAULT)
        if cut := int(lists["count"].to_numpy()[lengths > length].sum()):
            warnings.warn(
                f"Field {name!r}: {cut:,} lists were cut to {length} items. "
                f"The longest has {longest:,}; `max_length` sets the limit.",
                CutListsWarning,
                stacklevel=2,
            )
        tokens = most_frequent(field, counts.filter(pc.invert(is_length)))
        return cls(name=name, field=field, tokens=tokens, length=length, cut=cut)

    @classmethod
    def encode(cls, group: Sequence[Self], raw: tf.Tensor, lookup: Lookup) -> Encoded:
        field = group[0].field
        lengths = np.array([member.length for member in group], np.int32)
        starts = np.cumsum(lengths, dtype=np.int32) - lengths
        cells = tf.reshape(raw, [-1])
        items = _split(field, cells)
        kept = tf.where(items.places < tf.gather(lengths, items.lists % len(group)))[:, 0]
        tokens, weights, lists, places = (tf.gather(vector, kept) for vector in items)
        rows, members = lists // len(group), lists % len(group)

        if field.pooling == "mean":
            totals = tf.math.unsorted_segment_sum(tf.abs(weights), lists, tf.size(cells))
            weights = tf.math.divide_no_nan(weights, tf.gather(totals, lists))
        slots = tf.stack([rows, tf.gather(starts, members) + places], axis=1)
        shape = [tf.shape(raw)[0], int(lengths.sum())]
        # Each list starts as one missing item, which its first item, if any, overwrites.
        is_start = np.isin(np.arange(lengths.sum()), starts)
        ids = tf.broadcast_to(MISSING * is_start.astype(np.int32), shape)
        values = tf.broadcast_to(is_start.astype(np.float32), shape)
        return Encoded(
            tf.tensor_scatter_nd_update(ids, slots, lookup(tokens, members)),
            tf.tensor_scatter_nd_update(values, slots, weights),
        )

    def parts(self) -> list[Part]:
        return [Part(self.name, len(self.tokens), self.length)]

    def samples(self) -> list[Any]:
        items = [token + ":0.5" * self.field.weighted for token in self.tokens[:3]]
        return [*items, self.field.separator.join(items)]

    @property
    def group(self) -> Hashable:
        return self.field.kind, self.field.separator, self.field.weighted, self.field.pooling


def list_lengths(field: MultiCategorical, column: tf.Tensor) -> tf.Tensor:
    """How many items each list has before any cut."""
    lists = _split(field, column).lists
    return tf.math.unsorted_segment_sum(tf.ones_like(lists), lists, tf.size(column))


def _split(field: MultiCategorical, cells: tf.Tensor) -> _Items:
    split = tf.raw_ops.StringSplitV2(input=cells, sep=field.separator)
    texts = tf.strings.strip(split.values)
    present = tf.where(texts != "")[:, 0]
    texts = tf.gather(texts, present)
    lists = tf.cast(tf.gather(split.indices[:, 0], present), tf.int32)
    firsts = tf.math.segment_min(tf.range(tf.size(lists)), lists)
    places = tf.range(tf.size(lists)) - tf.gather(firsts, lists)
    if not field.weighted:
        return _Items(texts, tf.ones_like(lists, tf.float32), lists, places)
    tokens = tf.strings.regex_replace(texts, _WEIGHT, "")
    digits = tf.strings.regex_replace(texts, "(?s)^.*" + _WEIGHT, r"\1")
    weights = tf.strings.to_number(tf.where(tokens == texts, "1", digits))
    weights = tf.clip_by_value(weights, -_LARGEST_WEIGHT, _LARGEST_WEIGHT)
    return _Items(tokens, weights, lists, places)
