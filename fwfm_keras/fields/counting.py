"""Gathering the counts that fields learn from: with Arrow, or through tf.Transform."""

from collections.abc import Iterable, Mapping

import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from fwfm_keras.errors import InputError
from fwfm_keras.fields.fitted import Fitted
from fwfm_keras.fields.kinds import Categorical, Field, Hashed
from fwfm_keras.fields.lists import FittedList
from fwfm_keras.fields.numbers import FittedBucketized, FittedNumeric
from fwfm_keras.fields.tensors import as_read, in_tables, map_columns, to_arrow, to_tensor
from fwfm_keras.fields.times import FittedTimestamp
from fwfm_keras.fields.tokens import FittedCategorical, FittedHashed

FITTED: dict[str, type[Fitted]] = {
    "categorical": FittedCategorical,
    "hashed": FittedHashed,
    "multi_categorical": FittedList,
    "numeric": FittedNumeric,
    "bucketized": FittedBucketized,
    "timestamp": FittedTimestamp,
}

_SCHEMA = pa.schema({"key": pa.large_string(), "count": pa.int64()})
# Where fields share one stream of keys, each starts with its field's position and a colon.
_ROWS_KEY = "-1:"
_NO_ROWS = "There are no rows to adapt the encoder to."
# Merging costs a pass over all keys, so it waits until this many have piled up.
_MERGE_AFTER = 200_000


def count_keys(fields: Mapping[str, Field], columns: Mapping[str, tf.Tensor]) -> tf.Tensor:
    """Everything that the fields need counted in a batch, as one vector of strings.

    Give it to one `tft.vocabulary(..., store_frequency=True, file_format="tfrecord_gzip")` with
    no threshold, and the result to `FieldEncoder.from_counts`.

    Args:
        fields: the declarations, in order.
        columns: a `(batch,)` tensor for each field. Blanks are `""` and NaN.
    """
    keys = [tf.fill(tf.shape(columns[next(iter(fields))]), _ROWS_KEY)]
    for position, (name, field) in enumerate(fields.items()):
        own, _ = FITTED[field.kind].keys(field, as_read(columns[name]))
        keys.append(f"{position}:" + (own if own.dtype == tf.string else tf.strings.as_string(own)))
    return tf.concat(keys, 0)


def count_table(fields: Mapping[str, Field], batches: Iterable[pa.RecordBatch]) -> pa.Table:
    """Each distinct `key` of `count_keys` with its `count`, from batches that `fk.data` read."""
    rows, counts = _count(fields, batches)
    tables = [pa.table([[_ROWS_KEY], [rows]], schema=_SCHEMA)]
    for position, table in enumerate(counts.values()):
        prefix, glue = pa.array([str(position), ":"], pa.large_string())
        keys = pc.binary_join_element_wise(prefix, table["key"].cast(pa.large_string()), glue)
        tables.append(pa.table([keys, table["count"]], schema=_SCHEMA))
    return pa.concat_tables(tables)


def count_by_field(
    fields: Mapping[str, Field], batches: Iterable[pa.RecordBatch]
) -> dict[str, pa.Table]:
    """Each field's own counts. Memory follows the distinct keys, not the rows."""
    rows, counts = _count(fields, batches)
    if not rows:
        raise InputError(_NO_ROWS)
    return counts


def split_by_field(
    fields: Mapping[str, Field], counts: pa.Table | Mapping[bytes, int]
) -> dict[str, pa.Table]:
    """Each field's own counts, from those of the shared stream. Repeated keys are added up."""
    if isinstance(counts, Mapping):
        counts = pa.table([list(counts), list(counts.values())], schema=_SCHEMA)
    counts = _merge([counts.select(_SCHEMA.names).cast(_SCHEMA)])
    if not pc.sum(counts.filter(pc.field("key") == _ROWS_KEY)["count"]).as_py():
        raise InputError(_NO_ROWS)
    halves = pc.split_pattern(counts["key"], ":", max_splits=1)
    positions = pc.list_element(halves, 0).cast(pa.int32())
    own = pa.table([pc.list_element(halves, 1), counts["count"]], schema=_SCHEMA)
    return {name: own.filter(pc.equal(positions, at)) for at, name in enumerate(fields)}


def _count(
    fields: Mapping[str, Field], batches: Iterable[pa.RecordBatch]
) -> tuple[int, dict[str, pa.Table]]:
    tallies = {name: _Tally(field) for name, field in fields.items()}
    rows = 0
    for table in in_tables(batch.select(list(fields)) for batch in batches):
        rows += len(table)
        map_columns(_Tally.add, tallies.values(), table.columns)
    return rows, dict(zip(fields, map_columns(_Tally.total, tallies.values()), strict=True))


class _Tally:
    """One field's running counts."""

    def __init__(self, field: Field) -> None:
        self.field = field
        self.tables: list[pa.Table] = []

    def add(self, column: pa.ChunkedArray) -> None:
        if isinstance(self.field, Hashed):
            return
        keys, counts = pc.value_counts(column).flatten()
        if isinstance(self.field, Categorical):  # its keys are its values
            table = pa.table([keys, counts], schema=_SCHEMA)
        else:
            keys, rows = FITTED[self.field.kind].keys(self.field, to_tensor(keys))
            table = _merge([pa.table([to_arrow(keys), counts.take(rows.numpy())], _SCHEMA.names)])
        self.tables.append(table)
        waiting = sum(map(len, self.tables[1:]))
        if waiting > max(len(self.tables[0]), _MERGE_AFTER) or len(self.tables) > 64:
            self.tables = [self.total()]

    def total(self) -> pa.Table:
        if len(self.tables) > 1:
            return _merge(self.tables)
        return self.tables[0] if self.tables else _SCHEMA.empty_table()


def _merge(tables: list[pa.Table]) -> pa.Table:
    groups = pa.concat_tables(tables).group_by("key", use_threads=False)
    return groups.aggregate([("count", "sum")]).rename_columns({"count_sum": "count"})
