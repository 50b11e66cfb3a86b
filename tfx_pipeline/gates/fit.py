"""The gate that judges new rows by how well a served model predicts their labels."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from scipy import special

from fwfm_keras.config.pipeline import Gates
from tfx_pipeline.gates.model import Scores

# How far from 1 the calibration slope of a sound model may be on sound rows, apart from noise.
_SLOPE_MARGIN = 0.05
_FEWEST_CLICKS = 30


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
    is_constant = np.ptp(scores.labels[scores.weights > 0]) == 0
    predicted = scores.candidate
    if "calibration" in scores.task.metric_names and not is_constant:
        # A higher or lower click-through rate is for `max_label_ratio` to judge.
        shift = scores.task.bias_shift(predicted, scores.weights, rate, 1.0)
        predicted = special.expit(special.logit(predicted.clip(1e-12, 1 - 1e-12)) + shift)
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


def check_segments(scores: Scores, tokens: pd.DataFrame) -> Iterator[str]:
    """Yields a reason if a common value has lost nearly all its clicks, as a tracker may."""
    if "calibration" not in scores.task.metric_names:
        return
    rows = pd.DataFrame({"rows": 1, "predicted": scores.candidate, "real": scores.labels})
    for name, values in tokens.items():
        sums = rows.groupby(values.to_numpy()).sum()
        is_large = (sums["rows"] >= 0.05 * len(rows)) & (sums["predicted"] >= _FEWEST_CLICKS)
        for value, own in sums[is_large & (sums["real"] < sums["predicted"] / 10)].iterrows():
            yield (
                f"max_loss_jump: where {name!r} is {value!r:.60} there are {own['real']:,.0f} "
                f"clicks, and the served model expects {own['predicted']:,.0f}"
            )


def _is_miscalibrated(scores: Scores, predicted: np.ndarray, sigmas: float) -> bool:
    """Regresses the labels on the scores. Shuffling 40% of them turns a slope of 1 into 0.6."""
    leverage = scores.weights * (predicted - scores.mean(predicted))
    spread = np.sum(leverage * predicted)
    noise = np.sqrt(np.sum(leverage**2 * scores.task.row_variances(scores.labels, predicted)))
    shortfall = np.sum(leverage * (predicted - scores.labels))
    return bool(abs(shortfall) > _SLOPE_MARGIN * spread + sigmas * noise)
