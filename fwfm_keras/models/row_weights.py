"""Tells a model's `FieldBias` layers how much each row of a training step counts."""

import contextlib
from collections.abc import Mapping
from typing import Any

import keras

from fwfm_keras.layers.field_bias import FieldBias, counting_by
from fwfm_keras.models.graph import layers_behind


def weighing_rows(model: keras.Model, weights: Any) -> contextlib.AbstractContextManager[None]:
    """A block in which each `FieldBias` counts rows by the weights of the output that it feeds.

    Args:
        model: a functional model. A layer that feeds several outputs follows the first of them.
        weights: a batch's sample weights, in any form that `fit` takes, or None.
    """
    if weights is None or not isinstance(model, keras.Function):
        return contextlib.nullcontext()
    outputs = model.output
    if not isinstance(outputs, Mapping):
        outputs = dict(zip(model.output_names, model.outputs, strict=True))
    if isinstance(weights, list | tuple):  # Keras pairs these with the flattened outputs.
        outputs, weights = dict(enumerate(model.outputs)), dict(enumerate(weights))
    by_layer: dict[FieldBias, Any] = {}
    for name, output in outputs.items():
        own = weights.get(name) if isinstance(weights, Mapping) else weights
        for layer in layers_behind(output):
            if isinstance(layer, FieldBias):
                by_layer.setdefault(layer, own)
    return counting_by(by_layer)
