"""A field that gives an id to each combination of the values in several columns."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pydantic
import tensorflow as tf

from fwfm_keras.data.spellings import canonical, canonical_column
from fwfm_keras.data.tensors import to_arrow, to_tensor
from fwfm_keras.fields.base import FIRST_ID, Encoded, Fitted, Kind, Lookup, Name, Part
from fwfm_keras.fields.joint import Hashes
from fwfm_keras.fields.tally import SCHEMA
from fwfm_keras.fields.tokens import WithTokens, spell_numbers
from fwfm_keras.fields.vocabulary import refuse_vocabulary_settings

# A token is the values with `_GLUE` between them. Inside a value, the sign is written twice.
_SIGN = "\N{MULTIPLICATION SIGN}"
_GLUE = f" {_SIGN} "


@pydantic.dataclasses.dataclass(frozen=True)
class Cross(Kind):
    """Gives each frequent combination of some columns' values an id of its own.

    Args:
        of: two or more columns, which need not be fields. A blank is a value like any other.
        min_count: how often a combination must occur to get an id of its own. Rarer ones get the
            out-of-vocabulary id.
        max_size: the largest vocabulary. The most frequent combinations are kept.
        keep_absent: for how many warm starts in a row a combination keeps its id and its
            embedding, although it has become rarer than `min_count` or is absent.
        buckets: the number of ids to hash the combinations into, in place of a vocabulary.
        bias: whether the field only adds to the logit in training, as the cross of an ad's position
            and the device may.

    Example:
        >>> encoder = fk.FieldEncoder({"site_ad": fk.Cross(["site", "ad"], min_count=1)})
        >>> encoder.adapt({"site": ["news", "news", "shop"], "ad": [7, 7, 8]})
        >>> encoder.encode({"site": ["news", "shop", "shop"], "ad": [7, 8, 7]}).tolist()
        [[2], [3], [0]]
    """

    of: tuple[Name, ...]
    min_count: pydantic.PositiveInt = 10
    max_size: pydantic.PositiveInt | None = None
    keep_absent: pydantic.NonNegativeInt = 30
    buckets: pydantic.PositiveInt | None = None
    bias: bool = False
    kind: Literal["cross"] = "cross"

    main_settings = ("of",)
    is_joint = True

    def __post_init__(self) -> None:
        if len(set(self.of)) < max(len(self.of), 2):
            raise ValueError("`of` must name two or more columns, and none of them twice")
        if self.buckets:
            refuse_vocabulary_settings(self, "a cross that has `buckets` has no vocabulary")

    @property
    def is_bias(self) -> bool:
        return self.bias

    def reads(self, name: str) -> tuple[str, ...]:
        return self.of

    @property
    def group(self) -> Hashable:
        return self.kind, bool(self.buckets)

    def select(self, name: str, table: pa.Table) -> pa.ChunkedArray:
        if self.buckets:
            return table[self.of[0]]  # Nothing is counted.
        values = [_values(table[column]) for column in self.of]
        return pa.chunked_array([pc.binary_join_element_wise(*values, _GLUE)])

    def select_tensor(self, name: str, columns: Mapping[str, tf.Tensor]) -> tf.Tensor:
        values = [canonical(tf.strings.strip(spell_numbers(columns[column]))) for column in self.of]
        escaped = [tf.strings.regex_replace(own, _SIGN, 2 * _SIGN) for own in values]
        return tf.strings.join(escaped, _GLUE)

    def keys(self, column: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return super().keys(column) if self.buckets else (column, tf.range(tf.size(column)))

    def count(self, column: pa.ChunkedArray) -> pa.Table:
        if self.buckets:
            return SCHEMA.empty_table()
        return pa.table(pc.value_counts(column).flatten(), schema=SCHEMA)

    def token_counts(self, counts: pa.Table) -> pa.Table:
        return counts

    def estimate_size(self, distinct: int) -> int:
        return self.buckets or distinct


class FittedCross(WithTokens):
    """A cross. Its tokens are for people and for warm starts, and `lookup` finds their keys."""

    field: Cross

    _numbers: frozenset[str] = frozenset()  # the columns that other fields read as numbers

    @classmethod
    def learn(cls, name: str, field: Cross, counts: pa.Table, old: Self | None = None) -> Self:
        fitted = super().learn(
            name, field, counts, old if old and old.sources == field.of else None
        )
        if not (fitted.tokens or field.buckets):
            warnings.warn(
                f"The field {name!r} can learn nothing, because no combination of its columns "
                f"occurs {field.min_count} times. Lower `min_count`, or cross columns that have "
                "fewer values.",
                stacklevel=1,
            )
        return fitted

    @classmethod
    def encode(cls, group: Sequence[Self], raw: tf.Tensor, lookup: Lookup) -> Encoded:
        if not group[0].field.buckets:
            return Encoded(lookup(raw, np.arange(len(group))))
        buckets = np.array([member.field.buckets for member in group], np.int64)
        return Encoded(tf.cast(raw % buckets, tf.int32) + FIRST_ID)

    def among(self, fitted: Mapping[str, Fitted]) -> Self:
        linked = self.model_copy()
        linked._numbers = frozenset(
            own.sources[0] for own in fitted.values() if own.column_type == "number"
        )
        return linked

    def entries(self) -> tuple[np.ndarray, np.ndarray]:
        if not self.tokens:
            return super().entries()
        hashes = Hashes.of_table(self._combinations(), self.sources)
        keys, places = np.unique(hashes.keys([self.sources]).numpy(), return_index=True)
        return keys, (FIRST_ID + places).astype(np.int32)

    def _combinations(self) -> pa.Table:
        """Returns the tokens as rows of the columns that they came from."""
        values = pc.split_pattern(pa.array(self.tokens, pa.string()), _GLUE)
        columns = {}
        for at, name in enumerate(self.sources):
            texts = pc.replace_substring(pc.list_element(values, at), 2 * _SIGN, _SIGN)
            if name in self._numbers:
                numbers = pd.to_numeric(texts.to_pandas(), errors="coerce")
                texts = pa.array(numbers.to_numpy(np.float32))
            columns[name] = texts
        return pa.table(columns)

    def vocabulary(self) -> Sequence[str]:
        return ()

    def aliases(self) -> Mapping[str, int]:
        return {}

    def parts(self) -> list[Part]:
        return [self.part(self.field.buckets or len(self.tokens))]

    def labels(self, part: Part) -> Sequence[str]:
        return super().labels(part) if self.field.buckets else self.tokens

    def samples(self) -> list[Any]:
        return []  # The values belong to several columns. See `sample_rows`.

    def sample_rows(self) -> dict[str, list[Any]]:
        few = self.model_copy(update={"tokens": self.tokens[:3]})
        return few._combinations().to_pydict()


def _values(column: pa.ChunkedArray) -> pa.Array:
    """Returns each cell as it is written inside a token."""
    coded = column.combine_chunks().dictionary_encode()
    if pa.types.is_floating(column.type):
        texts = to_arrow(spell_numbers(to_tensor(coded.dictionary)))
    else:
        texts = pc.replace_substring(canonical_column(coded.dictionary), _SIGN, 2 * _SIGN)
    return texts.take(coded.indices)
