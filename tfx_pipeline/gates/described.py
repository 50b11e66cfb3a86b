"""What the data gates read in the statistics of TensorFlow Data Validation."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from tensorflow_metadata.proto.v0.statistics_pb2 import (
    DatasetFeatureStatistics,
    FeatureNameStatistics,
    Histogram,
)


@dataclass(frozen=True)
class Described:
    """One column of one split. In an aggregated log, every count is one of trials.

    Attributes:
        type: TFDV's type of the values.
        rows: the number of rows in the split.
        present: the number of those in which the column is not blank.
        length: the number of values in a row, which is above 1 only for a vector.
        mean: the mean of a column of numbers.
        quantiles: those of a column of numbers, and then those of some of a vector's components.
        shares: the relative frequencies of the most frequent tokens.
    """

    type: int
    rows: float
    present: float
    length: int
    mean: float = np.nan
    quantiles: list[np.ndarray] = field(default_factory=list)
    shares: dict[str, float] = field(default_factory=dict)

    @classmethod
    def all_in(cls, split: DatasetFeatureStatistics) -> dict[str, Self]:
        return {feature.path.step[0]: cls._of(feature, split) for feature in split.features}

    def distance(self, other: Self) -> float:
        """Returns the L-infinity distance for tokens, or the Kolmogorov-Smirnov one for numbers."""
        new, old = self.shares, other.shares
        gaps = [abs(new.get(token, 0) - old.get(token, 0)) for token in new | old]
        return max([*gaps, *map(_largest_gap, self.quantiles, other.quantiles)], default=0)

    @classmethod
    def _of(cls, feature: FeatureNameStatistics, split: DatasetFeatureStatistics) -> Self:
        is_weighted = split.weighted_num_examples > 0
        own = getattr(feature, feature.WhichOneof("stats") or "string_stats")
        common = own.common_stats
        rows = split.weighted_num_examples or split.num_examples
        present = (common.weighted_common_stats if is_weighted else common).num_non_missing
        counts = feature.type, rows, present, common.max_num_values
        if feature.HasField("num_stats"):
            numbers = own.weighted_numeric_stats if is_weighted else own
            histograms = [quantiles_among(numbers.histograms)]
            histograms += [custom.histogram for custom in feature.custom_stats]
            quantiles = [np.array([b.high_value for b in each.buckets]) for each in histograms]
            return cls(*counts, mean=numbers.mean, quantiles=quantiles)
        buckets = (own.weighted_string_stats if is_weighted else own).rank_histogram.buckets
        return cls(*counts, shares={each.label: each.sample_count / present for each in buckets})


def quantiles_among(histograms: Iterable[Histogram]) -> Histogram:
    """Returns the histogram of quantiles, which is empty if there were no numbers."""
    return next((own for own in histograms if own.type == Histogram.QUANTILES), Histogram())


def _largest_gap(first: np.ndarray, second: np.ndarray) -> float:
    if not (len(first) and len(second)):  # such as a component that is NaN in every vector
        return float(len(first) != len(second))
    points = np.concatenate([first, second])
    below = [np.searchsorted(own, points, "right") / len(own) for own in (first, second)]
    return float(np.abs(below[0] - below[1]).max())
