"""Calibrates the bias of a trained model."""

import keras

from fwfm_keras.models.structure import read
from fwfm_keras.tasks import Task
from fwfm_keras.training.rows import Rows
from fwfm_keras.training.schedule import STALL
from fwfm_keras.training.scoring import evaluate, scored

SAMPLE = 2**17
# With these, half of the weight is on the latest eighth, or the latest thirtieth, of the rows.
LEVEL_RECENCIES = (8.0, 30.0)


def centre(model: keras.Model, rows: Rows, task: Task, unit: float) -> None:
    """Shifts the bias so that the mean score on the training rows equals the mean label.

    Each training step moves the mean score a little. That hardly affects the loss, but it can make
    every bid a tenth too high. A model without a `Bias` term is left unchanged.
    """
    if (layer := read(model).bias) is None:
        return
    _, scores, weights, _ = scored(model, rows, most=SAMPLE)
    scores = scores.ravel().astype("float64")
    shift = task.bias_shift(scores, weights, rows.label_mean, rows.keep_negatives) / unit
    layer.bias.assign(keras.ops.convert_to_numpy(layer.bias) + shift)


def best_level_recency(
    model: keras.Model, rows: Rows, validation: Rows, task: Task, unit: float, recency: float
) -> float:
    """Returns the recency, from this one up, at which `centre` does best on the validation rows.

    If the mean label drifts, the latest rows give a better level than all the rows do.
    """

    def error(candidate: float) -> float:
        centre(model, rows.recent(candidate), task, unit)
        loss = evaluate(model, validation, task.name)[task.loss_metric]
        return loss if candidate == recency else loss * (1 + STALL)

    return min([recency, *(each for each in LEVEL_RECENCIES if each > recency)], key=error)
