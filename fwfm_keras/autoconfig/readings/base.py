"""What a reading of a column gives."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fwfm_keras.fields import Field

FEW = 32  # Up to this many values are learned one by one, however they are read.


class Reading(NamedTuple):
    """A field, or None to leave the column out, and the reason.

    Attributes:
        numbers: the column's sample as numbers or as seconds since 1970, if it holds those.
        items: some of the items of a list.
    """

    field: Field | None
    reason: str = ""
    numbers: np.ndarray | None = None
    items: pa.Array | None = None


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(cells, pattern))


def fraction(cells: pa.Array, pattern: str) -> float:
    """Returns about what fraction of the cells match, from at most a few thousand of them."""
    return float(matches(some(cells, 2000), pattern).mean()) if len(cells) else 0.0


def some(cells: pa.Array, count: int) -> pa.Array:
    """Returns about `count` cells, from all over the array."""
    return cells.take(np.arange(0, len(cells), max(len(cells) // count, 1)))
