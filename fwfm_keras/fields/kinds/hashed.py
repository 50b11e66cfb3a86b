"""A field of one token, which is hashed."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import pyarrow as pa
import pydantic
import tensorflow as tf

from fwfm_keras.data.spellings import canonical
from fwfm_keras.fields.base import FIRST_ID, MISSING, Encoded, Fitted, Kind, Lookup, Part
from fwfm_keras.fields.lookup import fingerprint
from fwfm_keras.fields.tally import SCHEMA


@pydantic.dataclasses.dataclass(frozen=True)
class Hashed(Kind):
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

    def count(self, column: pa.ChunkedArray) -> pa.Table:
        return SCHEMA.empty_table()  # There are no keys, so the column need not be looked at.

    def estimate_size(self, distinct: int) -> int:
        return self.buckets


class FittedHashed(Fitted):
    field: Hashed

    names_values = False

    @classmethod
    def encode(cls, group: Sequence[Self], raw: tf.Tensor, lookup: Lookup) -> Encoded:
        if group[0].rules_version > 1:
            raw = tf.reshape(canonical(tf.reshape(raw, [-1])), [-1, len(group)])
        buckets = tf.constant([member.field.buckets for member in group], tf.int64)
        ids = tf.cast(fingerprint(raw) % buckets, tf.int32) + FIRST_ID
        return Encoded(tf.where(raw == "", MISSING, ids))

    def parts(self) -> list[Part]:
        return [Part(self.name, self.field.buckets)]

    def labels(self, part: Part) -> Sequence[str]:
        return [f"{bucket} of {part.size}" for bucket in range(part.size)]

    def samples(self) -> list[Any]:
        return list("01234")
