"""A field that holds a list of tokens."""

import warnings
from collections.abc import Hashable, Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pydantic
import tensorflow as tf

from fwfm_keras.data import ColumnType, ListColumn
from fwfm_keras.data.tensors import in_pieces
from fwfm_keras.fields import lists
from fwfm_keras.fields.base import MISSING, Encoded, Lookup, Name, Part
from fwfm_keras.fields.tokens import TokenKind, WithTokens, token_ids
from fwfm_keras.fields.vocabulary import refuse_vocabulary_settings

_Length = Annotated[int, pydantic.Field(ge=1, le=4096)]
_LONGEST_BY_DEFAULT = 128
_ALWAYS_AFFORDABLE = 8
# The lengths of the lists are counted beside their tokens. No token starts with a space.
_LENGTH_MARK = " "


class CutListsWarning(UserWarning):
    """Some lists are longer than their field has room for."""


@pydantic.dataclasses.dataclass(frozen=True)
class MultiCategorical(TokenKind):
    """Looks up each item of a list, such as `news|sport`, and pools the items' embeddings.

    Args:
        max_length: the number of items to keep, up to 4,096. By default it is the length of the
            longest list that `adapt` sees, but at most 128, and at most twice the length that
            99% of the lists stay within.
        separator: the text between items. Spaces around an item and empty items are dropped.
        weighted: whether items are written as `token:weight`. An item with no weight weighs 1.
        pooling: "mean" divides the weights by the sum of their absolute values. "sum" keeps them
            as they are, as libFM does. "attention" learns to weigh each item by how it relates to
            the row's value in the field that `share` names.
        min_count: how often a token must occur to get an id of its own.
        max_size: the largest vocabulary. The most frequent tokens are kept.
        keep_absent: for how many warm starts in a row a token keeps its id and its embedding,
            although it has become rarer than `min_count` or is absent.
        keep: which items of a longer list are kept: the "first", the "last", or half from each of
            its "ends". The default is "ends", or "first" if you set `max_length`.
        log_weights: whether a weight `x` above 1 in size becomes `sign(x) (1 + log |x|)`, so that a
            raw amount cannot swamp the other items.
        share: another field of tokens, whose vocabulary or hashing and whose embeddings this one
            uses, as a history of clicked ads uses the ad's. That field's settings then apply to
            the tokens of both.
        buckets: the number of ids to hash the items into, in place of a vocabulary.
        padding: an integer that only fills lists up, such as 0. It is dropped from every list, in
            training and in the export.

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
    pooling: Literal["mean", "sum", "attention"] = "mean"
    min_count: pydantic.PositiveInt = 2
    max_size: pydantic.PositiveInt | None = None
    keep_absent: pydantic.NonNegativeInt = 30
    keep: lists.Keep | None = None
    log_weights: bool = False
    share: Name | None = None
    buckets: pydantic.PositiveInt | None = None
    padding: int | None = None
    kind: Literal["multi_categorical"] = "multi_categorical"

    main_settings = ("separator",)

    def __post_init__(self) -> None:
        if self.pooling == "attention" and not self.share:
            raise ValueError("`pooling: attention` needs `share`, the field to attend to")
        if self.share and self.buckets:
            raise ValueError(f"`buckets` does not apply, because {self.share!r} gives the ids")
        if self.share:
            refuse_vocabulary_settings(self, f"the field {self.share!r} chooses the tokens")
        if self.buckets:
            refuse_vocabulary_settings(self, "a list that has `buckets` has no vocabulary")

    @property
    def column_type(self) -> ColumnType:
        return ListColumn(self.separator)

    @property
    def group(self) -> Hashable:
        return (
            self.kind,
            self.separator,
            self.weighted,
            self.log_weights,
            self.pooling,
            self.kept_part,
            self.share,
            bool(self.buckets),
            self.padding,
        )

    @property
    def kept_part(self) -> lists.Keep:
        return self.keep or ("first" if self.max_length else "ends")

    def keys(self, column: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        items, lengths = _split(self, column)
        marks, rows = _LENGTH_MARK + tf.strings.as_string(lengths), tf.range(tf.size(column))
        if self.buckets:
            return marks, rows
        items = lists.cut(items, lengths, self.max_length or _LONGEST_BY_DEFAULT, self.kept_part)
        tokens = lists.weigh(items.texts)[0] if self.weighted else items.texts
        return tf.concat([tokens, marks], 0), tf.concat([items.lists, rows], 0)

    def token_counts(self, counts: pa.Table) -> pa.Table:
        return counts.filter(pc.invert(pc.starts_with(counts["key"], _LENGTH_MARK)))

    def estimate_size(self, distinct: int) -> int:
        return 0 if self.share else self.buckets or distinct


class FittedMultiCategorical(WithTokens):
    field: MultiCategorical
    length: _Length
    cut: int  # the number of training lists that were longer than that

    has_values = True

    @classmethod
    def learn(
        cls, name: str, field: MultiCategorical, counts: pa.Table, old: Self | None = None
    ) -> Self:
        by_length = counts.filter(pc.starts_with(counts["key"], _LENGTH_MARK))
        lengths = np.array([int(key) for key in by_length["key"].to_pylist()], np.int64)
        rows = by_length["count"].to_numpy()
        length = field.max_length or _default_length(lengths, rows)
        if cut := int(rows[lengths > length].sum()):
            kept = {"ends": "both ends"}.get(field.kept_part, f"the {field.kept_part} items")
            warnings.warn(
                f"Field {name!r}: {cut:,} lists were cut to {length} items. The longest has "
                f"{lengths.max():,}. A cut keeps {kept}; `max_length` and `keep` change that.",
                CutListsWarning,
                stacklevel=2,
            )
        vocabulary = cls.own_tokens(field, counts, old)
        return cls(name=name, field=field, length=length, cut=cut, **vocabulary)

    @classmethod
    def encode(cls, group: Sequence[Self], raw: tf.Tensor, lookup: Lookup) -> Encoded:
        field = group[0].field
        lengths = np.array([member.length for member in group], np.int32)
        starts = np.cumsum(lengths, dtype=np.int32) - lengths
        cells = tf.reshape(raw, [-1])
        items, counts = _split(field, cells, group[0].rules_version)
        room = tf.tile(lengths, tf.shape(raw)[:1])
        tokens, owners, places = lists.cut(items, counts, room, field.kept_part)
        rows, members = owners // len(group), owners % len(group)

        weights = tf.ones_like(owners, tf.float32)
        if field.weighted:
            tokens, weights = lists.weigh(tokens)
        if field.log_weights:
            sizes = tf.abs(weights)
            weights = tf.sign(weights) * tf.where(sizes > 1, 1 + tf.math.log(sizes), sizes)
        if field.pooling != "sum":
            totals = tf.math.unsorted_segment_sum(tf.abs(weights), owners, tf.size(cells))
            weights = tf.math.divide_no_nan(weights, tf.gather(totals, owners))
        slots = tf.stack([rows, tf.gather(starts, members) + places], axis=1)
        shape = [tf.shape(raw)[0], int(lengths.sum())]
        # Each list starts as one blank item. Its first item, if it has one, overwrites that.
        is_start = np.isin(np.arange(lengths.sum()), starts)
        ids = tf.broadcast_to(MISSING * is_start.astype(np.int32), shape)
        values = tf.broadcast_to(is_start.astype(np.float32), shape)
        return Encoded(
            tf.tensor_scatter_nd_update(ids, slots, token_ids(group, tokens, members, lookup)),
            tf.tensor_scatter_nd_update(values, slots, weights),
        )

    def parts(self) -> list[Part]:
        attends = self.field.share if self.field.pooling == "attention" else None
        return [self.part(self.size, self.length)._replace(attends=attends)]

    def samples(self) -> list[Any]:
        items = [token + ":0.5" * self.field.weighted for token in self.sample_tokens()[:3]]
        return [*items, self.field.separator.join(items)]

    def count_cut(self, column: pa.ChunkedArray) -> int:
        # Each item but the last takes a separator and a byte at least.
        long = column.filter(pc.greater(pc.binary_length(column), 2 * self.length))
        return sum(
            int((_split(self.field, cells, self.rules_version)[1].numpy() > self.length).sum())
            for _, cells in in_pieces(long.combine_chunks())
        )


def _default_length(lengths: np.ndarray, rows: np.ndarray) -> int:
    """Every row gets this many slots, so a few very long lists must not decide it."""
    filled = lengths > 0
    if not filled.any():
        return 1
    order = np.argsort(lengths[filled])
    lengths, within = lengths[filled][order], np.cumsum(rows[filled][order])
    usual = lengths[np.searchsorted(within, 0.99 * within[-1])]
    return int(min(lengths[-1], max(2 * usual, _ALWAYS_AFFORDABLE), _LONGEST_BY_DEFAULT))


def _split(
    field: MultiCategorical, cells: tf.Tensor, rules_version: int = 2
) -> tuple[lists.Items, tf.Tensor]:
    if rules_version > 1:
        cells = lists.unwrap(cells, field.separator)
    return lists.split(cells, field.separator, field.padding)
