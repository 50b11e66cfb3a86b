"""Makes the rows of an aggregated log train as the expanded log's would.

A row of weight 1,000 would rule its batch, and an epoch would have too few steps. So training cuts
such a row into pieces, and shuffles those.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from fwfm_keras.config import Config
from fwfm_keras.fields import FieldEncoder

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


def piece_size(observations: float, rows: int) -> float:
    """The weight of a piece. It keeps the added rows below `FULL_EXPANSION`, or below `rows`."""
    return max(1.0, observations / max(FULL_EXPANSION, rows))


def piece_counts(counts: np.ndarray, size: float) -> np.ndarray:
    """Into how many equal pieces each row is cut. A light row is one, so each epoch sees it."""
    return np.maximum(np.rint(counts / size), 1).astype(np.int64)
