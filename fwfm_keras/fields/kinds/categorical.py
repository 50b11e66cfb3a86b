"""A field of one token, which is looked up in a vocabulary."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pydantic
import tensorflow as tf

from fwfm_keras.fields.base import Encoded, Kind, Lookup, Part
from fwfm_keras.fields.tally import SCHEMA
from fwfm_keras.fields.vocabulary import WithVocabulary


@pydantic.dataclasses.dataclass(frozen=True)
class Categorical(Kind):
    """Looks up each row's token in a vocabulary, which is learned from the training rows.

    Args:
        min_count: how often a token must occur to get an id of its own. Rarer tokens get the
            out-of-vocabulary id.
        max_size: the largest vocabulary. The most frequent tokens are kept.
        keep_absent: for how many warm starts in a row a token keeps its id and its embedding,
            although it has become rarer than `min_count` or is absent.

    Example:
        >>> encoder = fk.FieldEncoder({"site": fk.Categorical(min_count=2)})
        >>> encoder.adapt({"site": ["news", "news", "blog"]})
        >>> encoder.encode({"site": ["news", "blog", ""]}).tolist()
        [[2], [0], [1]]
    """

    min_count: pydantic.PositiveInt = 2
    max_size: pydantic.PositiveInt | None = None
    keep_absent: pydantic.NonNegativeInt = 30
    kind: Literal["categorical"] = "categorical"

    def keys(self, column: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return column, tf.range(tf.size(column))

    def count(self, column: pa.ChunkedArray) -> pa.Table:
        # The keys are the values themselves, so they need not pass through TensorFlow.
        return pa.table(pc.value_counts(column).flatten(), schema=SCHEMA)


class FittedCategorical(WithVocabulary):
    field: Categorical

    @classmethod
    def encode(cls, group: Sequence[Self], raw: tf.Tensor, lookup: Lookup) -> Encoded:
        return Encoded(lookup(raw, np.arange(len(group))))

    def parts(self) -> list[Part]:
        return [Part(self.name, len(self.tokens))]

    def samples(self) -> list[Any]:
        return self.tokens[:4] + self.tokens[-2:]
