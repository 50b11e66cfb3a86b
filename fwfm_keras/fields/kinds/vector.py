"""A field of one dense vector, which is projected to the embedding dimension."""

from collections.abc import Hashable, Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
import pyarrow as pa
import pydantic
import tensorflow as tf

from fwfm_keras.data import ColumnType, VectorColumn
from fwfm_keras.data.limits import MAX_VECTOR_SIZE
from fwfm_keras.data.vectors import to_matrix
from fwfm_keras.errors import InputError
from fwfm_keras.fields.base import FIRST_ID, MISSING, ColumnKind, Encoded, Fitted, Lookup, Part
from fwfm_keras.fields.tally import SCHEMA

_MAX_DEVIATIONS = 6.0
_NUMBERS_AT_ONCE = 2**16
# A component that varies less than this fraction of its size is constant, as far as float32 shows.
_FINEST = 1e-6


@pydantic.dataclasses.dataclass(frozen=True)
class Vector(ColumnKind):
    """Projects a dense vector, such as an image's embedding, to the embedding dimension.

    Each component is standardised, clipped at 6 standard deviations, and divided by the square root
    of the vector's length. It then scales an embedding of its own, and the field's vector is the
    sum of those. A component that is NaN counts as its mean.

    Args:
        size: the length of the vectors, up to 4,096. By default, `adapt` learns it.

    Example:
        >>> encoder = fk.FieldEncoder({"image": fk.Vector()})
        >>> encoder.adapt({"image": [[0, 0, 5, 10], [2, 4, 7, 30]]})
        >>> encoder.encode({"image": [[2, 0, 6, 40], None]})["values"].tolist()
        [[0.5, -0.5, 0.0, 1.0], [1.0, 0.0, 0.0, 0.0]]
    """

    size: Annotated[int, pydantic.Field(ge=1, le=MAX_VECTOR_SIZE)] | None = None
    kind: Literal["vector"] = "vector"

    @property
    def column_type(self) -> ColumnType:
        return VectorColumn(self.size)

    def keys(self, column: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return self.weighted_keys(column, tf.ones(tf.shape(column)[:1]))[0], tf.zeros([1], tf.int32)

    def weighted_keys(self, column: tf.Tensor, weights: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns one key for a whole batch, because a key for each number would be far too many.

        It holds the count, the sum and the sum of squares of each component.
        """
        is_known = ~tf.math.is_nan(column)
        numbers = tf.cast(tf.where(is_known, column, 0.0), tf.float64)
        powers = (tf.cast(is_known, tf.float64), numbers, numbers * numbers)
        sums = tf.concat([tf.cast(weights, tf.float64)[None] @ power for power in powers], 0)
        texts = tf.strings.as_string(sums, precision=17, scientific=True)
        return tf.strings.reduce_join(texts, separator=" ")[None], tf.ones([1], weights.dtype)

    def count(self, column: pa.ChunkedArray) -> pa.Table:
        # NumPy works out the same sums several times as fast.
        by_size: dict[int, np.ndarray] = {}
        for matrix in map(to_matrix, column.chunks):
            for numbers in np.array_split(matrix, 1 + matrix.size // _NUMBERS_AT_ONCE):
                is_known = ~np.isnan(numbers)
                numbers = np.where(is_known, numbers, 0).astype(np.float64)
                sums = [is_known.sum(0), numbers.sum(0), np.einsum("ij,ij->j", numbers, numbers)]
                by_size[matrix.shape[1]] = by_size.get(matrix.shape[1], 0) + np.array(sums)
        keys = [" ".join(map(repr, own.ravel().tolist())) for own in by_size.values()]
        return pa.table([keys, [1] * len(keys)], schema=SCHEMA)

    def estimate_size(self, distinct: int) -> int:
        return self.size or 1


class FittedVector(Fitted):
    """A vector field. It has a slot for each component, and a blank is one item in the first.

    Attributes:
        means: the mean of each component.
        deviations: the standard deviation of each.
    """

    field: Vector
    means: Annotated[list[float], pydantic.Field(min_length=1)]
    deviations: list[pydantic.PositiveFloat]

    has_values = True
    names_values = False
    is_inherited = True

    @property
    def size(self) -> int:
        return len(self.means)

    @property
    def column_type(self) -> ColumnType:
        return VectorColumn(self.size)

    @property
    def group(self) -> Hashable:
        return self.field.kind, self.size

    @classmethod
    def learn(cls, name: str, field: Vector, counts: pa.Table) -> Self:
        rows, totals, squares = _sums(name, field, counts)
        means = totals / np.maximum(rows, 1e-30)
        deviations = np.sqrt(np.maximum(squares / np.maximum(rows, 1e-30) - means**2, 0))
        is_constant = deviations <= np.maximum(_FINEST * np.abs(means), 1e-30)
        deviations = np.where(is_constant, np.maximum(np.abs(means), 1), deviations)
        # Rounding hides the order in which the batches were added up.
        means, deviations = np.array([means, deviations], np.float32).tolist()
        return cls(name=name, field=field, means=means, deviations=deviations)

    @classmethod
    def learn_again(cls, old: Self, field: Vector, counts: pa.Table) -> Self:
        # A day on which every vector is blank must not stop the run.
        if old.field == field and _sums_by_size(counts).keys() <= {old.size}:
            return old
        return cls.learn(old.name, field, counts)

    @classmethod
    def encode(cls, group: Sequence[Self], raw: tf.Tensor, lookup: Lookup) -> Encoded:
        """Takes vectors of shape `(batch, len(group), size)`. Blanks alone may have the size 0."""
        size = group[0].size
        if raw.shape[2] != size:
            missing = size * tf.cast(tf.shape(raw)[2] == 0, tf.int32)
            raw = tf.pad(raw, [(0, 0), (0, 0), (0, missing)], constant_values=np.nan)
            if raw.shape[2] not in (None, size):
                raise InputError(
                    f"The field {group[0].name!r} takes vectors of length {size:,}, "
                    f"not {raw.shape[2]:,}."
                )
            raw = tf.ensure_shape(raw, [None, len(group), size])
        means = np.array([member.means for member in group], np.float32)
        scales = np.array([member.deviations for member in group]) * size**0.5
        limit, is_nan = _MAX_DEVIATIONS / size**0.5, tf.math.is_nan(raw)
        scaled = tf.clip_by_value((raw - means) * (1 / scales).astype(np.float32), -limit, limit)
        is_blank = tf.cast(tf.reduce_all(is_nan, 2, keepdims=True), tf.int32)
        marks = tf.pad(is_blank, [(0, 0), (0, 0), (0, size - 1)])
        ids = np.arange(FIRST_ID, FIRST_ID + size, dtype=np.int32) - (FIRST_ID - MISSING) * marks
        values = tf.where(is_nan, tf.cast(marks, tf.float32), scaled)
        return Encoded(*(tf.reshape(own, [-1, len(group) * size]) for own in (ids, values)))

    def parts(self) -> list[Part]:
        return [self.part(self.size, self.size)._replace(dense=True)]

    def labels(self, part: Part) -> Sequence[str]:
        return [f"component {n + 1} of {self.size}" for n in range(self.size)]

    def samples(self) -> list[Any]:
        noise = np.random.default_rng(0).normal(size=(3, self.size))
        return (self.means + noise * self.deviations).tolist()


def _sums_by_size(counts: pa.Table) -> dict[int, np.ndarray]:
    """Adds up the keys of `Vector.weighted_keys`, for each length that a vector had."""
    sums: dict[int, np.ndarray] = {}
    for key, count in sorted(zip(*counts.select(SCHEMA.names).to_pydict().values(), strict=True)):
        own = np.array(key.split(), np.float64).reshape(3, -1) * count
        if own[0].any():
            sums[own.shape[1]] = sums.get(own.shape[1], 0) + own
    return sums


def _sums(name: str, field: Vector, counts: pa.Table) -> np.ndarray:
    sums = _sums_by_size(counts)
    if field.size:
        sums.setdefault(field.size, np.zeros((3, field.size)))
    if not sums:
        raise InputError(
            f"The field {name!r} has only blanks, so its length is unknown. Set its `size`."
        )
    if len(sums) > 1:
        raise InputError(f"The field {name!r} has vectors of different lengths: {sorted(sums)}.")
    return sums.popitem()[1]
