"""The gate that judges new rows by how well a served model predicts their labels."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from scipy import special

from fwfm_keras.config.pipeline import Gates
from tfx_pipeline.gates.scores import Scores, predicts_rates

# How far from 1 the calibration slope of a sound model may be on sound rows, apart from noise.
_SLOPE_MARGIN = 0.05
_FEWEST_CLICKS = 30
# A model has lost its skill if its calibration slope is under this. It had none below that AUC.
_LOST_SLOPE, _SKILLED_AUC = 0.25, 0.55


def usual_loss(metrics: Mapping[str, float | None]) -> float | None:
    """Returns the loss in a model's validation metrics, over that of predicting the mean label."""
    if (r2 := metrics.get("r2")) is not None:
        return 1 - r2
    return metrics.get("normalized_entropy")


def check_fit(scores: Scores, usual: float, gates: Gates) -> Iterator[str]:
    """Yields a reason if the served model, here the `candidate`, fits far worse than usual.

    The loss also rises as a model ages, because it knows fewer of the values. Then its scores stay
    calibrated, which they do not if the labels or the columns are wrong. So both must have changed.
    """
    limit, rate = gates.data.max_loss_jump, scores.mean(scores.labels)
    if limit is None:
        return
    is_constant = _is_constant(scores)
    predicted = scores.candidate if is_constant else _levelled(scores)
    if not _is_miscalibrated(scores, predicted, gates.sigmas):
        return
    if is_constant:
        yield (
            f"max_loss_jump: every label is {rate:g}, where the served model predicts a mean of "
            f"{scores.mean(predicted):.3g}"
        )
        return
    loss = scores.mean(scores.losses(predicted)) / scores.mean(scores.losses(rate))
    if loss > (1 + limit) * usual:
        yield (
            f"max_loss_jump: the served model's normalised loss is {loss:.3f}, up from {usual:.3f} "
            f"on its validation rows; the limit is a rise of {limit:.0%}"
        )


def check_kept_skill(scores: Scores, auc: float | None, gates: Gates) -> Iterator[str]:
    """Yields a reason if scores that had this AUC in validation now say nothing about the labels.

    A label as hard to predict as a conversion can be shuffled with little rise in its loss.
    """
    if gates.data.max_loss_jump is None or not (auc or 0) >= _SKILLED_AUC or _is_constant(scores):
        return
    predicted = _levelled(scores)
    slope, error = _slope(scores, predicted)
    if slope < min(_LOST_SLOPE, 1 - _SLOPE_MARGIN - gates.sigmas * error):
        yield (
            f"max_loss_jump: the labels no longer follow the served model's scores. Its AUC is "
            f"{scores.metrics['auc']:.3f}, down from {auc:.3f} on its validation rows"
        )


def check_segments(scores: Scores, tokens: pd.DataFrame) -> Iterator[str]:
    """Yields a reason if a common value has lost nearly all its clicks, as a tracker may."""
    if not predicts_rates(scores.task):
        return
    rows = pd.DataFrame({"rows": 1, "predicted": scores.candidate, "real": scores.labels})
    rows = rows.mul(scores.counts, axis=0)
    for name, values in tokens.items():
        sums = rows.groupby(values.to_numpy()).sum()
        is_large = (sums["rows"] >= 0.05 * scores.rows) & (sums["predicted"] >= _FEWEST_CLICKS)
        for value, own in sums[is_large & (sums["real"] < sums["predicted"] / 10)].iterrows():
            yield (
                f"max_loss_jump: where {name!r} is {value!r:.60} there are {own['real']:,.0f} "
                f"positives, and the served model expects {own['predicted']:,.0f}"
            )


def _is_constant(scores: Scores) -> bool:
    return np.ptp(scores.labels[scores.weights > 0]) == 0


def _levelled(scores: Scores) -> np.ndarray:
    """Moves the scores to the mean label. A higher or lower rate is for other gates to judge."""
    predicted = scores.candidate
    if not predicts_rates(scores.task):
        return predicted
    shift = scores.task.bias_shift(predicted, scores.weights, scores.mean(scores.labels), 1.0)
    return special.expit(special.logit(predicted.clip(1e-12, 1 - 1e-12)) + shift)


def _is_miscalibrated(scores: Scores, predicted: np.ndarray, sigmas: float) -> bool:
    slope, error = _slope(scores, predicted)
    return abs(slope - 1) > _SLOPE_MARGIN + sigmas * error


def _slope(scores: Scores, predicted: np.ndarray) -> tuple[float, float]:
    """Regresses the labels on the scores, and returns the slope and its standard error.

    Shuffling 40% of the labels turns a slope of 1 into 0.6.
    """
    if not np.ptp(predicted[scores.weights > 0]):
        return 1.0, np.inf
    leverage = predicted - scores.mean(predicted)
    spread = scores.mean(leverage**2)
    noise = scores.noise(leverage**2 * scores.task.row_variances(scores.labels, predicted))
    return scores.mean(leverage * scores.labels) / spread, noise / spread
