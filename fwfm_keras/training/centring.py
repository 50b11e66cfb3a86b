"""Sets a trained model's bias exactly."""

import keras
import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from fwfm_keras.layers import Bias
from fwfm_keras.models.assembly import Task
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
    if task == "regression":
        shift = (rows.label_mean - np.average(scores, weights=weights)) / unit
    else:
        # The rows are what down-sampling left, so their odds are that much higher.
        logits = logit(scores.clip(1e-12, 1 - 1e-12)) - np.log(rows.keep_negatives)
        shift = brentq(
            lambda shift: np.average(expit(logits + shift), weights=weights) - rows.label_mean,
            -100,
            100,
        )
    biases[0].assign(keras.ops.convert_to_numpy(biases[0]) + shift)
