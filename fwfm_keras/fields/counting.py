"""Gathering the counts that fields learn from, with Arrow or through tf.Transform."""

import functools
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from fwfm_keras.data.columns import ColumnType, list_names
from fwfm_keras.data.tensors import in_tables, map_columns
from fwfm_keras.errors import InputError
from fwfm_keras.fields.base import Field
from fwfm_keras.fields.cells import Cells
from fwfm_keras.fields.folds import CountedRows
from fwfm_keras.fields.inputs import input_columns
from fwfm_keras.fields.tally import SCHEMA, Tally, add_up
from fwfm_keras.fields.targets import TargetTally, cell_tensors, label_of, statistics
from fwfm_keras.fields.weights import frequencies, weighted_counts

# Where the fields share one stream of keys, each key starts with its field's position and a colon.
# Two more positions count the rows, and list their hashes for target statistics.
_ROWS, _HASHES = -1, -2
_ROWS_KEY = f"{_ROWS}:"


class Counts(NamedTuple):
    """The number of rows, each field's own counts, and the rows that target statistics counted."""

    rows: int
    tables: dict[str, pa.Table]
    counted: CountedRows | None


def count_keys(fields: Mapping[str, Field], columns: Mapping[str, tf.Tensor]) -> tf.Tensor:
    """Lists everything in a batch that the fields need to have counted.

    Give the result to one `tft.vocabulary(..., store_frequency=True, file_format="tfrecord_gzip")`
    with no threshold, and give its counts to `FieldEncoder.from_counts`.

    Args:
        fields: the declarations, in order.
        columns: a tensor of shape `(batch,)` for each column. Blanks are `""` and NaN. Target
            statistics need the label too, as numbers.

    Returns:
        A vector of strings. It has one key for each row, followed by the keys of each field.

    Example:
        >>> import tensorflow as tf
        >>> columns = {"site": tf.constant(["a", "b"])}
        >>> fk.fields.count_keys({"site": fk.Categorical()}, columns).numpy().tolist()
        [b'-1:', b'-1:', b'0:a', b'0:b']
    """
    rows = tf.shape(columns[next(iter(input_columns(fields)))])[0]
    return _keys_and_weights(fields, columns, tf.ones([rows], tf.int32))[0]


