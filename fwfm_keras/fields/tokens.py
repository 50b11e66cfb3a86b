"""What the kinds of tokens have in common: ids from a vocabulary, a hash, or another field."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa
import tensorflow as tf

from fwfm_keras.data import ListColumn
from fwfm_keras.data.spellings import canonical
from fwfm_keras.data.tensors import to_arrow, to_tensor
from fwfm_keras.data.tokens import too_large_for_ids
from fwfm_keras.errors import InputError
from fwfm_keras.fields.base import FIRST_ID, MISSING, ColumnKind, Fitted, Lookup, Part
from fwfm_keras.fields.casting import number_tokens
from fwfm_keras.fields.lookup import fingerprint
from fwfm_keras.fields.vocabulary import WithVocabulary, choose_tokens, json_aliases


class TokenKind(ColumnKind):
    """A kind whose ids stand for tokens, so that other fields can share them."""

    @property
    def shares(self) -> str | None:
        return getattr(self, "share", None)

    def select(self, name: str, table: pa.Table) -> pa.ChunkedArray:
        column = super().select(name, table)
        if not pa.types.is_floating(column.type):
            return column
        coded = column.combine_chunks().dictionary_encode()
        if (is_large := too_large_for_ids(coded.dictionary.to_numpy())).any():
            raise InputError(
                f"The field {name!r} reads the column {self.reads(name)[0]!r} as numbers, because "
                f"another field does. But {coded.dictionary.to_numpy()[is_large][0]:.0f} is too "
                "large for float32 to tell it from the next id. Give each field its own column."
            )
        tokens = to_arrow(spell_numbers(to_tensor(coded.dictionary)))
        return pa.chunked_array([tokens.take(coded.indices)])

    def select_tensor(self, name: str, columns: Mapping[str, tf.Tensor]) -> tf.Tensor:
        return spell_numbers(super().select_tensor(name, columns))

    def token_counts(self, counts: pa.Table) -> pa.Table:
        """Returns those of the field's counts whose keys are tokens."""
        return counts


class WithTokens(WithVocabulary):
    """A fitted field of tokens. Its own vocabulary is empty if it hashes them or has `share`."""

    _owner: Fitted | None = None
    _is_in_lists: bool = False

    @classmethod
    def learn(cls, name: str, field: Any, counts: pa.Table, old: Self | None = None) -> Self:
        return cls(name=name, field=field, **cls.own_tokens(field, counts, old))

    @classmethod
    def own_tokens(cls, field: Any, counts: pa.Table, old: Self | None) -> dict[str, Any]:
        if field.shares or buckets_of(field):
            return {"tokens": []}
        return choose_tokens(field, field.token_counts(counts), old)

    @property
    def owner(self) -> Fitted:
        return self._owner or self

    def among(self, fitted: Mapping[str, Fitted]) -> Self:
        linked = self.model_copy()
        linked._owner = fitted[self.field.shares] if self.field.shares else None
        linked._is_in_lists = any(
            isinstance(own.field.column_type, ListColumn)
            for own in fitted.values()
            if own.field.shares == self.name
        )
        return linked

    def aliases(self) -> Mapping[str, int]:
        if self._is_in_lists or isinstance(self.field.column_type, ListColumn):
            return {**json_aliases(self.tokens), **super().aliases()}
        return super().aliases()

    @property
    def names_values(self) -> bool:  # type: ignore[override]
        return not buckets_of(self.owner.field)

    @property
    def size(self) -> int:
        """The number of ids, without the two reserved ones."""
        return buckets_of(self.owner.field) or len(self.owner.vocabulary())

    def labels(self, part: Part) -> Sequence[str]:
        return self.owner.vocabulary() if self.names_values else bucket_labels(part.size)

    def sample_tokens(self) -> list[str]:
        """Returns a few tokens that have ids, both frequent and rare."""
        tokens = self.owner.vocabulary() if self.names_values else "012345"
        return [*tokens[:4], *tokens[-2:]]


def buckets_of(field: Any) -> int | None:
    return getattr(field, "buckets", None)


def bucket_labels(count: int) -> list[str]:
    return [f"{bucket} of {count}" for bucket in range(count)]


def spell_numbers(raw: tf.Tensor) -> tf.Tensor:
    """Writes numbers as tokens, for a column that another field reads as numbers."""
    if raw.dtype == tf.string:
        return raw
    # NaN equals nothing, so each blank would count as distinct.
    distinct, places = tf.unique(tf.reshape(tf.where(tf.math.is_nan(raw), np.inf, raw), [-1]))
    texts = canonical(number_tokens(tf.where(distinct == np.inf, np.nan, distinct)))
    return tf.reshape(tf.gather(texts, places), tf.shape(raw))


def token_ids(
    group: Sequence[Fitted], tokens: tf.Tensor, members: Any, lookup: Lookup
) -> tf.Tensor:
    """Looks tokens up or hashes them. All the fields of a group do the same one of these."""
    owners = [field.owner for field in group]
    if not buckets_of(owners[0].field):
        return lookup(tokens, members)
    if owners[0].rules_version > 1:
        tokens = tf.reshape(canonical(tf.reshape(tokens, [-1])), tf.shape(tokens))
    buckets = tf.gather(np.array([own.field.buckets for own in owners], np.int64), members)
    ids = tf.cast(fingerprint(tokens) % buckets, tf.int32) + FIRST_ID
    return tf.where(tokens == "", MISSING, ids)
