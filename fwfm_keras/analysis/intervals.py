"""Confidence intervals from each row's influence on a metric (the infinitesimal jackknife).

Resampling the units changes a metric by about the sum of the influences of the units that were
drawn. So the variance that a bootstrap would find has a closed form, which takes one pass.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

LEVEL = 0.95
_FEWEST_UNITS = 5


class Estimate(NamedTuple):
    """A measured value with its 95% confidence interval. What is undefined is NaN.

    Attributes:
        value: the value on the rows that were measured.
        low: the lower end of the interval.
        high: its upper end.
    """

    value: float
    low: float = math.nan
    high: float = math.nan


def estimate(
    value: float,
    influences: np.ndarray,
    counts: np.ndarray,
    limits: tuple[float, float] | None = None,
) -> Estimate:
    """Adds an interval to a metric. Each influence is shared by its count of independent units.

    A metric with `limits` gets its interval on a log or logit scale, which keeps it inside them.
    """
    floor, ceiling = limits or (-np.inf, np.inf)
    if counts.sum() < _FEWEST_UNITS or not floor < value < ceiling:
        return Estimate(value)
    steps = np.array([-1, 1]) * _margin(influences, counts)
    if math.isfinite(floor) and math.isfinite(ceiling):
        span = ceiling - floor
        centre, slope = (value - floor) / span, span / (value - floor) / (ceiling - value)
        ends = floor + span * special.expit(special.logit(centre) + slope * steps)
    elif math.isfinite(floor):
        ends = floor + (value - floor) * np.exp(steps / (value - floor))
    elif math.isfinite(ceiling):
        ends = ceiling - (ceiling - value) * np.exp(-steps / (ceiling - value))
    else:
        ends = value + steps
    return Estimate(value, *map(float, ends))


def _margin(influences: np.ndarray, counts: np.ndarray) -> float:
    squares, units = (influences / np.where(counts > 0, counts, 1)) ** 2, counts.sum()
    total = counts @ squares
    if not total > 0:
        return total
    # Where a few clicks or a few large groups carry the variance, it is itself uncertain.
    # Satterthwaite's degrees of freedom measure by how much.
    freedom = 2 / max(counts @ (squares / total) ** 2 - 1 / units, 2 / (units - 1))
    return special.stdtrit(freedom, (1 + LEVEL) / 2) * math.sqrt(total * units / (units - 1))
