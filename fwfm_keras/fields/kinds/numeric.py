"""A field of one number, which scales an embedding."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
import pydantic
import tensorflow as tf

from fwfm_keras.fields.base import FIRST_ID, MISSING, Encoded, Fitted, Lookup, Part
from fwfm_keras.fields.histogram import LARGEST, NumberKind, histogram

_MAX_DEVIATIONS = 6.0


@pydantic.dataclasses.dataclass(frozen=True)
class Numeric(NumberKind):
    """Standardises each row's number, which then scales the field's one embedding.

    The standardised number is clipped at 6 standard deviations.

    Args:
        log: whether to take `sign(x) log(1 + |x|)` first, which suits counts and prices.

    Example:
        >>> encoder = fk.FieldEncoder({"age": fk.Numeric(log=False)})
        >>> encoder.adapt({"age": [20, 40]})
        >>> encoder.encode({"age": [30, 50]})["values"].tolist()
        [[0.0], [2.0]]
    """

    log: bool = True
    kind: Literal["numeric"] = "numeric"

    def estimate_size(self, distinct: int) -> int:
        return 1


class FittedNumeric(Fitted):
    field: Numeric
    mean: float
    deviation: pydantic.PositiveFloat

    has_values = True
    is_inherited = True

    @classmethod
    def learn(cls, name: str, field: Numeric, counts: pa.Table) -> Self:
        numbers, _, weights = histogram(counts)
        if not len(numbers):
            return cls(name=name, field=field, mean=0.0, deviation=1.0)
        numbers = _squash(numbers, field.log).numpy()
        mean = np.average(numbers, weights=weights)
        variance = np.average((numbers - mean) ** 2, weights=weights)
        deviation = np.sqrt(variance) if len(numbers) > 1 else max(abs(mean), 1.0)
        # Rounding hides the last bit of a logarithm, which can differ between machines.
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
        return [self.part(1)]

    def labels(self, part: Part) -> Sequence[str]:
        return ["value"]

    def usual_range(self) -> tuple[float, float] | None:
        low, high = self._raw(-3.0, 3.0)
        return low, high

    def samples(self) -> list[Any]:
        return self._raw(-1.0, 0.0, 0.5)

    def _raw(self, *standardised: float) -> list[float]:
        numbers = self.mean + self.deviation * np.array(standardised)
        if self.field.log:
            numbers = np.sign(numbers) * np.expm1(np.abs(numbers))
        return numbers.clip(-LARGEST, LARGEST).tolist()


def _squash(numbers: Any, log: bool | list[bool]) -> tf.Tensor:
    # This uses float64, because a small deviation would magnify float32's rounding errors.
    numbers = tf.cast(numbers, tf.float64)
    return tf.where(log, tf.sign(numbers) * tf.math.log1p(tf.abs(numbers)), numbers)
