"""Calibrates the bias of a trained model."""

import keras

from fwfm_keras.models.structure import read
from fwfm_keras.tasks import Task
from fwfm_keras.training.rows import Rows
from fwfm_keras.training.scoring import scored

SAMPLE = 2**17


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
