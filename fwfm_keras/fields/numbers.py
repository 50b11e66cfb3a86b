"""Fields of one number: scaled, or cut into buckets."""

import itertools
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import pydantic
import tensorflow as tf

from fwfm_keras.fields.fitted import Encoded, Fitted, Lookup, Part
from fwfm_keras.fields.kinds import FIRST_ID, MISSING, Bucketized, Numeric

# Numbers are counted with 12 of their 23 mantissa bits: to about one part in 8,000, and whole
# numbers exactly up to 8,192.
_DROPPED_BITS = 11
_LARGEST = 3e38
_MAX_DEVIATIONS = 6.0


class FittedNumber(Fitted):
    """A field that learns from a histogram."""

    @staticmethod
    def keys(field: Any, column: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        rows = tf.where(~tf.math.is_nan(column))[:, 0]
        bits = tf.bitcast(_bounded(tf.gather(column, rows)), tf.int32)
        return tf.bitwise.bitwise_and(bits + 2 ** (_DROPPED_BITS - 1), -(2**_DROPPED_BITS)), rows


class FittedNumeric(FittedNumber):
    field: Numeric
    mean: float
    deviation: pydantic.PositiveFloat

    has_values: ClassVar[bool] = True

    @classmethod
    def learn(cls, name: str, field: Numeric, counts: pa.Table) -> Self:
        numbers, weights = _histogram(counts)
        if not len(numbers):
            return cls(name=name, field=field, mean=0.0, deviation=1.0)
        numbers = _squash(numbers, field.log).numpy()
        mean = np.average(numbers, weights=weights)
        variance = np.average((numbers - mean) ** 2, weights=weights)
        deviation = np.sqrt(variance) if len(numbers) > 1 else max(abs(mean), 1.0)
        # Rounded, so that the last bit of a logarithm cannot tell two machines apart.
        mean, deviation = np.array([mean, deviation], np.float32).tolist()
        return cls(name=name, field=field, mean=mean, deviation=deviation)

    @classmethod
    def encode(cls, group: Sequence[Self], raw: tf.Tensor, lookup: Lookup) -> Encoded:
        numbers = _squash(raw, [member.field.log for member in group])
        means, deviations = np.array([(member.mean, member.deviation) for member in group]).T
        scaled = tf.clip_by_value((numbers - means) / deviations, -_MAX_DEVIATIONS, _MAX_DEVIATIONS)
        blank = tf.math.is_nan(raw)
        return Encoded(
            tf.where(blank, MISSING, FIRST_ID), tf.where(blank, 1.0, tf.cast(scaled, tf.float32))
        )

    def parts(self) -> list[Part]:
        return [Part(self.name, 1)]

    def labels(self, part: Part) -> Sequence[str]:
        return ["value"]

    def samples(self) -> list[Any]:
        numbers = self.mean + self.deviation * np.array([-1.0, 0.0, 0.5])
        if self.field.log:
            numbers = np.sign(numbers) * np.expm1(np.abs(numbers))
        return numbers.clip(-_LARGEST, _LARGEST).tolist()


class FittedBucketized(FittedNumber):
    field: Bucketized
    edges: list[float]

    @classmethod
    def learn(cls, name: str, field: Bucketized, counts: pa.Table) -> Self:
        numbers, weights = _histogram(counts)
        cuts = _even_cuts(weights, field.buckets)
        edges = ((numbers[cuts - 1] + numbers[cuts]) / 2).astype(np.float32)
        return cls(name=name, field=field, edges=edges.tolist())

    @classmethod
    def encode(cls, group: Sequence[Self], raw: tf.Tensor, lookup: Lookup) -> Encoded:
        width = 1 + max(len(member.edges) for member in group)
        edges = np.full((len(group), width), np.inf, np.float32)
        for row, member in zip(edges, group, strict=True):
            row[: len(member.edges)] = member.edges
        buckets = tf.raw_ops.UpperBound(sorted_inputs=edges, values=tf.transpose(_bounded(raw)))
        return Encoded(tf.where(tf.math.is_nan(raw), MISSING, tf.transpose(buckets) + FIRST_ID))

    def parts(self) -> list[Part]:
        return [Part(self.name, len(self.edges) + 1)]

    def labels(self, part: Part) -> Sequence[str]:
        bounds = [-np.inf, *self.edges, np.inf]
        return [f"[{low:.7g}, {high:.7g})" for low, high in itertools.pairwise(bounds)]

    def samples(self) -> list[Any]:
        return [0.0, *self.edges[:3], *self.edges[-2:]]


def _bounded(numbers: tf.Tensor) -> tf.Tensor:
    return tf.clip_by_value(numbers, -_LARGEST, _LARGEST)


def _squash(numbers: Any, log: bool | list[bool]) -> tf.Tensor:
    # In float64, as a small deviation would magnify float32's rounding.
    numbers = tf.cast(numbers, tf.float64)
    return tf.where(log, tf.sign(numbers) * tf.math.log1p(tf.abs(numbers)), numbers)


def _histogram(counts: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rounded numbers in order, and how often each occurred."""
    rounded = counts["key"].cast(pa.int32()).to_numpy().view(np.float32)
    numbers, places = np.unique(rounded, return_inverse=True)  # joins 0 and -0
    return numbers.astype(np.float64), np.bincount(places, counts["count"].to_numpy())


def _even_cuts(weights: np.ndarray, buckets: int) -> np.ndarray:
    """Where each bucket after the first starts.

    Each takes an even share of what is left, so a value that fills half the column costs one
    bucket and not half of them.
    """
    before = np.concatenate([[0], np.cumsum(weights)])
    cuts = [0]
    for left in range(buckets, 1, -1):
        start = cuts[-1]
        if start + 1 >= len(weights):
            break
        goal = before[start] + (before[-1] - before[start]) / left
        # With no more values than buckets left, each gets its own.
        spare = len(weights) - start > left
        cuts.append(start + 1 + spare * int(np.abs(before[start + 1 : -1] - goal).argmin()))
    return np.array(cuts[1:], np.int64)
