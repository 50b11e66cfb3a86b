"""Frequency weights, with which one row of an aggregated log stands for several."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from fwfm_keras.data.columns import BadCell, refuse
from fwfm_keras.data.numbers import to_numbers
from fwfm_keras.errors import InputError
from fwfm_keras.fields.base import Field

# Counts are added up as float64, which holds every whole number only up to 2**53.
_LARGEST = 1e12


def frequencies(table: pa.Table, column: str) -> np.ndarray:
    """Returns the whole number of times that each row counts.

    A fraction is carried over to the next row. So the click and the non-click that a rate was
    divided into keep their sum, and many small weights do not all become 0.
    """
    values = table[column].combine_chunks()
    try:
        weights = to_numbers(values).to_numpy().astype(np.float64)
        is_valid = (weights >= 0) & (weights <= _LARGEST)
        refuse(~is_valid, values, f"{{}} is not a number from 0 to {_LARGEST:g}.")
    except BadCell as error:
        raise InputError(f"The column of weights {column!r} cannot be used: {error}") from None
    fractions, wholes = np.modf(weights)
    return (wholes + np.diff(np.floor(fractions.cumsum() + 0.5), prepend=0)).astype(np.int64)


def weighted_counts(field: Field, column: pa.ChunkedArray, times: np.ndarray) -> Iterator[pa.Table]:
    """Yields tables of counts, whose sum is that of a column with each row repeated `times` times.

    There is one for each binary digit of `times`, so that a kind need not know about weights.
    """
    for digit in range(int(times.max(initial=0)).bit_length()):
        if (has_digit := (times >> digit) & 1 == 1).any():
            counts = field.count(column.filter(has_digit))
            yield pa.table({"key": counts["key"], "count": counts["count"].to_numpy() << digit})
