"""A uniform sample of rows, drawn in one pass."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

# Not a common seed, with which generated rows would share their random numbers.
SEED = 0x5EED_2018


def reservoir(batches: Iterable[pa.RecordBatch], size: int) -> tuple[pa.Table, int]:
    """Draws a uniform sample of rows in one pass, however they are sorted.

    Each row draws a random number, and the rows with the lowest numbers are kept. The seed is
    fixed, so the same rows give the same sample, even if they are divided into other batches.

    Args:
        batches: batches that all have the same columns.
        size: the largest number of rows to keep.

    Returns:
        The sampled rows in their original order, and the number of all rows. If there are no
        batches, the table has no columns.

    Example:
        >>> batches = fk.data.to_batches({"x": range(1000)}, {"x": "number"})
        >>> sample, total = fk.data.reservoir(batches, 10)
        >>> len(sample), total
        (10, 1000)
    """
    random = np.random.default_rng(SEED)
    kept: list[pa.RecordBatch] = []
    draws, limit, total = np.empty(0), 1.0, 0
    for batch in batches:
        total += len(batch)
        new = random.random(len(batch))
        kept.append(batch.filter(new < limit))
        draws = np.append(draws, new[new < limit])
        if len(draws) > size:
            limit = np.partition(draws, size)[size]
            table = pa.Table.from_batches(kept).filter(draws < limit)
            kept, draws = table.combine_chunks().to_batches(), draws[draws < limit]
    return pa.Table.from_batches(kept) if kept else pa.table({}), total
