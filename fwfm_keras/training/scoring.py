"""Exact metrics of a model on encoded rows."""

import itertools
import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np

from fwfm_keras import analysis, kernels, tasks
from fwfm_keras.config import Config
from fwfm_keras.errors import TrainingError
from fwfm_keras.training.objectives import label_heads
from fwfm_keras.training.rows import Batch, Rows

BATCH_SIZE = 4096


class Scored(NamedTuple):
    """The rows that count for one label."""

    labels: np.ndarray
    scores: np.ndarray
    weights: np.ndarray | None
    groups: np.ndarray | None


def evaluate(model: keras.Model, rows: Rows, task: str = "binary") -> dict[str, float]:
    """Computes `analysis.metrics` for a model on encoded rows.

    With several labels, the later ones' metrics have keys such as `conversion/auc`. They are NaN if
    no row counts for the label.

    Args:
        model: a model on the rows' layout.
        rows: the labelled rows.
        task: "binary" or "regression".

    Example:
        >>> fk.data.generate_clicks(500, num_fields=7).to_csv("log.csv", index=False)
        >>> data = {"train": "log.csv", "label": "click"}
        >>> settings = {"name": "ads", "data": data, "fields": fk.data.click_fields(7)}
        >>> config = fk.config.parse(settings | {"model": {"preset": "LR"}, "train": {"epochs": 1}})
        >>> log, encoder = fk.data.ClickLog(config), fk.FieldEncoder(config.fields)
        >>> encoder.adapt(log.batches("train"))
        >>> rows = fk.training.Rows(config, encoder, log.batches("train"))
        >>> fk.training.evaluate(fk.models.LR(encoder.layout), rows)["auc"]  # not yet trained
        0.5
    """
    metrics: dict[str, float] = {}
    for label, (labels, scores, weights, groups) in scored(model, rows).items():
        if label == rows.labels[0] or rows.moments[label].weight:
            own = analysis.metrics(labels, scores, task, weights, groups)
        else:
            own = dict.fromkeys(tasks.get(task).metric_names, math.nan)
        metrics |= {metric_key(name, label, rows.labels): value for name, value in own.items()}
    return metrics


def metric_key(metric: str, label: str, labels: Sequence[str]) -> str:
    return metric if label == labels[0] else f"{label}/{metric}"


def headline_keys(config: Config) -> list[str]:
    """The keys of the metrics that progress lines and summaries show."""
    labels, names = list(config.data.labels), config.task.metric_names[:2]
    return [metric_key(name, label, labels) for label in labels for name in names]


def overall(errors: Mapping[str, float], rows: Rows) -> float:
    """One error for all the labels: the geometric mean of theirs, weighted by their rows.

    A label of few rows has a noisy error, and so gets little say. A label whose error is NaN has
    none. The labels' units do not matter.
    """
    weights = {x: rows.fraction(x) for x, error in errors.items() if not math.isnan(error)}
    total = sum(weights.values())
    return math.prod(errors[label] ** (weight / total) for label, weight in weights.items())


def overall_loss(metrics: Mapping[str, float], rows: Rows, task: tasks.Task) -> float:
    """The `overall` error of the task's loss metric, from what `evaluate` gave for these rows."""
    keys = {label: metric_key(task.loss_metric, label, rows.labels) for label in rows.labels}
    return overall({label: metrics[key] for label, key in keys.items()}, rows)


def sampled(rows: Rows, most: int | None = None) -> Iterator[Batch]:
    """Batches of all the rows, or of a random `most` of them."""
    if not most or len(rows) <= most:
        return rows.batches(BATCH_SIZE)
    shuffled = rows.batches(BATCH_SIZE, np.random.default_rng(0))
    return itertools.islice(shuffled, most // BATCH_SIZE)


def scored(model: keras.Model, rows: Rows, most: int | None = None) -> dict[str, Scored]:
    """Each label's rows with their scores, out of all the rows or a random `most` of them."""
    label_heads(model, rows.labels)  # It refuses a model of other labels.
    parts = [
        (labels, predicted(model, inputs, rows.labels), weights, groups)
        for inputs, labels, weights, groups in sampled(rows, most)
    ]
    columns: list[Any] = [
        None if part[0] is None else np.concatenate(part) for part in zip(*parts, strict=True)
    ]
    labels, scores, *others = columns
    found = {}
    for (label, own), own_scores in zip(rows.by_label(labels).items(), scores.T, strict=True):
        is_known = ~np.isnan(own)
        weights, groups = (None if column is None else column[is_known] for column in others)
        found[label] = Scored(own[is_known], own_scores[is_known], weights, groups)
    return found


def predicted(model: keras.Model, inputs: Any, labels: Sequence[str]) -> np.ndarray:
    """The scores of any number of encoded rows, as `(rows, labels)`."""
    count, parts = len(keras.tree.flatten(inputs)[0]), []
    for start in range(0, count, BATCH_SIZE):
        # One size for all batches means one compilation.
        rows = np.arange(start, start + BATCH_SIZE) % count
        batch = keras.tree.map_structure(operator.itemgetter(rows), inputs)
        with kernels.fast():  # A `ClickModel` does this itself, but a stock model does not.
            output = model.predict_on_batch(batch)
        parts.append(np.column_stack([output[x] for x in labels] if len(labels) > 1 else [output]))
    scores = np.concatenate(parts)[:count]
    if not np.isfinite(scores).all():
        raise TrainingError("The model gives scores that are not finite numbers.")
    return scores
