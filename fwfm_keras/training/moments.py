"""The weighted mean and variance of a label, summed over batches."""

from typing import NamedTuple, Self

import numpy as np


class Moments(NamedTuple):
    """Sums over the rows that count for a label, which are those where it is not NaN.

    Attributes:
        rows: how many there are.
        weight: the sum of their weights.
        total: the weighted sum of their labels.
        squares: that of their squared labels.
    """

    rows: int = 0
    weight: float = 0.0
    total: float = 0.0
    squares: float = 0.0

    def plus(self, labels: np.ndarray, weights: np.ndarray | None) -> Self:
        is_known = ~np.isnan(labels)
        known = labels[is_known].astype("float64")
        weights = np.ones(len(known)) if weights is None else weights[is_known]
        sums = (float(np.sum(weights * known**power)) for power in range(3))
        weight, total, squares = (old + new for old, new in zip(self[1:], sums, strict=True))
        return type(self)(self.rows + len(known), weight, total, squares)

    @property
    def mean(self) -> float:
        return self.total / self.weight if self.weight else 0.0

    @property
    def variance(self) -> float:
        return self.squares / self.weight - self.mean**2 if self.weight else 0.0

    @property
    def varies(self) -> bool:
        return self.variance > 1e-12 * self.mean**2
