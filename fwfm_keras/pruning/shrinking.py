"""Builds a smaller model without the weights that pruning set to zero."""

from typing import Any

import keras
import numpy as np
from keras.ops import convert_to_numpy

from fwfm_keras import layers
from fwfm_keras.models import ClickModel
from fwfm_keras.models.structure import NO_OPS
from fwfm_keras.pruning.layers import FlatEmbedding, SparseFwFMInteraction
from fwfm_keras.pruning.parts import Parts


def shrink(model: keras.Model) -> keras.Model:
    """Builds a smaller copy of a pruned DeepFwFM that gives the same scores.

    Hidden units, field pairs and embedding dimensions whose weights are all zero are left out.
    Batch normalisation is folded into the kernels, and dropout and noise layers are removed.

    Args:
        model: A DeepFwFM, usually after training with `GradualPruning`. It is not changed.

    Returns:
        A new, uncompiled model with the same layer names. It can be trained, saved and exported
        like any other model.

    Example:
        >>> model = fk.models.DeepFwFM(fk.FieldLayout({"a": 9, "b": 9, "c": 9}), hidden_units=[8])
        >>> model.get_layer("pairs").set_weights([np.array([0.0, 0.7, 0.0])])
        >>> model.count_params() - shrink(model).count_params()
        2
    """
    old = Parts(model)
    dims, pairs, *units = (_at_least_one(group.alive()) for group in old.groups())
    dims |= bool(old.embedding.layout.attended)  # Attention depends on the number of dimensions.
    places = np.array(getattr(old.pairs, "pairs", range(len(pairs))))[pairs]
    replacements = {
        old.embedding: FlatEmbedding(old.embedding.layout, dims.sum(), name=old.embedding.name),
        old.pairs: SparseFwFMInteraction(list(places), name=old.pairs.name),
        old.deep: layers.MLP([mask.sum() for mask in units], name=old.deep.name),
    }
    clone = keras.models.clone_model(
        keras.Model(model.input, model.output),  # The clone of a compiled model would be compiled.
        clone_function=lambda op: replacements.get(op) or type(op).from_config(op.get_config()),
        call_function=_call_unless_no_op,
    )
    small = ClickModel(clone.input, clone.output, name=model.name)

    new = Parts(small)
    new.bias.set_weights(old.bias.get_weights())
    new.pairs.set_weights([old.pairs.get_weights()[0][pairs]])
    table, *attention = old.embedding.get_weights()
    new.embedding.set_weights([table[:, dims], *attention])
    if new.field_bias and old.field_bias:
        new.field_bias.set_weights(old.field_bias.get_weights())
    columns = slice(None) if isinstance(old.linear, layers.LinearLW) else dims
    new.linear.set_weights([old.linear.get_weights()[0][:, columns]])
    widths = [np.tile(dims, old.pairs.fields), *units, np.array([True])]
    for depth, dense in enumerate(new.denses):
        kernel, bias = _folded(old, depth)
        dense.set_weights([kernel[widths[depth]][:, widths[depth + 1]], bias[widths[depth + 1]]])
    return small


def _call_unless_no_op(layer: Any, *args: Any, **kwargs: Any) -> Any:
    return [*args, *kwargs.values()][0] if type(layer) in NO_OPS else layer(*args, **kwargs)


def _at_least_one(alive: np.ndarray) -> np.ndarray:
    return alive if alive.any() else np.arange(len(alive)) == 0


def _folded(parts: Parts, depth: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns a dense layer's kernel and bias, with its batch normalisation folded in."""
    kernel, bias = parts.denses[depth].get_weights()
    if depth >= len(parts.norms):
        return kernel, bias
    norm = parts.norms[depth]
    gamma, beta, mean, variance = map(convert_to_numpy, norm.weights)
    scale = gamma / np.sqrt(variance + norm.epsilon)
    return kernel * scale, (bias - mean) * scale + beta
