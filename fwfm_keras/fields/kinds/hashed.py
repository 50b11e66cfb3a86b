"""A field of one token, which is hashed."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
import pydantic
import tensorflow as tf

from fwfm_keras.fields.base import Encoded, Fitted, Lookup, Part
from fwfm_keras.fields.tally import SCHEMA
from fwfm_keras.fields.tokens import TokenKind, bucket_labels, spell_numbers, token_ids


@pydantic.dataclasses.dataclass(frozen=True)
class Hashed(TokenKind):
    """Hashes each row's token into a fixed number of ids, so that it needs no vocabulary.

    Args:
        buckets: the number of ids. Tokens that fall into one bucket share an embedding.

    Example:
        >>> encoder = fk.FieldEncoder({"user": fk.Hashed(buckets=1000)})
        >>> encoder.adapt({"user": ["u1"]})
        >>> encoder.layout.sizes  # with the two reserved ids
        (1002,)
    """

    buckets: pydantic.PositiveInt = 100_000
    kind: Literal["hashed"] = "hashed"

    main_settings = ("buckets",)
    takes_numbers = True

    def count(self, column: pa.ChunkedArray) -> pa.Table:
        return SCHEMA.empty_table()  # There are no keys, so the column need not be looked at.

    def estimate_size(self, distinct: int) -> int:
        return self.buckets


class FittedHashed(Fitted):
    field: Hashed

    names_values = False

    @classmethod
    def encode(cls, group: Sequence[Self], raw: tf.Tensor, lookup: Lookup) -> Encoded:
        return Encoded(token_ids(group, spell_numbers(raw), np.arange(len(group)), lookup))

    def parts(self) -> list[Part]:
        return [self.part(self.field.buckets)]

    def labels(self, part: Part) -> Sequence[str]:
        return bucket_labels(part.size)

    def samples(self) -> list[Any]:
        return list("01234")
