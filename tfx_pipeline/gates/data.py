"""The data gates: today's statistics against those of the rows behind the served model."""

from collections.abc import Collection, Iterator, Mapping

import numpy as np
from scipy import special
from tensorflow_metadata.proto.v0.statistics_pb2 import DatasetFeatureStatistics

from fwfm_keras.config import Config
from fwfm_keras.config.pipeline import Gates
from fwfm_keras.fields.inputs import readers
from fwfm_keras.fields.roles import serving_columns
from tfx_pipeline.gates import about
from tfx_pipeline.gates.described import Described
from tfx_pipeline.gates.scores import predicts_rates


def check_statistics(
    config: Config,
    now: DatasetFeatureStatistics,
    before: DatasetFeatureStatistics,
    is_older: bool = False,
) -> Iterator[tuple[str, str]]:
    """Yields a short key and a reason for each gate that one split fails.

    `is_older` says that the rows have had longer than those `before` for their conversions to come.
    """
    gates, skipped = config.pipeline.gates, ignored(config)
    bias_columns = config.columns.keys() - serving_columns(config.fields).keys()
    new, old = Described.all_in(now), Described.all_in(before)
    for name, own in new.items():
        if name not in old or old[name].type != own.type or name in skipped:
            continue
        label = config.data.labels.get(name)
        given = label.given if label else None
        rows = _rows_for(name, given, new), _rows_for(name, given, old)
        for reason in _check_blanks(gates, name, given, own, old[name], rows):
            yield f"blanks {name}", reason
        if not (own.present and old[name].present):
            continue
        if label and predicts_rates(config.task):
            for reason in _check_rate(config, name, own, old[name], is_older):
                yield f"label {name}", about(config.data, name, reason)
        elif _should_be_steady(config, name):
            gate = "max_bias_drift" if name in bias_columns else "max_drift"
            for reason in _check_drift(gates, gate, name, own, old[name]):
                yield f"drift {name}", reason


def ignored(config: Config) -> set[str]:
    """Returns the names in `ignore`, the columns of those fields, and all fields on the columns."""
    names = set(config.pipeline.gates.data.ignore)
    single = {name: own.reads(name)[0] for name, own in config.fields.items() if not own.is_joint}
    names |= {column for name, column in single.items() if name in names}
    return names | {name for name, column in single.items() if column in names}


def check_unseen(
    gates: Gates,
    now: Mapping[str, float],
    before: Mapping[str, float],
    rows: tuple[int, int],
    bias: Collection[str] = (),
) -> Iterator[tuple[str, str]]:
    """As `check_statistics`, for each field's out-of-vocabulary fraction under a model.

    `bias` names the bias fields.
    """
    limits, noise = gates.data, gates.sigmas * _share_error(*rows)
    for name, share in now.items():
        jump = share - before.get(name, share)
        gate = "max_bias_unseen_jump" if name in bias else "max_unseen_jump"
        if name not in limits.ignore and _exceeds(jump, limit := getattr(limits, gate), noise):
            yield (
                f"unseen {name}",
                f"{gate}: {name!r} is new to the served model in {share:.1%} of rows, up "
                f"from {before[name]:.1%}; the limit is a rise of {limit:.0%}",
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


def _share_error(rows: float, other_rows: float) -> float:
    """Returns the largest possible standard error of a difference between two fractions."""
    return 0.5 * np.sqrt(1 / rows + 1 / other_rows)


def _rows_for(name: str, given: str | None, split: Mapping[str, Described]) -> float:
    """Returns the number of rows that should have a value, which for a conversion is the clicks."""
    if given is None:
        return split[name].rows
    return split[given].present * split[given].mean if given in split else 0


def _check_blanks(
    gates: Gates,
    name: str,
    given: str | None,
    now: Described,
    before: Described,
    rows: tuple[float, float],
) -> Iterator[str]:
    if not all(rows):
        return
    limit = gates.data.max_blank_jump
    blank, usual = (max(1 - own.present / n, 0) for own, n in zip((now, before), rows, strict=True))
    if _exceeds(blank - usual, limit, gates.sigmas * _share_error(*rows)):
        where = f"the rows with a positive {given!r}" if given else "rows"
        yield (
            f"max_blank_jump: {name!r} is blank in {blank:.1%} of {where}, up from {usual:.1%}; "
            f"the limit is a rise of {limit:.0%}"
        )


def _check_rate(
    config: Config, name: str, now: Described, before: Described, is_older: bool
) -> Iterator[str]:
    gates, is_later = config.pipeline.gates, name != config.data.label
    gate = "max_later_label_ratio" if is_later else "max_label_ratio"
    if (limit := getattr(gates.data, gate)) is None:
        return
    has_risen = _is_higher(now, before, limit, gates.sigmas) and not (is_later and is_older)
    if has_risen or _is_higher(before, now, limit, gates.sigmas):
        rate = "rate" if len(config.data.labels) > 1 else "click rate"
        yield (
            f"{gate}: the {rate} went from {before.mean:.2%} to {now.mean:.2%}; "
            f"the limit is a factor of {limit:g}"
        )


def _is_higher(one: Described, other: Described, factor: float, sigmas: float) -> bool:
    """Tests whether a rate is over `factor` times another, exactly, as positives may be few.

    At that factor, each of all the positives would be in the first split with a known chance.
    """
    if one.mean <= factor * other.mean:
        return False
    chance = factor * one.present / (factor * one.present + other.present)
    so_many = special.betainc(one.mean * one.present, other.mean * other.present + 1, chance)
    return not sigmas or so_many < special.ndtr(-sigmas)


def _check_drift(
    gates: Gates, gate: str, name: str, now: Described, before: Described
) -> Iterator[str]:
    limit = getattr(gates.data, gate)
    noise = gates.sigmas * _share_error(now.present, before.present)
    if limit is not None and now.length != before.length:
        yield f"{gate}: the length of {name!r} went from {before.length:,} to {now.length:,}"
    elif _exceeds(distance := now.distance(before), limit, noise):
        yield f"{gate}: {name!r} drifted by {distance:.2f}; the limit is {limit:g}"


def _should_be_steady(config: Config, name: str) -> bool:
    if field := readers(config.fields).get(name):
        return field.is_steady
    return name in config.data.labels or (name in config.columns and name != config.data.time)
