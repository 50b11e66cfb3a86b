"""Samples the observations that count for one label, from a plain or an aggregated log."""

import math
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fwfm_keras.data import reservoir
from fwfm_keras.data.sampling import SEED

# A sample falls short of its size only if a binomial draw is this many standard deviations low.
_SPARE_SIGMAS = 10


def counting_for(label: str, batches: Iterable[pa.RecordBatch]) -> Iterable[pa.RecordBatch]:
    """Drops the rows that do not count for a label, in which it is NaN."""
    return (batch.filter(pc.invert(pc.is_nan(batch[label]))) for batch in batches)


def observations(
    batches: Iterable[pa.RecordBatch], size: int, counts: str | None = None
) -> tuple[pa.Table, int]:
    """Returns a uniform sample of at most `size` observations, and the number of them all.

    `counts` is the column that says how many observations a row stands for. The sample is then one
    of the expanded log: a row comes once for each of its observations that was drawn. A sample of
    the rows themselves would keep some clicks and lose the non-clicks that belong with them.
    """
    if counts is None:
        return reservoir(batches, size)
    random, enough = np.random.default_rng(SEED), size + _SPARE_SIGMAS * (math.sqrt(size) + 10)
    kept: list[pa.RecordBatch] = []
    draws, total = np.empty(0), 0.0
    for batch in batches:
        exact = batch[counts].to_numpy().astype(np.float64)
        total += exact.sum()
        # Each observation draws a number, as in `reservoir`. Only those under the limit can stay.
        limit = enough / max(total, enough)
        whole = np.floor(exact + random.random(len(batch))).astype(np.int64)
        rows = np.repeat(np.arange(len(batch)), random.binomial(whole, limit))
        kept.append(batch.take(rows))
        draws = np.append(draws, limit * random.random(len(rows)))
        if len(draws) > size:
            lowest = np.sort(np.argpartition(draws, size)[:size])
            kept, draws = pa.Table.from_batches(kept).take(lowest).to_batches(), draws[lowest]
    return pa.Table.from_batches(kept) if kept else pa.table({}), round(total)
