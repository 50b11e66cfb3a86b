"""Calibrates the biases of a trained model."""

from collections.abc import Iterator, Sequence
from typing import Any

import keras
import numpy as np

from fwfm_keras.kernels.private import nested_layers
from fwfm_keras.layers import FieldBias
from fwfm_keras.models.structure import read
from fwfm_keras.tasks import Task
from fwfm_keras.training.objectives import label_heads, unit_of
from fwfm_keras.training.rows import Rows
from fwfm_keras.training.schedule import STALL
from fwfm_keras.training.scoring import evaluate, sampled, scored

SAMPLE = 2**17
# With these, half of the weight is on the latest eighth, or the latest thirtieth, of the rows.
LEVEL_RECENCIES = (8.0, 30.0)


def centre(
    model: keras.Model, rows: Rows, task: Task, *, labels: Sequence[str] | None = None
) -> None:
    """Shifts each head's bias so that its mean score on the training rows equals the mean label.

    Each training step moves the mean score a little. That hardly affects the loss, but it can make
    every bid a tenth too high. A head without a `Bias` term is left unchanged. `labels` chooses
    some of the heads.
    """
    heads = {
        label: head
        for label, head in label_heads(model, rows.labels).items()
        if label in (labels or rows.labels) and rows.moments[label].varies and read(head).bias
    }
    for label, head in heads.items():
        for layer in nested_layers(head):
            if isinstance(layer, FieldBias):
                layer.centre(_as_logged(rows, label))
    found = scored(model, rows, most=SAMPLE) if heads else {}
    for label, head in heads.items():
        _, scores, weights, _ = found[label]
        if len(scores):  # A sample can miss all of a very rare label's rows.
            mean, keep = rows.moments[label].mean, rows.kept(label)
            shift = task.bias_shift(scores.astype("float64"), weights, mean, keep) / unit_of(head)
            bias = read(head).bias.bias
            bias.assign(keras.ops.convert_to_numpy(bias) + shift)


def _as_logged(rows: Rows, label: str) -> Iterator[tuple[Any, np.ndarray]]:
    """A sample of inputs, weighted as the label's rows were before any down-sampling."""
    keep = rows.kept(label)
    for batch in sampled(rows, SAMPLE):
        labels = rows.by_label(batch.labels)[label]
        weights = np.nan_to_num(1 + (1 - labels) * (1 / keep - 1))
        yield batch.inputs, weights if batch.weights is None else weights * batch.weights


def best_level_recency(
    model: keras.Model, rows: Rows, validation: Rows, task: Task, recency: float
) -> float:
    """Returns the recency, from this one up, at which `centre` does best for the primary label.

    If the mean label drifts, the latest rows give a better level than all the rows do.
    """

    def error(candidate: float) -> float:
        centre(model, rows.recent(candidate), task, labels=rows.labels[:1])
        loss = evaluate(model, validation, task.name)[task.loss_metric]
        return loss if candidate == recency else loss * (1 + STALL)

    return min([recency, *(each for each in LEVEL_RECENCIES if each > recency)], key=error)
