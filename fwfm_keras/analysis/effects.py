"""Splits a term into a constant, each field's own effect, and what only pairs of fields add.

This is the functional ANOVA decomposition. With E as the mean over the reference, a pair's term is

    f(x, y) = E f  +  (E_y f - E f)  +  (E_x f - E f)  +  (f - E_y f - E_x f + E f).

The parts add up to the term whatever the reference is. Only the last one is an interaction.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from fwfm_keras import layers
from fwfm_keras.kernels import Tensor, field_pairs
from fwfm_keras.layers.pairwise import pair_vectors
from fwfm_keras.layout import FieldLayout

# Ids have no mean, so a layer that reads them is averaged over this many reference rows.
SAMPLED_ROWS = 32


class Effects(NamedTuple):
    """The parts of a term: a scalar, `(batch, fields)`, and `(batch, pairs)` if it has pairs."""

    constant: Tensor
    fields: Tensor
    pairs: Tensor | None = None


# Takes a layer's argument.
Split = Callable[[Any], Effects]


def of_fields(layer: Any, reference: Any) -> Split:
    """Splits a layer that has `field_terms`, given its argument for the reference rows."""
    means = _mean(layer.field_terms(reference))
    return lambda argument: Effects(means.sum(), layer.field_terms(argument) - means)


def takes_vectors(argument: Any) -> bool:
    return not keras.tree.is_nested(argument) and len(argument.shape) == 3


def can_mix(argument: Any, layout: FieldLayout) -> bool:
    """Whether each tensor of a layer's argument holds the fields' vectors, or else their slots."""
    forms = {(3, layout.num_fields), (2, layout.num_slots)}
    return all((len(x.shape), *x.shape[1:2]) in forms for x in keras.tree.flatten(argument))


def of_pairs(layer: Any, reference: Any, layout: FieldLayout) -> Split:
    """Splits a layer that has `pair_terms`, given its argument for the reference rows."""
    if not takes_vectors(reference):
        return _of_any_pairs(
            layer, keras.tree.map_structure(ops.convert_to_numpy, reference), layout
        )
    # A term that is linear in each vector has the same mean as its value at the mean vector.
    centre = _mean(reference)
    is_ours = type(layer).pair_terms.__module__.startswith("fwfm_keras.")  # not overridden
    if is_ours and isinstance(layer, layers.QuadraticInteraction):
        return functools.partial(_of_quadratic, layer, centre)
    if is_ours and isinstance(layer, layers.AFMInteraction):
        return functools.partial(_of_attention, layer, centre)
    return _of_any_pairs(layer, centre, layout)


def without_nested(split: Split, nested: tuple[tuple[int, int], ...], fields: int) -> Split:
    """Where a field decides another, their pair depends on that field alone, and goes to it."""
    if not nested:
        return split
    places = {pair: place for place, pair in enumerate(zip(*field_pairs(fields), strict=True))}
    moved = np.array([places[min(pair), max(pair)] for pair in nested], "int32")
    deciders = np.array([decider for decider, _ in nested])
    stays = np.isin(np.arange(len(places)), moved, invert=True).astype("float32")

    def adjusted(argument: Any) -> Effects:
        constant, own, pairs = split(argument)
        own += _by_field(ops.take(pairs, moved, axis=1), deciders, fields)
        return Effects(constant, own, ops.multiply(pairs, stays))

    return adjusted


def _of_quadratic(layer: Any, centre: np.ndarray, vectors: Tensor) -> Effects:
    centred, mean = vectors - centre, ops.convert_to_tensor(centre)
    partners = layer.partners(mean)
    own = ops.sum(centred * partners, axis=2)
    return Effects(ops.sum(mean * partners) / 2, own, layer.pair_terms(centred))


def _of_attention(layer: Any, centre: np.ndarray, vectors: Tensor) -> Effects:
    """Splits AFM's term `Σ aᵢⱼ uᵢⱼ`, in which `aᵢⱼ = exp(sᵢⱼ) / Z` and Z depends on every field.

    With `t` as the term's value at the centre, the term is `t + Σ exp(sᵢⱼ) (uᵢⱼ - t) / Z`. Each
    summand above the line depends on two fields only, and is split as any pair is. Z then scales
    all parts of a row alike.
    """
    mean = ops.convert_to_tensor(centre)
    constant = ops.sum(layer.pair_terms(mean))
    ends = zip(pair_vectors(vectors), pair_vectors(ops.zeros_like(vectors) + mean), strict=True)
    firsts, seconds = ends
    products = ops.concatenate([x * y for x in firsts for y in seconds], axis=1)
    # One softmax over all four cases leaves their weights in proportion to exp(s).
    weights = layer.pooling.attention(products)
    weights /= ops.sum(ops.split(weights, 4, axis=1)[0], axis=1, keepdims=True)
    summands = weights * (ops.matmul(products, layer.projection)[:, :, 0] - constant)
    both, first, second, neither = ops.split(summands, 4, axis=1)
    return _from_means(both, first, second, neither, vectors.shape[1])._replace(constant=constant)


def _of_any_pairs(layer: Any, points: Any, layout: FieldLayout) -> Split:
    """Splits a layer by calling it on rows in which some fields are replaced by reference points.

    Two fields' positions differ in some bit. So replacing the fields whose position has a certain
    bit set, and then those that have it clear, leaves each pair with one end replaced at some time.
    """
    fields, count = layout.num_fields, len(keras.tree.flatten(points)[0])
    first, second = field_pairs(fields)
    lowest_bit = (first ^ second) & -(first ^ second)

    def mean_terms(argument: Any, is_kept: np.ndarray) -> Tensor:
        def mix(own: Tensor, others: np.ndarray) -> Tensor:
            mask = is_kept[:, None] if others.ndim == 3 else is_kept[layout.slot_fields]
            mixed = ops.where(mask, ops.expand_dims(own, 1), others)
            return ops.reshape(mixed, (-1, *others.shape[1:]))

        terms = layer.pair_terms(keras.tree.map_structure(mix, argument, points))
        return ops.sum(ops.reshape(terms, (-1, count, len(first))), axis=1) / count

    def one_sided(argument: Any) -> tuple[Tensor, Tensor]:
        """Each pair's mean with only its first field kept, and with only its second."""
        with_first, with_second = 0.0, 0.0
        for bit in np.unique(lowest_bit):
            for is_kept in (np.arange(fields) & bit > 0, np.arange(fields) & bit == 0):
                means = mean_terms(argument, is_kept)
                with_first += ops.where((lowest_bit == bit) & is_kept[first], means, 0.0)
                with_second += ops.where((lowest_bit == bit) & is_kept[second], means, 0.0)
        return with_first, with_second

    neither = _mean(one_sided(points)[0])
    return lambda x: _from_means(layer.pair_terms(x), *one_sided(x), neither, fields)


def _from_means(both: Tensor, first: Tensor, second: Tensor, neither: Any, fields: int) -> Effects:
    """Takes the pairs' terms with both fields kept, only the first, only the second or neither."""
    ends = np.concatenate(field_pairs(fields))
    own = _by_field(ops.concatenate([first - neither, second - neither], axis=1), ends, fields)
    return Effects(ops.sum(neither), own, both - first - second + neither)


def _by_field(columns: Tensor, owners: np.ndarray, fields: int) -> Tensor:
    """Adds each column of `(batch, n)` to its owner's column of `(batch, fields)`."""
    return ops.transpose(ops.segment_sum(ops.transpose(columns), owners.astype("int32"), fields))


def _mean(tensor: Tensor) -> np.ndarray:
    return (
        ops.convert_to_numpy(tensor).mean(axis=0, keepdims=True, dtype="float64").astype("float32")
    )
