"""Exact metrics of a model on encoded rows."""

import itertools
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

    def filled(array: np.ndarray) -> np.ndarray:
        # One size for all batches means one compilation.
        return np.resize(array, (BATCH_SIZE, *array.shape[1:]))

    parts = []
    for inputs, labels, weights, groups in batches:
        with kernels.fast():  # A `ClickModel` does this itself, but a stock model does not.
            scores = model.predict_on_batch(keras.tree.map_structure(filled, inputs))[: len(labels)]
        if not np.isfinite(scores).all():
            raise TrainingError("The model gives scores that are not finite numbers.")
        parts.append((labels, scores, weights, groups))
    return [None if part[0] is None else np.concatenate(part) for part in zip(*parts, strict=True)]
