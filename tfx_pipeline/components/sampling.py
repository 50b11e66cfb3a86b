"""Uniform samples of labelled rows, which are large enough for a gate."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fwfm_keras.config import Config
from fwfm_keras.data import reservoir
from fwfm_keras.data.outcomes import with_columns
from fwfm_keras.data.sampling import SEED
from fwfm_keras.fields.weights import frequencies as whole_weights
from fwfm_keras.training.counted import frequencies
from tfx_pipeline.components import records

_ROWS = 50_000


def sample(paths: Iterable[str], config: Config, label: str | None = None) -> pa.Table:
    """Samples all the rows, or those that count for a label.

    The sample of an aggregated log is one of the expanded log, so each of its rows is one trial.
    """
    batches: Iterable[pa.RecordBatch] = records.read_labelled(paths, config)
    if label:
        batches = (batch.filter(pc.is_finite(batch[label])) for batch in batches)
    if weight := frequencies(config):
        batches = trials(batches, weight)
    return reservoir(batches, _ROWS)[0]


def trials(batches: Iterable[pa.RecordBatch], weight: str) -> list[pa.RecordBatch]:
    """Expands totals into a row for each trial, and keeps a random part if those are too many.

    Sampling the totals themselves would be far noisier, because a few of them hold most trials.
    """
    random, fraction = np.random.default_rng(SEED), 1.0
    kept: list[tuple[pa.RecordBatch, np.ndarray]] = []
    for batch in batches:
        counts = random.binomial(whole_weights(pa.table(batch), weight), fraction)
        kept.append(_nonzero(batch, counts))
        if (total := sum(own.sum() for _, own in kept)) > 4 * _ROWS:
            fraction *= (part := 2 * _ROWS / total)
            kept = [_nonzero(rows, random.binomial(own, part)) for rows, own in kept]
    expanded = (rows.take(np.repeat(np.arange(len(rows)), own)) for rows, own in kept)
    return [with_columns(rows, {weight: np.ones(len(rows))}) for rows in expanded]


def _nonzero(batch: pa.RecordBatch, counts: np.ndarray) -> tuple[pa.RecordBatch, np.ndarray]:
    return batch.filter(counts > 0), counts[counts > 0]
