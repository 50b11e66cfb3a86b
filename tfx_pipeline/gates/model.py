"""The model gates, on exact metrics of the evaluation rows."""

from collections.abc import Iterator

import numpy as np

from fwfm_keras.config.pipeline import Gates, Limits
from tfx_pipeline.gates.scores import Scores, predicts_rates

_EPSILON = 1e-7
# However few the rows are, chance excuses at most this much more loss than `max_regression`.
_MOST_EXCUSED = 0.015
# The rows must also show that the excess is less than this.
_MOST_DOUBT = 0.04


def check_model(
    scores: Scores, gates: Gates, pooled: Scores | None = None, is_routine: bool = False
) -> Iterator[str]:
    """Yields the reasons to refuse a model, from all the evaluation rows of the first label.

    `pooled` is those rows together with the earlier days' held-out rows, if there are any. A
    routine candidate is the baseline after another night's training, and is seldom much worse.
    """
    if gates.model.beat_base_rate:
        yield from _check_skill(scores, gates.sigmas)
    yield from (reasons := list(check_limits(scores, gates.model, gates.sigmas)))
    limit, paired = gates.model.max_regression, (pooled or scores).paired
    if limit is not None and paired and not any(own.startswith("max_regr") for own in reasons):
        yield from _check_chance(paired, limit, min(gates.sigmas, 1 if is_routine else 2))


def check_limits(scores: Scores, limits: Limits, sigmas: float) -> Iterator[str]:
    """Yields the reasons to refuse a model, from all the rows or from a slice."""
    yield from check_fixed_limits(scores, limits)
    yield from check_regression(scores, limits, sigmas)
    yield from check_calibration(scores, limits, sigmas)


def check_fixed_limits(scores: Scores, limits: Limits) -> Iterator[str]:
    metrics, name = scores.metrics, scores.task.loss_metric
    if limits.min_auc is not None and metrics.get("auc", np.nan) < limits.min_auc:
        yield f"min_auc: the AUC is {metrics['auc']:.4f}; the limit is {limits.min_auc:g}"
    if limits.max_loss is not None and metrics[name] > limits.max_loss:
        yield f"max_loss: the {name} is {metrics[name]:.4f}; the limit is {limits.max_loss:g}"


def check_regression(scores: Scores, limits: Limits, sigmas: float) -> Iterator[str]:
    limit, paired = limits.max_regression, scores.paired
    if limit is not None and paired and _is_worse(paired, limit, sigmas):
        yield f"{_regression(paired)}; the limit is {limit:.1%}"


def check_calibration(scores: Scores, limits: Limits, sigmas: float) -> Iterator[str]:
    if (limit := limits.max_calibration_error) is None or not predicts_rates(scores.task):
        return
    predicted, real = scores.mean(scores.candidate), scores.mean(scores.labels)
    noise = sigmas * scores.noise(scores.task.row_variances(scores.labels, scores.candidate))
    if abs(predicted - real) > limit * real + noise:
        yield (
            f"max_calibration_error: it predicts a rate of {predicted:.2%} where the real one is "
            f"{real:.2%}; the limit is {limit:.0%} apart"
        )


def _check_chance(scores: Scores, limit: float, sigmas: float) -> Iterator[str]:
    """On few rows the standard error is large, and must not excuse a much worse model."""
    if _is_worse(scores, limit + _MOST_EXCUSED, 0):
        yield f"{_regression(scores)}; the limit is {limit:.1%}"
    elif _is_worse(scores, limit + _MOST_DOUBT, -sigmas):
        yield (
            f"{_regression(scores)}, and so few rows cannot rule out that it is "
            f"{limit + _MOST_DOUBT:.1%} worse. A larger `data.validation_share` gives more"
        )


def _is_worse(scores: Scores, fraction: float, errors: float) -> bool:
    """Whether the loss is over the baseline's by `fraction` and so many standard errors more.

    It compares row by row, because the luck of the draw is mostly the same for both models.
    """
    assert scores.baseline is not None
    allowed = scores.task.loss_ratio(1 + fraction) * scores.losses(scores.baseline)
    excess = scores.losses(scores.candidate) - allowed
    return scores.mean(excess) > errors * scores.error(excess)


def _regression(scores: Scores) -> str:
    name = scores.task.loss_metric
    own, served = scores.metrics[name], scores.metrics[f"baseline_{name}"]
    change = own / max(served, _EPSILON) - 1
    return (
        f"max_regression: on {scores.rows:,} rows the {name} is {own:.4f}, which is "
        f"{abs(change):.1%} {'over' if change > 0 else 'under'} the served model's {served:.4f}"
    )


def _check_skill(scores: Scores, sigmas: float) -> Iterator[str]:
    rate, rows = scores.mean(scores.labels), scores.rows
    if np.ptp(scores.labels) == 0:
        yield f"beat_base_rate: all {rows:,} evaluation rows have the label {rate:g}"
        return
    ratio = scores.mean(scores.losses(scores.candidate)) / scores.mean(scores.losses(rate))
    if ratio >= 1:
        yield (
            f"beat_base_rate: the loss is {ratio:.4f} times that of always predicting the mean "
            "label; it must be under 1"
        )
        return
    # Nearly constant scores win by luck half the time, so their order must mean something too.
    ranks = _ranks(scores)
    ranks, labels = ranks - scores.mean(ranks), scores.labels - rate
    by_chance = scores.noise(scores.mean(ranks**2) * scores.mean(labels**2))
    evidence = scores.mean(ranks * labels) / by_chance if np.ptp(ranks) else 0.0
    if evidence <= sigmas:
        yield (
            f"beat_base_rate: on {rows:,} evaluation rows, the scores' order is {evidence:.1f} "
            f"standard errors better than chance; it must be over {sigmas:g}"
        )


def _ranks(scores: Scores) -> np.ndarray:
    """Returns each score's place among all the observations. Equal scores share their places."""
    _, places = np.unique(scores.candidate, return_inverse=True)
    ties = np.bincount(places, scores.counts)
    return (ties.cumsum() - ties / 2)[places]
