"""A field of one token, which is looked up in a vocabulary."""

from collections.abc import Hashable, Sequence
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pydantic
import tensorflow as tf

from fwfm_keras.fields.base import Encoded, Lookup, Name, Part
from fwfm_keras.fields.tally import SCHEMA
from fwfm_keras.fields.tokens import TokenKind, WithTokens, spell_numbers, token_ids
from fwfm_keras.fields.vocabulary import refuse_vocabulary_settings


@pydantic.dataclasses.dataclass(frozen=True)
class Categorical(TokenKind):
    """Looks up each row's token in a vocabulary, which is learned from the training rows.

    Args:
        min_count: how often a token must occur to get an id of its own. Rarer tokens get the
            out-of-vocabulary id.
        max_size: the largest vocabulary. The most frequent tokens are kept.
        keep_absent: for how many warm starts in a row a token keeps its id and its embedding,
            although it has become rarer than `min_count` or is absent.
        share: another field of tokens, whose vocabulary or hashing and whose embeddings this one
            uses. That field's settings then apply to the tokens of both.

    Example:
        >>> encoder = fk.FieldEncoder({"site": fk.Categorical(min_count=2)})
        >>> encoder.adapt({"site": ["news", "news", "blog"]})
        >>> encoder.encode({"site": ["news", "blog", ""]}).tolist()
        [[2], [0], [1]]
    """

    min_count: pydantic.PositiveInt = 2
    max_size: pydantic.PositiveInt | None = None
    keep_absent: pydantic.NonNegativeInt = 30
    share: Name | None = None
    kind: Literal["categorical"] = "categorical"

    takes_numbers = True

    def __post_init__(self) -> None:
        if self.share:
            refuse_vocabulary_settings(self, f"the field {self.share!r} chooses the tokens")

    @property
    def group(self) -> Hashable:
        return self.kind, self.share

    def keys(self, column: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return column, tf.range(tf.size(column))

    def count(self, column: pa.ChunkedArray) -> pa.Table:
        # The keys are the values themselves, so they need not pass through TensorFlow.
        return pa.table(pc.value_counts(column).flatten(), schema=SCHEMA)

    def estimate_size(self, distinct: int) -> int:
        return 0 if self.share else distinct


class FittedCategorical(WithTokens):
    field: Categorical

    @classmethod
    def encode(cls, group: Sequence[Self], raw: tf.Tensor, lookup: Lookup) -> Encoded:
        return Encoded(token_ids(group, spell_numbers(raw), np.arange(len(group)), lookup))

    def parts(self) -> list[Part]:
        return [self.part(self.size)]

    def samples(self) -> list[Any]:
        return self.sample_tokens()
