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


@pydantic.dataclasses.dataclass(frozen=True)
class Spline(NumberKind):
    """Makes the field's embedding a smooth function of a number.

    The knots are quantiles. A number's position among them goes through a uniform B-spline basis,
    which gives `degree + 1` neighbouring ids, with values that add up to 1. Beyond the outer
    knots, the function is constant.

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
    """A spline with its knots, which rise. A constant column has one, and a blank column has 0."""

    field: Spline
    knots: Annotated[list[float], pydantic.Field(min_length=1)]

    has_values = True
    is_inherited = True

    @classmethod
    def learn(cls, name: str, field: Spline, counts: pa.Table) -> Self:
        numbers, _, weights = histogram(counts)
        if not len(numbers):
            return cls(name=name, field=field, knots=[0.0])
        cuts = even_cuts(weights, field.knots - 1)
        first, last = np.searchsorted(np.cumsum(weights) / weights.sum(), [_TAIL, 1 - _TAIL])
        # A rare value keeps a knot of its own if the column has few others.
        places = [min([first, *cuts - 1]), *cuts, max([last, *cuts])]
        return cls(name=name, field=field, knots=np.unique(numbers[places]).tolist())

    @classmethod
    def encode(cls, group: Sequence[Self], raw: tf.Tensor, lookup: Lookup) -> Encoded:
        degree, blank = group[0].field.degree, tf.math.is_nan(raw)
        pieces, fractions = _locate([member.knots for member in group], tf.where(blank, 0.0, raw))
        ids = [tf.where(blank, MISSING, pieces + (FIRST_ID + n)) for n in range(degree + 1)]
        basis = enumerate(_basis(fractions, degree))
        values = [tf.where(blank, float(n == 0), weight) for n, weight in basis]
        shape = [-1, len(group) * (degree + 1)]
        return Encoded(*(tf.reshape(tf.stack(slots, axis=2), shape) for slots in (ids, values)))

    def parts(self) -> list[Part]:
        pieces = max(len(self.knots) - 1, 1)
        return [Part(self.name, pieces + self.field.degree, self.field.degree + 1)]

    def labels(self, part: Part) -> Sequence[str]:
        peaks = np.arange(part.size) - (self.field.degree - 1) / 2
        numbers = np.interp(peaks, np.arange(len(self.knots)), self.knots)
        return [f"basis {n}, near {number:.4g}" for n, number in enumerate(numbers, 1)]

    def usual_range(self) -> tuple[float, float] | None:
        return (self.knots[0], self.knots[-1]) if self.knots[1:] else None

    def samples(self) -> list[Any]:
        return [self.knots[0] / 2 + self.knots[-1] / 2, *self.knots[:3], *self.knots[3:][-2:]]


def _locate(knots: list[list[float]], numbers: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the piece that holds each number, and how far along it the number is, from 0 to 1."""
    most = max(2, *map(len, knots))
    # These are float64, because the distance between two float32s may be too large for one.
    inner, starts, slopes = np.zeros((3, len(knots), most))
    inner[:] = np.inf
    for row, own in enumerate(knots):
        inner[row, : len(own[1:-1])] = own[1:-1]
        starts[row, : len(own)] = own
        slopes[row, : len(own) - 1] = 1 / np.diff(own)
    lows, highs = np.array([(own[0], own[-1]) for own in knots]).T
    numbers = tf.minimum(tf.maximum(tf.cast(numbers, tf.float64), lows), highs)
    pieces = tf.transpose(tf.raw_ops.UpperBound(sorted_inputs=inner, values=tf.transpose(numbers)))
    places = pieces + most * np.arange(len(knots), dtype=np.int32)
    start, slope = (tf.gather(table.ravel(), places) for table in (starts, slopes))
    return pieces, tf.cast((numbers - start) * slope, tf.float32)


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
