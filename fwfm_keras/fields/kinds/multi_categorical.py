"""A field that holds a list of tokens."""

import warnings
from collections.abc import Hashable, Sequence
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pydantic
import tensorflow as tf

from fwfm_keras.data import ColumnType, ListColumn
from fwfm_keras.fields.base import MISSING, Encoded, Kind, Lookup, Part
from fwfm_keras.fields.tensors import to_tensor
from fwfm_keras.fields.vocabulary import WithVocabulary, most_frequent

_Length = Annotated[int, pydantic.Field(ge=1, le=4096)]
_LONGEST_BY_DEFAULT = 64
_LARGEST_WEIGHT = 1e12
_WEIGHT = r"\s*:\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)$"
# The lengths of the lists are counted beside their tokens. No token starts with a space.
_LENGTH_MARK = " "


class CutListsWarning(UserWarning):
    """Some lists are longer than their field has room for."""


class _Items(NamedTuple):
    tokens: tf.Tensor
    weights: tf.Tensor
    lists: tf.Tensor  # the list that each item belongs to
    places: tf.Tensor  # its position in that list


@pydantic.dataclasses.dataclass(frozen=True)
class MultiCategorical(Kind):
    """Looks up each item of a list, such as `news|sport`, and pools the items' embeddings.

    Args:
        max_length: the number of items to keep from the start of a list, up to 4,096. By default
            it is the length of the longest list that `adapt` sees, up to 64.
        separator: the text between items. Spaces around an item and empty items are dropped.
        weighted: whether items are written as `token:weight`. An item with no weight weighs 1.
        pooling: "mean" divides the weights by the sum of their absolute values. "sum" keeps them
            as they are, as libFM does.
        min_count: how often a token must occur to get an id of its own.
        max_size: the largest vocabulary. The most frequent tokens are kept.

    Example:
        >>> encoder = fk.FieldEncoder({"tags": fk.MultiCategorical(min_count=1)})
        >>> encoder.adapt({"tags": ["news|sport", "news"]})
        >>> inputs = encoder.encode({"tags": ["sport|news"]})
        >>> inputs["ids"].tolist(), inputs["values"].tolist()
        ([[3, 2]], [[0.5, 0.5]])
    """

    max_length: _Length | None = None
    separator: Annotated[str, pydantic.Field(min_length=1)] = "|"
    weighted: bool = False
    pooling: Literal["mean", "sum"] = "mean"
    min_count: pydantic.PositiveInt = 2
    max_size: pydantic.PositiveInt | None = None
    kind: Literal["multi_categorical"] = "multi_categorical"

    main_settings = ("separator",)

    @property
    def column_type(self) -> ColumnType:
        return ListColumn(self.separator)

    @property
    def group(self) -> Hashable:
        return self.kind, self.separator, self.weighted, self.pooling

    def keys(self, column: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        items = _split(self, column)
        kept = items.places < (self.max_length or _LONGEST_BY_DEFAULT)
        lengths = _LENGTH_MARK + tf.strings.as_string(_lengths(items, column))
        return (
            tf.concat([items.tokens[kept], lengths], 0),
            tf.concat([items.lists[kept], tf.range(tf.size(column))], 0),
        )


class FittedMultiCategorical(WithVocabulary):
    field: MultiCategorical
    length: _Length
    cut: int  # the number of training lists that were longer than that

    has_values = True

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
        tokens = most_frequent(counts.filter(pc.invert(is_length)), field.min_count, field.max_size)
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
        # Each list starts as one blank item. Its first item, if it has one, overwrites that.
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

    def count_cut(self, column: pa.ChunkedArray) -> int:
        cells = to_tensor(column)
        return int((_lengths(_split(self.field, cells), cells).numpy() > self.length).sum())


def _lengths(items: _Items, cells: tf.Tensor) -> tf.Tensor:
    """Returns the number of items in each list, before any are cut off."""
    return tf.math.unsorted_segment_sum(tf.ones_like(items.lists), items.lists, tf.size(cells))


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
