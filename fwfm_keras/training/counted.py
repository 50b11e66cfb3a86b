"""Makes the rows of an aggregated log train as the expanded log's would.

A row of weight 1,000 would rule its batch, and an epoch would have too few steps. So training cuts
such a row into pieces, and shuffles those.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from fwfm_keras.config import Config
from fwfm_keras.fields import FieldEncoder
from fwfm_keras.training.record_file import RecordFile

# A log of up to this many observations is expanded in full.
FULL_EXPANSION = 2**20


def frequencies(config: Config) -> str | None:
    """The column that says how many observations each row is, if the log is aggregated."""
    return config.data.weighted_by if config.data.counts_rows else None


def adapted(
    config: Config, batches: Iterable[pa.RecordBatch], base: FieldEncoder | None = None
) -> FieldEncoder:
    """A new encoder of the configuration's fields, which has counted each observation."""
    encoder = FieldEncoder(config.fields)
    encoder.adapt(batches, base=base, weight=frequencies(config))
    return encoder


def thinned(counts: np.ndarray, keep: float, random: np.random.Generator) -> np.ndarray:
    """What is left of each count if each observation is kept with that chance."""
    parts, wholes = np.modf(counts)
    return random.binomial(wholes.astype(np.int64), keep) + parts * keep


def in_pieces(
    file: RecordFile, observations: float, random: np.random.Generator
) -> Iterator[np.ndarray]:
    """Cuts the heavy records into pieces of about one weight. A light record stays one piece."""
    # At this weight, the added rows are at most `FULL_EXPANSION`, or as many as there were.
    size = max(1.0, observations / max(FULL_EXPANSION, len(file)))
    for records in map(np.copy, file):
        pieces = np.maximum(np.rint(records["weight"] / size), 1).astype(np.int64)
        records["weight"] /= pieces
        order = random.permutation(np.repeat(np.arange(len(records)), pieces))
        for chosen in np.array_split(order, -(-len(order) // len(records))):
            yield records.take(chosen)
