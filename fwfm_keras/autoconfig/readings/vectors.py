"""Reads a column as dense vectors, once its cells are known to be lists of numbers."""

import pyarrow as pa
import pyarrow.compute as pc

from fwfm_keras.autoconfig.readings.base import Reading
from fwfm_keras.autoconfig.survey import JOINER, Column
from fwfm_keras.data.columns import BadCell
from fwfm_keras.data.limits import MAX_VECTOR_SIZE
from fwfm_keras.data.vectors import to_vectors
from fwfm_keras.fields import Vector

_CELLS_AT_ONCE = 4096


def as_vector(column: Column) -> Reading:
    """Returns a vector field, or the reason why training could not read the column as one."""
    try:
        sizes = column.vector_sizes or _written_sizes(column.values)
    except BadCell as error:
        return Reading(None, f"vectors, but {str(error).rstrip('.')}")
    if len(sizes) != 1:
        return Reading(None, "vectors of different lengths")
    [size] = sizes
    if size > MAX_VECTOR_SIZE:
        return Reading(None, f"vectors of over {MAX_VECTOR_SIZE:,} numbers")
    return Reading(Vector(size), f"vectors of {size:,} numbers")


def _written_sizes(cells: pa.Array) -> set[int]:
    sizes = set()
    for start in range(0, len(cells), _CELLS_AT_ONCE):
        texts = pc.replace_substring(cells[start : start + _CELLS_AT_ONCE], JOINER, " ")
        sizes |= set(pc.list_value_length(to_vectors(texts)).unique().to_pylist())
    return sizes - {0}
