"""Turns a pruned model's zeros into a smaller model."""

from collections.abc import Sequence

import keras
import numpy as np
from keras.ops import convert_to_numpy

from fwfm_keras import layers
from fwfm_keras.models.assembly import activated_sum, linear_term
from fwfm_keras.pruning.layers import FlatEmbedding, SparseFwFMInteraction
from fwfm_keras.pruning.parts import Parts


def shrink(model: keras.Model) -> keras.Model:
    """A new, uncompiled model with the same scores and without what was pruned.

    Hidden units, field pairs and embedding dimensions whose weights are all zero are left out, and
    batch normalisation is folded into the kernels. It has no dropout. It trains, saves and exports
    like any other model.
    """
    old = Parts(model)
    dims, pairs, *units = (_at_least_one(group.alive()) for group in old.groups())
    places = np.array(getattr(old.pairs, "pairs", range(len(pairs))))[pairs]
    small = _build_like(old, dims.sum(), places, [int(mask.sum()) for mask in units])

    new = Parts(small)
    new.bias.set_weights(old.bias.get_weights())
    new.pairs.set_weights([old.pairs.get_weights()[0][pairs]])
    new.embedding.set_weights([old.embedding.get_weights()[0][:, dims]])
    columns = slice(None) if isinstance(old.linear, layers.LinearLW) else dims
    new.linear.set_weights([old.linear.get_weights()[0][:, columns]])
    widths = [np.tile(dims, old.pairs.fields), *units, np.array([True])]
    for depth, dense in enumerate(new.denses):
        kernel, bias = _folded(old, depth)
        dense.set_weights([kernel[widths[depth]][:, widths[depth + 1]], bias[widths[depth + 1]]])
    return small


def _build_like(
    parts: Parts,
    embedding_dim: int,
    pairs: np.ndarray,
    hidden_units: Sequence[int],
) -> keras.Model:
    """An untrained shrunk model of these sizes, with that one's linear term and task."""
    layout = parts.embedding.layout
    inputs = layout.inputs()
    vectors = FlatEmbedding(layout, embedding_dim, name="embedding")(inputs)
    kind = type(parts.linear).__name__.removeprefix("Linear")
    terms = [
        linear_term(layout, inputs, vectors, kind),  # type: ignore[arg-type]
        SparseFwFMInteraction(list(pairs), name="pairs")(vectors),
        layers.MLP(hidden_units, name="deep")(vectors),
    ]
    activation = type(parts.prediction).from_config(parts.prediction.get_config())
    return activated_sum(inputs, terms, activation, "DeepFwFM")


def _at_least_one(alive: np.ndarray) -> np.ndarray:
    return alive if alive.any() else np.arange(len(alive)) == 0


def _folded(parts: Parts, depth: int) -> tuple[np.ndarray, np.ndarray]:
    """A layer's kernel and bias, with its normalisation worked in."""
    kernel, bias = parts.denses[depth].get_weights()
    if depth >= len(parts.norms):
        return kernel, bias
    norm = parts.norms[depth]
    gamma, beta, mean, variance = map(convert_to_numpy, norm.weights)
    scale = gamma / np.sqrt(variance + norm.epsilon)
    return kernel * scale, (bias - mean) * scale + beta
