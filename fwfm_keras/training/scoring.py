"""Exact metrics of a model on encoded rows."""

import itertools
import operator
from typing import Any

import keras
import numpy as np

from fwfm_keras import analysis, kernels
from fwfm_keras.errors import TrainingError
from fwfm_keras.training.rows import Rows

BATCH_SIZE = 4096


def evaluate(model: keras.Model, rows: Rows, task: str = "binary") -> dict[str, float]:
    """Computes `analysis.metrics` for a model on encoded rows.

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
    labels, scores, weights, groups = scored(model, rows)
    return analysis.metrics(labels, scores, task, weights, groups)


def scored(model: keras.Model, rows: Rows, most: int | None = None) -> list[Any]:
    """The labels, scores, weights and groups of all the rows, or of a random `most` of them."""
    batches = rows.batches(BATCH_SIZE)
    if most and len(rows) > most:
        shuffled = rows.batches(BATCH_SIZE, np.random.default_rng(0))
        batches = itertools.islice(shuffled, most // BATCH_SIZE)

    parts = [
        (labels, predicted(model, x), weights, groups) for x, labels, weights, groups in batches
    ]
    return [None if part[0] is None else np.concatenate(part) for part in zip(*parts, strict=True)]


def predicted(model: keras.Model, inputs: Any) -> np.ndarray:
    """The scores of any number of encoded rows."""
    count, parts = len(keras.tree.flatten(inputs)[0]), []
    for start in range(0, count, BATCH_SIZE):
        # One size for all batches means one compilation.
        rows = np.arange(start, start + BATCH_SIZE) % count
        batch = keras.tree.map_structure(operator.itemgetter(rows), inputs)
        with kernels.fast():  # A `ClickModel` does this itself, but a stock model does not.
            parts.append(model.predict_on_batch(batch))
    scores = np.concatenate(parts)[:count]
    if not np.isfinite(scores).all():
        raise TrainingError("The model gives scores that are not finite numbers.")
    return scores
