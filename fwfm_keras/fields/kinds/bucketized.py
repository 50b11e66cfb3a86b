"""A field of one number, which falls into one of several ranges."""

import itertools
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
import pyarrow as pa
import pydantic
import tensorflow as tf

from fwfm_keras.fields.base import FIRST_ID, MISSING, Encoded, Fitted, Lookup, Part
from fwfm_keras.fields.histogram import LARGEST, NumberKind, histogram


@pydantic.dataclasses.dataclass(frozen=True)
class Bucketized(NumberKind):
    """Cuts numbers into quantile buckets, which each hold about the same number of rows.

    A very common value takes only one bucket. If there are few distinct values, each of them gets
    a bucket of its own.

    Args:
        buckets: the largest number of buckets, from 2 to 4,096.

    Example:
        >>> encoder = fk.FieldEncoder({"price": fk.Bucketized(buckets=2)})
        >>> encoder.adapt({"price": [1, 2, 30, 40]})
        >>> encoder.encode({"price": [0, 99, None]}).tolist()
        [[2], [3], [1]]
    """

    buckets: Annotated[int, pydantic.Field(ge=2, le=4096)] = 16
    kind: Literal["bucketized"] = "bucketized"

    main_settings = ("buckets",)

    def estimate_size(self, distinct: int) -> int:
        return self.buckets


class FittedBucketized(Fitted):
    field: Bucketized
    edges: list[float]

    is_inherited = True

    @classmethod
    def learn(cls, name: str, field: Bucketized, counts: pa.Table) -> Self:
        starts, stops, weights = histogram(counts)
        cuts = even_cuts(weights, field.buckets)
        middles = (starts[cuts - 1] + starts[cuts]) / 2
        edges = np.maximum(middles, stops[cuts - 1]).astype(np.float32)
        return cls(name=name, field=field, edges=edges.tolist())

    @classmethod
    def encode(cls, group: Sequence[Self], raw: tf.Tensor, lookup: Lookup) -> Encoded:
        width = 1 + max(len(member.edges) for member in group)
        edges = np.full((len(group), width), np.inf, np.float32)
        for row, member in zip(edges, group, strict=True):
            row[: len(member.edges)] = member.edges
        numbers = tf.transpose(tf.clip_by_value(raw, -LARGEST, LARGEST))
        buckets = tf.raw_ops.UpperBound(sorted_inputs=edges, values=numbers)
        return Encoded(tf.where(tf.math.is_nan(raw), MISSING, tf.transpose(buckets) + FIRST_ID))

    def parts(self) -> list[Part]:
        return [self.part(len(self.edges) + 1)]

    def labels(self, part: Part) -> Sequence[str]:
        bounds = [-np.inf, *self.edges, np.inf]
        digits = 7 if len({f"{bound:.7g}" for bound in bounds}) == len(bounds) else 9
        return [f"[{a:.{digits}g}, {b:.{digits}g})" for a, b in itertools.pairwise(bounds)]

    def usual_range(self) -> tuple[float, float] | None:
        if len(self.edges) < 2:
            return None
        # The outer buckets are taken to be as wide as their neighbours.
        return 2 * self.edges[0] - self.edges[1], 2 * self.edges[-1] - self.edges[-2]

    def samples(self) -> list[Any]:
        return [0.0, *self.edges[:3], *self.edges[-2:]]


def even_cuts(weights: np.ndarray, buckets: int) -> np.ndarray:
    """Returns the position at which each bucket after the first starts.

    Each bucket takes an equal fraction of the rows that are left. So a value that fills half the
    column uses one bucket, and not half of the buckets.
    """
    before = np.concatenate([[0], np.cumsum(weights)])
    cuts = [0]
    for left in range(buckets, 1, -1):
        start = cuts[-1]
        if start + 1 >= len(weights):
            break
        goal = before[start] + (before[-1] - before[start]) / left
        # Once no more values than buckets are left, each value gets its own bucket.
        spare = len(weights) - start > left
        cuts.append(start + 1 + spare * int(np.abs(before[start + 1 : -1] - goal).argmin()))
    return np.array(cuts[1:], np.int64)