def weighted_keys(
    fields: Mapping[str, Field], columns: Mapping[str, tf.Tensor], weights: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the keys of `count_keys`, and the weight of the row that each key came from.

    They are the `x` and the `weights` of `tft.vocabulary`. Rows of weight 0 give no keys.
    """
    keys, weights = _keys_and_weights(fields, columns, weights)
    return keys[weights > 0], weights[weights > 0]


def count_table(
    fields: Mapping[str, Field], batches: Iterable[pa.RecordBatch], weight: str | None = None
) -> pa.Table:
    """Counts the keys of `count_keys` with Arrow.

    Args:
        fields: the declarations, in order.
        batches: rows from `fk.data.read` or `fk.data.to_batches`. Target statistics need the label.
        weight: a column that says how many times each row counts.

    Returns:
        A table of each distinct `key` and its `count`.

    Example:
        >>> batches = fk.data.to_batches({"site": ["a", "b", "a"]}, {"site": "token"})
        >>> fk.fields.count_table({"site": fk.Categorical()}, batches).to_pydict()
        {'key': ['-1:', '0:a', '0:b'], 'count': [3, 2, 1]}
    """
    rows, counts, counted = count_by_field(fields, batches, weight=weight)
    by_position = dict(enumerate(counts.values()))
    if counted:
        ones = np.ones_like(counted.hashes)
        by_position[_HASHES] = pa.table({"key": counted.hashes, "count": ones})
    tables = [pa.table([[_ROWS_KEY], [rows]], schema=SCHEMA)]
    for position, table in by_position.items():
        prefix, glue = pa.array([str(position), ":"], pa.large_string())
        keys = pc.binary_join_element_wise(prefix, table["key"].cast(pa.large_string()), glue)
        tables.append(pa.table([keys, table["count"]], schema=SCHEMA))
    return pa.concat_tables(tables)


def count_by_field(
    fields: Mapping[str, Field],
    batches: Iterable[pa.RecordBatch],
    skipped: CountedRows | None = None,
    weight: str | None = None,
) -> Counts:
    """Counts the fields in parallel. Memory grows with the distinct keys, not with the rows.

    Target statistics leave out the rows that are in `skipped`.
    """
    rows, tallies = 0, _tallies(fields)
    targets = TargetTally(fields, skipped) if statistics(fields) else None
    names = list(counted_columns(fields, weight))

    def add(table: pa.Table, times: np.ndarray | None, name: str) -> None:
        field = fields[name]
        column = field.select(name, table)
        parts = [field.count(column)] if times is None else weighted_counts(field, column, times)
        for counts in parts:
            tallies[name].add(counts)

    for table in in_tables(_select(batch, names) for batch in batches):
        times = None if weight is None else frequencies(table, weight)
        if times is not None:
            table, times = table.filter(times > 0), times[times > 0]
        rows += len(table) if times is None else int(times.sum())
        map_columns(functools.partial(add, table, times), tallies)
        if targets and len(table):
            targets.count(table, times)
    return _totals(fields, rows, tallies, targets)


def split_by_field(fields: Mapping[str, Field], shards: Iterable[pa.Table]) -> Counts:
    """Divides the counts of the shared stream between the fields, and adds up repeated keys."""
    rows, tallies = 0, _tallies(fields)
    targets = TargetTally(fields) if statistics(fields) else None
    for shard in shards:
        halves = pc.split_pattern(shard["key"].cast(pa.large_string()), ":", max_splits=1)
        positions = pc.list_element(halves, 0).cast(pa.int32())
        counts = pa.table([pc.list_element(halves, 1), shard["count"]], SCHEMA.names).cast(SCHEMA)
        own = {name: counts.filter(pc.equal(positions, at)) for at, name in enumerate(fields)}
        rows += pc.sum(counts.filter(pc.equal(positions, _ROWS))["count"], min_count=0).as_py()
        for name, tally in tallies.items():
            tally.add(add_up([own[name]]))
        if targets:
            hashes = counts.filter(pc.equal(positions, _HASHES))["key"].cast(pa.int64()).to_numpy()
            targets.add(hashes, {name: Cells.of_table(own[name]) for name in statistics(fields)})
    return _totals(fields, rows, tallies, targets)


def counted_columns(
    fields: Mapping[str, Field], weight: str | None = None
) -> dict[str, ColumnType]:
    """Says how to read the input columns, the label if target statistics need it, and a weight."""
    columns = input_columns(fields)
    if (label := label_of(fields)) is not None:
        columns[label] = "token"
    if weight is not None:
        columns.setdefault(weight, "number")
    return columns


def _keys_and_weights(
    fields: Mapping[str, Field], columns: Mapping[str, tf.Tensor], weights: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    keys, counts = [tf.fill(tf.shape(weights), _ROWS_KEY)], [weights]
    cells: dict[str, tf.Tensor] = {}
    if statistics(fields):
        hashes, cells = cell_tensors(fields, columns)
        keys.append(f"{_HASHES}:" + tf.strings.as_string(hashes))
        counts.append(weights)
    for position, (name, field) in enumerate(fields.items()):
        if name in cells:
            own, times = cells[name], weights
        else:
            own, times = field.weighted_keys(field.select_tensor(name, columns), weights)
        keys.append(f"{position}:" + (own if own.dtype == tf.string else tf.strings.as_string(own)))
        counts.append(times)
    return tf.concat(keys, 0), tf.concat(counts, 0)


def _tallies(fields: Mapping[str, Field]) -> dict[str, Tally]:
    """Target statistics have a tally of their own."""
    others = statistics(fields)
    return {name: Tally() for name in fields if name not in others}


def _select(batch: pa.RecordBatch, names: list[str]) -> pa.RecordBatch:
    if missing := set(names).difference(batch.schema.names):
        raise InputError(f"The batches have no column {list_names(sorted(missing))}.")
    return batch.select(names)


def _totals(
    fields: Mapping[str, Field], rows: int, tallies: dict[str, Tally], targets: TargetTally | None
) -> Counts:
    tables = dict(zip(tallies, map_columns(Tally.total, tallies.values()), strict=True))
    counted, cells = targets.total() if targets else (None, {})
    tables |= {name: own.to_table() for name, own in cells.items()}
    return Counts(rows, {name: tables[name] for name in fields}, counted)
