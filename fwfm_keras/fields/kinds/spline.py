"""A field whose embedding is a smooth function of one number."""

from collections.abc import Hashable, Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
import pyarrow as pa
import pydantic
import tensorflow as tf

from fwfm_keras.fields.base import FIRST_ID, MISSING, Encoded, Fitted, Lookup, Part
from fwfm_keras.fields.histogram import NumberKind, histogram
from fwfm_keras.fields.kinds.bucketized import even_cuts

# This fraction of the rows may lie beyond each outer knot, so that an outlier stretches nothing.
_TAIL = 0.001
# Between two knots, a number's quantile is interpolated from about this many points.
_POINTS = 8


@pydantic.dataclasses.dataclass(frozen=True)
class Spline(NumberKind):
    """Makes the field's embedding a smooth function of a number.

    The knots are quantiles, and a number's own quantile gives its position among them. A uniform
    B-spline basis turns the position into `degree + 1` neighbouring ids, with values that add up
    to 1. Beyond the outer knots, the function is constant.

    Args:
        knots: the largest number of knots, from 2 to 4,096. A very common value takes only one.
        degree: 1 for straight pieces, 2 for quadratic and 3 for cubic ones.

    Example:
        >>> encoder = fk.FieldEncoder({"price": fk.Spline(degree=1)})
        >>> encoder.adapt({"price": [0, 10, 50]})
        >>> inputs = encoder.encode({"price": [20]})
        >>> inputs["ids"].tolist(), inputs["values"].tolist()
        ([[3, 4]], [[0.75, 0.25]])

    Reference:
        Shtoff et al., "Function Basis Encoding of Numerical Features in Factorization Machines",
        arXiv:2305.14528.
    """

    knots: Annotated[int, pydantic.Field(ge=2, le=4096)] = 6
    degree: Annotated[int, pydantic.Field(ge=1, le=3)] = 2
    kind: Literal["spline"] = "spline"

    main_settings = ("knots",)

    @property
    def group(self) -> Hashable:
        return self.kind, self.degree

    def estimate_size(self, distinct: int) -> int:
        return self.knots + self.degree - 1


class FittedSpline(Fitted):
    """A spline, with the piecewise linear map from a number to its position.

    Attributes:
        points: rising numbers, from the first knot to the last.
        positions: the position of each. The knots have the whole numbers from 0.
    """

    field: Spline
    points: Annotated[list[float], pydantic.Field(min_length=1)]
    positions: list[float]

    has_values = True
    is_inherited = True

    @classmethod
    def learn(cls, name: str, field: Spline, counts: pa.Table) -> Self:
        numbers, _, weights = histogram(counts)
        if not len(numbers):
            return cls(name=name, field=field, points=[0.0], positions=[0.0])
        cuts = even_cuts(weights, field.knots - 1)
        first, last = np.searchsorted(np.cumsum(weights) / weights.sum(), [_TAIL, 1 - _TAIL])
        # A rare value keeps a knot of its own if the column has few others.
        knots = np.unique([min([first, *cuts - 1]), *cuts, max([last, *cuts])])
        between = even_cuts(weights, _POINTS * len(knots)).clip(knots[0], knots[-1])
        points, ranks = np.union1d(knots, between), np.cumsum(weights) - weights / 2
        positions = np.interp(ranks[points], ranks[knots], np.arange(len(knots))).tolist()
        return cls(name=name, field=field, points=numbers[points].tolist(), positions=positions)

    @property
    def knots(self) -> list[float]:
        """The numbers at which the pieces meet, and the two ends."""
        return np.interp(np.arange(self.positions[-1] + 1), self.positions, self.points).tolist()

    @property
    def pieces(self) -> int:
        return max(int(self.positions[-1]), 1)

    @classmethod
    def encode(cls, group: Sequence[Self], raw: tf.Tensor, lookup: Lookup) -> Encoded:
        degree, blank = group[0].field.degree, tf.math.is_nan(raw)
        positions = _positions(group, tf.where(blank, 0.0, raw))
        pieces = tf.minimum(tf.cast(positions, tf.int32), [own.pieces - 1 for own in group])
        fractions = tf.cast(positions - tf.cast(pieces, tf.float64), tf.float32)
        ids = [tf.where(blank, MISSING, pieces + (FIRST_ID + n)) for n in range(degree + 1)]
        basis = enumerate(_basis(fractions, degree))
        values = [tf.where(blank, float(n == 0), weight) for n, weight in basis]
        shape = [-1, len(group) * (degree + 1)]
        return Encoded(*(tf.reshape(tf.stack(slots, axis=2), shape) for slots in (ids, values)))

    def parts(self) -> list[Part]:
        return [self.part(self.pieces + self.field.degree, self.field.degree + 1)]

    def labels(self, part: Part) -> Sequence[str]:
        peaks = np.arange(part.size) - (self.field.degree - 1) / 2
        numbers = np.interp(peaks, self.positions, self.points)
        return [f"basis {n}, near {number:.4g}" for n, number in enumerate(numbers, 1)]

    def usual_range(self) -> tuple[float, float] | None:
        return (self.points[0], self.points[-1]) if self.points[1:] else None

    def samples(self) -> list[Any]:
        knots = self.knots
        return [(knots[0] + knots[-1]) / 2, *knots[:3], *knots[3:][-2:]]


def _positions(group: Sequence[FittedSpline], numbers: tf.Tensor) -> tf.Tensor:
    """Does the work of `np.interp` for each column, with its own field's points and positions."""
    most = max(len(member.points) for member in group)
    # These are float64, because the distance between two float32s may be too large for one.
    points, (positions, slopes) = (
        np.full((len(group), most), np.inf),
        np.zeros((2, len(group), most)),
    )
    for row, member in enumerate(group):
        count = len(member.points)
        points[row, :count], positions[row, :count] = member.points, member.positions
        slopes[row, : count - 1] = np.diff(member.positions) / np.diff(member.points)
    highs = np.array([member.points[-1] for member in group])
    numbers = tf.minimum(tf.maximum(tf.cast(numbers, tf.float64), points[:, 0]), highs)
    above = tf.transpose(tf.raw_ops.UpperBound(sorted_inputs=points, values=tf.transpose(numbers)))
    places = above + (most * np.arange(len(group), dtype=np.int32) - 1)
    point, position, slope = (tf.gather(own.ravel(), places) for own in (points, positions, slopes))
    return position + slope * (numbers - point)


def _basis(t: tf.Tensor, degree: int) -> list[tf.Tensor]:
    """Returns the uniform B-splines that are not zero on a piece, at the fraction `t` of it."""
    if degree == 1:
        return [1 - t, t]
    if degree == 2:
        return [(1 - t) ** 2 / 2, 1 / 2 + t * (1 - t), t**2 / 2]
    return [
        (1 - t) ** 3 / 6,
        2 / 3 - t**2 * (2 - t) / 2,
        2 / 3 - (1 - t) ** 2 * (1 + t) / 2,
        t**3 / 6,
    ]
