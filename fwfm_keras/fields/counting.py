"""Gathering the counts that fields learn from, with Arrow or through tf.Transform."""

from collections.abc import Iterable, Mapping

import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from fwfm_keras.data.tensors import as_read, in_tables, map_columns
from fwfm_keras.fields.base import Field
from fwfm_keras.fields.tally import SCHEMA, Tally, merge_counts

# Where the fields share one stream of keys, each key starts with its field's position and a colon.
_ROWS_KEY = "-1:"

# The number of rows, and each field's own table of counts.
Counts = tuple[int, dict[str, pa.Table]]


def count_keys(fields: Mapping[str, Field], columns: Mapping[str, tf.Tensor]) -> tf.Tensor:
    """Lists everything in a batch that the fields need to have counted.

    Give the result to one `tft.vocabulary(..., store_frequency=True, file_format="tfrecord_gzip")`
    with no threshold, and give its counts to `FieldEncoder.from_counts`.

    Args:
        fields: the declarations, in order.
        columns: a tensor of shape `(batch,)` for each field. Blanks are `""` and NaN.

    Returns:
        A vector of strings. It has one key for each row, followed by the keys of each field.

    Example:
        >>> import tensorflow as tf
        >>> columns = {"site": tf.constant(["a", "b"])}
        >>> fk.fields.count_keys({"site": fk.Categorical()}, columns).numpy().tolist()
        [b'-1:', b'-1:', b'0:a', b'0:b']
    """
    keys = [tf.fill(tf.shape(columns[next(iter(fields))]), _ROWS_KEY)]
    for position, (name, field) in enumerate(fields.items()):
        own, _ = field.keys(as_read(columns[name]))
        keys.append(f"{position}:" + (own if own.dtype == tf.string else tf.strings.as_string(own)))
    return tf.concat(keys, 0)


def count_table(fields: Mapping[str, Field], batches: Iterable[pa.RecordBatch]) -> pa.Table:
    """Counts the keys of `count_keys` with Arrow.

    Args:
        fields: the declarations, in order.
        batches: rows from `fk.data.read` or `fk.data.to_batches`.

    Returns:
        A table of each distinct `key` and its `count`.

    Example:
        >>> batches = fk.data.to_batches({"site": ["a", "b", "a"]}, {"site": "token"})
        >>> fk.fields.count_table({"site": fk.Categorical()}, batches).to_pydict()
        {'key': ['-1:', '0:a', '0:b'], 'count': [3, 2, 1]}
    """
    rows, counts = count_by_field(fields, batches)
    tables = [pa.table([[_ROWS_KEY], [rows]], schema=SCHEMA)]
    for position, table in enumerate(counts.values()):
        prefix, glue = pa.array([str(position), ":"], pa.large_string())
        keys = pc.binary_join_element_wise(prefix, table["key"].cast(pa.large_string()), glue)
        tables.append(pa.table([keys, table["count"]], schema=SCHEMA))
    return pa.concat_tables(tables)


def count_by_field(fields: Mapping[str, Field], batches: Iterable[pa.RecordBatch]) -> Counts:
    """Counts the fields in parallel. Memory grows with the distinct keys, not with the rows."""
    rows, tallies = 0, {name: Tally() for name in fields}

    def add(name: str, column: pa.ChunkedArray) -> None:
        tallies[name].add(fields[name].count(column))

    for table in in_tables(batch.select(list(fields)) for batch in batches):
        rows += len(table)
        map_columns(add, fields, table.columns)
    return rows, dict(zip(fields, map_columns(Tally.total, tallies.values()), strict=True))


def split_by_field(fields: Mapping[str, Field], counts: pa.Table | Mapping[bytes, int]) -> Counts:
    """Divides the counts of the shared stream between the fields, and adds up repeated keys."""
    if isinstance(counts, Mapping):
        counts = pa.table([list(counts), list(counts.values())], schema=SCHEMA)
    counts = merge_counts([counts])
    rows = pc.sum(counts.filter(pc.field("key") == _ROWS_KEY)["count"], min_count=0).as_py()
    halves = pc.split_pattern(counts["key"], ":", max_splits=1)
    positions = pc.list_element(halves, 0).cast(pa.int32())
    own = pa.table([pc.list_element(halves, 1), counts["count"]], schema=SCHEMA)
    return rows, {name: own.filter(pc.equal(positions, at)) for at, name in enumerate(fields)}
