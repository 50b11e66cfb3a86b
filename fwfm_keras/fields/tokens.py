"""Fields of one token: by vocabulary or by hash."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from fwfm_keras.fields.fitted import Encoded, Fitted, Lookup, Part
from fwfm_keras.fields.kinds import FIRST_ID, MISSING, UNSEEN, Categorical, Hashed, MultiCategorical
from fwfm_keras.fields.tensors import to_tensor


def fingerprint(tokens: tf.Tensor) -> tf.Tensor:
    """A 62-bit hash that is the same on every machine and in every version of TensorFlow."""
    return tf.strings.to_hash_bucket_fast(tokens, 2**62)


def most_frequent(field: Categorical | MultiCategorical, counts: pa.Table) -> list[str]:
    """The vocabulary: by falling count, and in byte order where counts tie."""
    kept = counts.filter(
        pc.and_(pc.greater_equal(counts["count"], field.min_count), pc.not_equal(counts["key"], ""))
    )
    ordered = kept.sort_by([("count", "descending"), ("key", "ascending")])
    return ordered["key"][: field.max_size].to_numpy().tolist()


class WithVocabulary(Fitted):
    """A field whose ids are places in a list of tokens."""

    tokens: list[str]

    def labels(self, part: Part) -> Sequence[str]:
        return self.tokens


class TokenTable(tf.Module):
    """Every field's vocabulary in one hash table.

    Its keys are a token's fingerprint plus its field's position, because comparing integers is
    several times as fast as building and comparing prefixed strings.
    """

    def __init__(self, fields: Sequence[Fitted]) -> None:
        super().__init__()
        keys, ids = [], []
        for position, field in enumerate(fields):
            tokens = ["", *field.tokens] if isinstance(field, WithVocabulary) else [""]
            keys.append(fingerprint(to_tensor(pa.array(tokens, pa.large_string()))) + position)
            ids.append(np.arange(MISSING, MISSING + len(tokens), dtype=np.int32))
        # Should two keys ever collide, they share the first one's id.
        distinct, places = tf.unique(tf.concat(keys, 0))
        first_ids = np.empty(len(distinct), np.int32)
        first_ids[places.numpy()[::-1]] = np.concatenate(ids)[::-1]
        self.table = tf.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer(distinct, first_ids), default_value=UNSEEN
        )

    def __call__(self, tokens: tf.Tensor, positions: Any) -> tf.Tensor:
        return self.table.lookup(fingerprint(tokens) + positions)


class FittedCategorical(WithVocabulary):
    field: Categorical

    @staticmethod
    def keys(field: Categorical, column: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return column, tf.range(tf.size(column))

    @classmethod
    def learn(cls, name: str, field: Categorical, counts: pa.Table) -> Self:
        return cls(name=name, field=field, tokens=most_frequent(field, counts))

    @classmethod
    def encode(cls, group: Sequence[Self], raw: tf.Tensor, lookup: Lookup) -> Encoded:
        return Encoded(lookup(raw, np.arange(len(group))))

    def parts(self) -> list[Part]:
        return [Part(self.name, len(self.tokens))]

    def samples(self) -> list[Any]:
        return self.tokens[:4] + self.tokens[-2:]


class FittedHashed(Fitted):
    field: Hashed

    @staticmethod
    def keys(field: Hashed, column: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return column[:0], tf.range(0)

    @classmethod
    def learn(cls, name: str, field: Hashed, counts: pa.Table) -> Self:
        return cls(name=name, field=field)

    @classmethod
    def encode(cls, group: Sequence[Self], raw: tf.Tensor, lookup: Lookup) -> Encoded:
        buckets = tf.constant([member.field.buckets for member in group], tf.int64)
        ids = tf.cast(fingerprint(raw) % buckets, tf.int32) + FIRST_ID
        return Encoded(tf.where(raw == "", MISSING, ids))

    def parts(self) -> list[Part]:
        return [Part(self.name, self.field.buckets)]

    def labels(self, part: Part) -> Sequence[str]:
        return [f"{bucket} of {part.size}" for bucket in range(part.size)]

    def samples(self) -> list[Any]:
        return list("01234")
