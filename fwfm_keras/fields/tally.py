"""Adding up tables of counts, which have the columns `key` and `count`."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

SCHEMA = pa.schema({"key": pa.large_string(), "count": pa.int64()})
# Merging costs a pass over all keys, so it waits until this many have piled up.
_MERGE_AFTER = 200_000


def merge_counts(tables: Iterable[pa.Table]) -> pa.Table:
    """Adds up tables of counts, such as those that `count_table` gives for separate shards.

    The tables are read one at a time. Memory grows with the number of distinct keys, and not with
    the number of tables.

    Args:
        tables: tables that have the columns `key` and `count`.

    Returns:
        A table that has each key once, with its total count, in no particular order.

    Example:
        >>> import pyarrow as pa
        >>> shard = pa.table({"key": ["a", "b", "a"], "count": [1, 2, 3]})
        >>> fk.fields.merge_counts([shard, shard]).sort_by("key").to_pydict()
        {'key': ['a', 'b'], 'count': [8, 4]}
    """
    tally = Tally()
    tally.add(SCHEMA.empty_table())  # so that even a single table is merged
    for table in tables:
        tally.add(table.select(SCHEMA.names).cast(SCHEMA))
    return tally.total()


class Tally:
    """A running total of counts. The first table that is added must have distinct keys."""

    def __init__(self) -> None:
        self._tables: list[pa.Table] = []

    def add(self, table: pa.Table) -> None:
        self._tables.append(table)
        merged, *waiting = map(len, self._tables)
        if sum(waiting) > max(merged, _MERGE_AFTER) or len(waiting) >= 64:
            self.total()

    def total(self) -> pa.Table:
        if len(self._tables) > 1:
            self._tables = [add_up(self._tables)]
        return self._tables[0] if self._tables else SCHEMA.empty_table()


def add_up(tables: list[pa.Table]) -> pa.Table:
    """Returns each key once, with the sum of its counts."""
    table = pa.concat_tables(tables)
    # With 32-bit offsets, all the keys of a large log would not fit in one array.
    table = table.cast(SCHEMA) if table["key"].type == pa.string() else table
    coded = table["key"].combine_chunks().dictionary_encode()  # `group_by` takes 4 times as long.
    totals = np.bincount(coded.indices.to_numpy(), table["count"].to_numpy())
    return pa.table({"key": coded.dictionary, "count": totals.astype(np.int64)})
