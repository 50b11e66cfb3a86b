"""Vocabularies: choosing their tokens, and looking tokens up."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from fwfm_keras.fields.base import MISSING, UNSEEN, Fitted, Part
from fwfm_keras.fields.tensors import to_tensor


def fingerprint(tokens: tf.Tensor) -> tf.Tensor:
    """Returns a 62-bit hash that is the same on every machine and in every TensorFlow version."""
    return tf.strings.to_hash_bucket_fast(tokens, 2**62)


def most_frequent(counts: pa.Table, min_count: int, max_size: int | None) -> list[str]:
    """Returns a vocabulary, ordered by falling count, and in byte order where counts are equal."""
    kept = counts.filter(
        pc.and_(pc.greater_equal(counts["count"], min_count), pc.not_equal(counts["key"], ""))
    )
    ordered = kept.sort_by([("count", "descending"), ("key", "ascending")])
    return ordered["key"][:max_size].to_numpy().tolist()


class WithVocabulary(Fitted):
    """A fitted field whose ids are positions in a list of tokens."""

    tokens: list[str]

    @classmethod
    def learn_again(cls, old: Self, field: Any, counts: pa.Table) -> Self:
        # Embeddings follow their tokens, so the field can move on to the present rules.
        return cls.learn(old.name, field, counts)

    def vocabulary(self) -> Sequence[str]:
        return self.tokens

    def labels(self, part: Part) -> Sequence[str]:
        return self.tokens


class TokenTable(tf.Module):
    """Several vocabularies in one hash table.

    A key is a token's fingerprint plus the position of its vocabulary, because comparing integers
    is several times as fast as building and comparing prefixed strings.
    """

    def __init__(self, vocabularies: Sequence[Sequence[str]]) -> None:
        super().__init__()
        keys, ids = [], []
        for position, vocabulary in enumerate(vocabularies):
            tokens = pa.array(["", *vocabulary], pa.large_string())
            keys.append(fingerprint(to_tensor(tokens)) + position)
            ids.append(np.arange(MISSING, MISSING + len(tokens), dtype=np.int32))
        # If two keys ever collide, they share the first one's id.
        distinct, places = tf.unique(tf.concat(keys, 0))
        first_ids = np.empty(len(distinct), np.int32)
        first_ids[places.numpy()[::-1]] = np.concatenate(ids)[::-1]
        self.table = tf.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer(distinct, first_ids), default_value=UNSEEN
        )

    def __call__(self, tokens: tf.Tensor, positions: Any) -> tf.Tensor:
        return self.table.lookup(fingerprint(tokens) + positions)
