"""Reads columns for an encoder that release 0.2.0 stored, in format version 1.

Its model was trained on times without their zone, and on durations in the unit of their column.
"""

import dataclasses

import pyarrow as pa
from pyarrow import types

from fwfm_keras.data.columns import ColumnType, ListColumn, VectorColumn
from fwfm_keras.data.tokens import clock_times, is_list, plain


class _Marked(str):
    """Equals "token" or "number", so that only the conversion of cells sees a difference."""

    version = 1


def mark(kind: ColumnType) -> ColumnType:
    """Returns a column type that is read as release 0.2.0 read it."""
    if isinstance(kind, ListColumn):
        return dataclasses.replace(kind, version=1)
    if isinstance(kind, VectorColumn):  # That release had none.
        return kind
    return _Marked(kind)  # type: ignore[return-value]


def is_marked(kind: ColumnType) -> bool:
    return getattr(kind, "version", None) == 1


def downgrade(values: pa.Array) -> pa.Array:
    """Takes away the zone, the fraction of a second or the unit that release 0.2.0 ignored."""
    values = plain(values)
    kind = values.type
    if is_list(kind) and types.is_temporal(kind.value_type):
        lists = values.cast(pa.large_list(kind.value_type))
        return pa.LargeListArray.from_arrays(lists.offsets, downgrade(lists.values))
    if types.is_duration(kind):
        return values.cast(pa.int64())
    if types.is_timestamp(kind):
        return (clock_times(values) if kind.tz else values).cast(pa.timestamp("s"), safe=False)
    return values
