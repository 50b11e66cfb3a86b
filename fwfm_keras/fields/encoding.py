"""Applying an encoder's rules to Arrow tables, in which each distinct token is encoded once."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import tensorflow as tf

from fwfm_keras.data.tensors import in_pieces, in_tables, map_columns
from fwfm_keras.fields.base import MISSING, UNSEEN, Fitted
from fwfm_keras.fields.joint import Hashes
from fwfm_keras.fields.rules import Rules, has_columns
from fwfm_keras.fields.slots import blank_slots, layout_of, slots_of
from fwfm_keras.layout import FieldLayout

# Each field's ids, and its values if the layout has any, as arrays of shape `(slots, rows)`.
_Outputs = Mapping[str, Sequence[np.ndarray]]


def encode_tables(
    rules: Rules, fields: Sequence[Fitted], batches: Iterable[pa.RecordBatch]
) -> Iterator[tuple[pa.Table, list[np.ndarray]]]:
    """Yields each table of rows with its ids, and with its values if the layout has any."""
    layout, places = layout_of(fields), slots_of(fields)
    ends = [own[-1] + 1 for own in places.values()]
    # Slots come first in memory, so that each column fills one stretch of it. But dense vectors
    # come row by row, and transposing them twice would take longer than encoding them.
    dense = sum(len(places[name]) for name in layout.dense)
    order: Literal["C", "F"] = "F" if 2 * dense > layout.num_slots else "C"
    # Some batches may have the bias columns while others lack them.
    for names, alike in itertools.groupby(batches, lambda batch: set(batch.schema.names)):
        for table in in_tables(alike, layout.num_slots):
            arrays = [np.empty((layout.num_slots, len(table)), np.int32, order)]
            arrays += [np.ones_like(arrays[0], np.float32)] if layout.has_values else []
            slots = zip(*(np.split(array, ends[:-1]) for array in arrays), strict=True)
            outputs = dict(zip(places, slots, strict=True))
            present = [field for field in fields if has_columns(field, names)]
            single = [field for field in present if not field.field.is_joint]
            map_columns(functools.partial(_encode_column, rules, table, outputs), single)
            _encode_joint(rules, table, outputs, [own for own in present if own.field.is_joint])
            _fill_blanks(outputs, [field for field in fields if not has_columns(field, names)])
            yield table, [array.T for array in arrays]


def join_pieces(layout: FieldLayout, pieces: Iterable[list[np.ndarray]], rows: int) -> Any:
    """Joins pieces of `encode_tables` in row-major order. They have at least `rows` rows."""
    slots, start = layout.num_slots, 0
    dtypes = (np.int32, np.float32) if layout.has_values else (np.int32,)
    arrays: list[np.ndarray] = [np.empty((rows, slots), dtype) for dtype in dtypes]
    for piece in pieces:
        stop = start + len(piece[0])
        for array, part in zip(arrays, piece, strict=True):
            # The result grows in place, so the pieces need not all be in memory beside it.
            array.resize((max(stop, rows), slots), refcheck=False)
            map_columns(np.copyto, *(np.array_split(a, 8) for a in (array[start:stop], part)))
        start = stop
    return {"ids": arrays[0], "values": arrays[1]} if layout.has_values else arrays[0]


def measure_coverage(
    rules: Rules, fields: Sequence[Fitted], batches: Iterable[pa.RecordBatch]
) -> pd.DataFrame:
    """Does the work of `FieldEncoder.coverage`."""
    layout, rows = layout_of(fields), 0
    starts = np.cumsum((0, *layout.lengths[:-1]))
    counts = pd.DataFrame(0, list(layout.names), ["blank", "unseen", "cut"])
    without_stand_ins = [field.for_coverage() for field in fields]
    for table, (ids, *values) in encode_tables(rules, without_stand_ins, batches):
        rows += len(table)
        unseen = (ids == UNSEEN) & (values[0] != 0 if values else True)
        counts["blank"] += (ids[:, starts] == MISSING).sum(axis=0)
        counts["unseen"] += np.logical_or.reduceat(unseen, starts, axis=1).sum(axis=0)
        for field in fields:
            if has_columns(field, table.column_names):
                cut = field.count_cut(table[field.sources[0]])
                counts.loc[field.parts()[0].name, "cut"] += cut
    return (counts / max(rows, 1)).rename_axis("field")


def _fill_blanks(outputs: _Outputs, fields: list[Fitted]) -> None:
    for field in fields:
        for output, blank in zip(outputs[field.name], blank_slots([field]), strict=False):
            output[:] = blank[:, None]


def _encode_joint(rules: Rules, table: pa.Table, outputs: _Outputs, fields: list[Fitted]) -> None:
    if not fields:
        return
    with tf.device("/CPU:0"):
        hashes = Hashes.of_table(table, rules.to_hash(fields))
        for group in rules.grouped(fields):
            for at, tensor in enumerate(rules.encode_joint(group, hashes)):
                if tensor is not None:
                    slots = (slot for field in group for slot in outputs[field.name][at])
                    for slot, own in zip(slots, tf.transpose(tensor).numpy(), strict=True):
                        slot[:] = own


def _encode_column(rules: Rules, table: pa.Table, outputs: _Outputs, field: Fitted) -> None:
    """Fills a field's outputs. Tokens repeat, so only distinct ones are encoded."""
    column, arrays = table[field.sources[0]], outputs[field.name]

    def fill(values: pa.Array, targets: Sequence[np.ndarray]) -> None:
        for rows, cells in in_pieces(values):
            encoded = rules.encode([field], tf.expand_dims(cells, 1))
            for target, tensor in zip(targets, encoded, strict=False):
                target[:, rows] = 1 if tensor is None else np.asarray(tensor).T

    if not pa.types.is_string(column.type):
        fill(column.combine_chunks(), arrays)
        return
    values, places = field.field.distinct(column)
    arrays = arrays[: 1 + field.has_values]
    distinct = [np.empty((len(array), len(values)), array.dtype) for array in arrays]
    fill(values, distinct)
    for own, array in zip(distinct, arrays, strict=True):
        own.take(places, axis=1, out=array, mode="clip")
