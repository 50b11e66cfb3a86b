"""The order of the field pairs, and a function of each pair."""

import numpy as np
from keras import ops

from fwfm_keras.kernels.sums import swap
from fwfm_keras.kernels.xla import Function, Tensor, compiled


def field_pairs(fields: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the first and the second field of each pair, in the order that all layers use.

    Args:
        fields: the number of fields.

    Example:
        >>> first, second = fk.layers.field_pairs(3)
        >>> first.tolist(), second.tolist()
        ([0, 0, 1], [1, 2, 2])
    """
    first, second = np.triu_indices(fields, 1)
    return first.astype("int32"), second.astype("int32")


def pair_places(fields: int) -> np.ndarray:
    """A symmetric matrix of each pair's place in that order, from 1. The diagonal is 0."""
    first, second = field_pairs(fields)
    places = np.zeros((fields, fields), "int32")
    places[first, second] = places[second, first] = 1 + np.arange(len(first))
    return places


def map_pairs(function: Function, values: Tensor, pairs: np.ndarray) -> Tensor:
    """`function(xᵢ, xⱼ)` for `(2, n)` pairs of columns, from `(batch, slots)` to `(batch, n)`."""

    def run(by_slot: Tensor) -> Tensor:
        return function(*(ops.take(by_slot, side, axis=0) for side in pairs))

    # Hashing is many small steps, which XLA joins. A product of floats gains nothing from it.
    return swap((compiled(run) if "int" in str(values.dtype) else run)(swap(values)))
