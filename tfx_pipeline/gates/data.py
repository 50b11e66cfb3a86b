"""The data gates: today's statistics against those of the rows behind the served model."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from tensorflow_metadata.proto.v0.statistics_pb2 import (
    DatasetFeatureStatistics,
    FeatureNameStatistics,
    Histogram,
)

from fwfm_keras.config import Config
from fwfm_keras.config.pipeline import Gates
from fwfm_keras.fields.inputs import readers


def check_statistics(
    config: Config, now: DatasetFeatureStatistics, before: DatasetFeatureStatistics
) -> Iterator[tuple[str, str]]:
    """Yields a short key and a reason for each gate that one split fails."""
    limits, sigmas = config.pipeline.gates.data, config.pipeline.gates.sigmas
    earlier = {feature.path.step[0]: feature for feature in before.features}
    for feature in now.features:
        name = feature.path.step[0]
        old = earlier.get(name)
        if old is None or old.type != feature.type or name in limits.ignore:
            continue
        counts = _present(feature), _present(old)
        blanks = 1 - counts[0] / now.num_examples, 1 - counts[1] / before.num_examples
        noise = sigmas * _share_error(now.num_examples, before.num_examples)
        if _exceeds(blanks[0] - blanks[1], limits.max_blank_jump, noise):
            yield (
                f"blanks {name}",
                f"max_blank_jump: {name!r} is blank in {blanks[0]:.1%} of rows, up from "
                f"{blanks[1]:.1%}; the limit is a rise of {limits.max_blank_jump:.0%}",
            )
        if name == config.data.label and "calibration" in config.task.metric_names:
            rate, old_rate = feature.num_stats.mean, old.num_stats.mean
            if _rate_moved(rate, old_rate, counts, limits.max_label_ratio, sigmas):
                yield (
                    "label",
                    f"max_label_ratio: the click rate went from {old_rate:.2%} to {rate:.2%}; "
                    f"the limit is a factor of {limits.max_label_ratio:g}",
                )
        elif all(counts) and _should_be_steady(config, name):
            distance = _distance(feature, old)
            if _exceeds(distance, limits.max_drift, sigmas * _share_error(*counts)):
                yield (
                    f"drift {name}",
                    f"max_drift: {name!r} drifted by {distance:.2f}; "
                    f"the limit is {limits.max_drift:g}",
                )


def check_unseen(
    gates: Gates, now: Mapping[str, float], before: Mapping[str, float], rows: tuple[int, int]
) -> Iterator[tuple[str, str]]:
    """As `check_statistics`, for each field's out-of-vocabulary fraction under a model."""
    limits, noise = gates.data, gates.sigmas * _share_error(*rows)
    for name, share in now.items():
        jump = share - before[name]
        if name not in limits.ignore and _exceeds(jump, limits.max_unseen_jump, noise):
            yield (
                f"unseen {name}",
                f"max_unseen_jump: {name!r} is new to the served model in {share:.1%} of rows, up "
                f"from {before[name]:.1%}; the limit is a rise of {limits.max_unseen_jump:.0%}",
            )


def check_rows(config: Config, rows: int, usual: int) -> Iterator[str]:
    """Yields a reason if the newest day has far fewer rows than a usual one."""
    limit = config.pipeline.gates.data.min_rows_ratio
    if limit is not None and rows < limit * usual:
        yield (
            f"min_rows_ratio: there are {rows:,} rows, which is {rows / usual:.1%} of the usual "
            f"{usual:,}; the limit is {limit:.0%}"
        )


def check_age(config: Config, day: str, seconds: float) -> Iterator[str]:
    """Yields a reason if the newest day arrived so long ago that the logs must have stopped."""
    limit = config.pipeline.gates.data.max_age_hours
    if limit is not None and seconds > limit * 3600:
        yield (
            f"max_age_hours: {config.data.source} has had no new day since {day}, "
            f"{seconds / 3600:.0f} hours ago; the limit is {limit:g}"
        )


def _exceeds(value: float, limit: float | None, noise: float) -> bool:
    return limit is not None and value > limit + noise


def _share_error(rows: int, other_rows: int) -> float:
    """Returns the largest possible standard error of a difference between two fractions."""
    return 0.5 * np.sqrt(1 / rows + 1 / other_rows)


def _rate_moved(
    rate: float, old: float, rows: tuple[int, int], ratio: float | None, sigmas: float
) -> bool:
    if ratio is None:
        return False
    factor = ratio if rate > old else 1 / ratio
    # Counts of clicks vary about as much as their square root.
    error = np.sqrt(factor * old / rows[0] + factor**2 * old / rows[1])
    return np.sign(rate - old) * (rate - factor * old) > sigmas * error


def _should_be_steady(config: Config, name: str) -> bool:
    if field := readers(config.fields).get(name):
        return field.is_steady
    return name == config.data.label or (name in config.columns and name != config.data.time)


def _own(feature: FeatureNameStatistics) -> Any:
    return getattr(feature, feature.WhichOneof("stats") or "string_stats")


def _present(feature: FeatureNameStatistics) -> int:
    return _own(feature).common_stats.num_non_missing


def _distance(*features: FeatureNameStatistics) -> float:
    """Returns the L-infinity distance for tokens, or the Kolmogorov-Smirnov one for numbers."""
    if features[0].HasField("num_stats"):
        first, second = map(_quantiles, features)
        points = np.concatenate([first, second])
        below = [np.searchsorted(own, points, "right") / len(own) for own in (first, second)]
        return float(np.abs(below[0] - below[1]).max())
    new, old = map(_token_shares, features)
    return max((abs(new.get(token, 0) - old.get(token, 0)) for token in new | old), default=0)


def _quantiles(feature: FeatureNameStatistics) -> np.ndarray:
    histograms = {histogram.type: histogram for histogram in feature.num_stats.histograms}
    return np.array([bucket.high_value for bucket in histograms[Histogram.QUANTILES].buckets])


def _token_shares(feature: FeatureNameStatistics) -> dict[str, float]:
    buckets = feature.string_stats.rank_histogram.buckets
    return {bucket.label: bucket.sample_count / _present(feature) for bucket in buckets}
