"""Splits encoded rows, given whole or as a stream of batches, into chunks."""

from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from fwfm_keras.data.sampling import SEED
from fwfm_keras.errors import InputError


def pieces(rows: Any, size: int) -> Iterator[Any]:
    """Splits an array, or a dict or tuple of arrays, into chunks of at most `size` rows."""
    if any(hasattr(part, "columns") for part in keras.tree.flatten(rows)):
        raise InputError("Expected encoded rows, not a table. Pass `encoder.encode(data)`.")
    rows = keras.tree.map_structure(np.asarray, rows)
    lengths = {len(array) if array.ndim else 0 for array in keras.tree.flatten(rows)}
    if len(lengths) != 1:
        raise InputError(f"The arrays have different numbers of rows: {sorted(lengths)}.")
    for start in range(0, lengths.pop(), size):
        yield take(rows, slice(start, start + size))


def batches_of(inputs: Any) -> Any:
    """Returns an iterable of batches, given one batch or such an iterable."""
    return [inputs] if isinstance(inputs, dict) or hasattr(inputs, "shape") else inputs


def sample(inputs: Any, size: int) -> Any:
    """Returns at most `size` rows of one batch or of many, drawn with a seed, in random order."""
    random, keys, kept = np.random.default_rng(SEED), np.empty(0), None
    for piece in (piece for batch in batches_of(inputs) for piece in pieces(batch, 4 * size)):
        keys = np.append(keys, random.random(len(keras.tree.flatten(piece)[0])))
        if kept is not None:
            piece = keras.tree.map_structure(lambda *both: np.concatenate(both), kept, piece)
        lowest = np.argsort(keys)[:size]
        keys, kept = keys[lowest], take(piece, lowest)
    if kept is None:
        raise InputError("There are no rows to measure.")
    return kept


def take(rows: Any, which: Any) -> Any:
    return keras.tree.map_structure(lambda array: array[which], rows)
