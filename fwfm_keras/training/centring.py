"""Sets a trained model's bias exactly."""

import keras

from fwfm_keras.layers import Bias
from fwfm_keras.tasks import Task
from fwfm_keras.training.rows import Rows
from fwfm_keras.training.scoring import scored

SAMPLE = 2**17


def centre(model: keras.Model, rows: Rows, task: Task, unit: float) -> None:
    """Moves the bias, if there is one, until the mean score on the training rows is their label's.

    Each step jolts the overall level, which costs the loss little but can put every bid a tenth
    too high.
    """
    biases = [layer.bias for layer in model.layers if isinstance(layer, Bias)]
    if not biases:
        return
    _, scores, weights, _ = scored(model, rows, most=SAMPLE)
    scores = scores.ravel().astype("float64")
    shift = task.bias_shift(scores, weights, rows.label_mean, rows.keep_negatives) / unit
    biases[0].assign(keras.ops.convert_to_numpy(biases[0]) + shift)
