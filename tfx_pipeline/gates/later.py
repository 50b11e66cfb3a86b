"""The model gates for a label after the first, whose positives may be few, and may come late.

The first label must show that the model is good. A later one refuses only a model that its rows
show to be bad, because a healthy night may have too few conversions to show anything.
"""

import dataclasses
from collections.abc import Iterator

import numpy as np

from fwfm_keras.config.pipeline import Gates, Limits
from tfx_pipeline.gates.model import check_calibration, check_fixed_limits, check_regression
from tfx_pipeline.gates.scores import Scores, predicts_rates

# With fewer positives than this, a standard error means nothing.
FEWEST = 10


def relative(limits: Limits) -> Limits:
    """Returns the limits that suit any label. A fixed AUC or loss was chosen for the first."""
    return Limits(
        max_regression=limits.max_regression, max_calibration_error=limits.max_calibration_error
    )


def usual_in(part: Scores, whole: Scores, usual: float) -> float:
    """Returns the mean label that a slice would have, if it lacked as much as the whole does."""
    real = whole.mean(whole.labels)
    return part.mean(part.labels) * usual / real if real else part.mean(part.candidate)


def can_judge(scores: Scores) -> bool:
    counts = scores.counts * (scores.weights > 0)
    if not predicts_rates(scores.task):
        return counts.sum() >= FEWEST
    return min(counts @ scores.labels, counts @ (1 - scores.labels)) >= FEWEST


def check_later_model(scores: Scores, gates: Gates, limits: Limits, usual: float) -> Iterator[str]:
    """Yields the reasons to refuse a model. `usual` is the label's mean in the training rows."""
    if gates.model.beat_base_rate and can_judge(scores):
        arrived = _as_arrived(scores, usual)
        own, base = arrived.losses(arrived.candidate), arrived.losses(scores.mean(scores.labels))
        if scores.mean(own - base) > gates.sigmas * scores.error(own - base):
            yield (
                f"beat_base_rate: on {scores.rows:,} evaluation rows, the loss is clearly higher "
                "than that of always predicting the mean label"
            )
    yield from check_later_limits(scores, limits, gates.sigmas, usual)


def check_later_limits(
    scores: Scores, limits: Limits, sigmas: float, usual: float
) -> Iterator[str]:
    """As `check_later_model`, for the limits alone, on all the rows or on a slice."""
    if not scores.weights.any():
        return
    arrived = _as_arrived(scores, usual)
    if can_judge(scores):
        yield from check_fixed_limits(scores, limits)
    if arrived.paired and can_judge(arrived.paired):
        yield from check_regression(arrived, limits, sigmas)
    if can_judge(scores) or scores.counts @ arrived.candidate >= FEWEST:
        yield from check_calibration(arrived, limits, sigmas)


def _as_arrived(scores: Scores, usual: float) -> Scores:
    """Scales the scores down to the positives that have arrived, as far as lateness can explain.

    The evaluation rows are the newest, so they lack more conversions than the training rows do. A
    model is right to predict those too. If they are lost for good, the data gates show that.
    """
    if not (predicts_rates(scores.task) and usual):
        return scores
    # Half a positive keeps the scores above 0 if none has arrived.
    real = max(scores.mean(scores.labels), 0.5 / scores.counts.sum())

    def scaled(predicted: np.ndarray) -> np.ndarray:
        if np.isnan(predicted).all():
            return predicted
        level = scores.mean(np.nan_to_num(predicted)) / scores.mean(~np.isnan(predicted))
        return predicted * min(real / min(usual, max(level, real)), 1)

    baseline = None if scores.baseline is None else scaled(scores.baseline)
    return dataclasses.replace(scores, candidate=scaled(scores.candidate), baseline=baseline)
