"""Training rows as the dataset that `model.fit` reads."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from fwfm_keras.models.feeding import untuned
from fwfm_keras.training.rows import Batch, Rows
from fwfm_keras.training.unknown import Forgetting

# Python hands over this many rows at a time, and TensorFlow cuts them into batches.
HANDFUL = 2**16


def dataset(rows: Rows, batch_size: int, seed: list[int], oov_rate: float) -> tf.data.Dataset:
    """Endless full batches, so that a step has one shape. Weights have a mean of 1."""
    forgetting = Forgetting(rows.encoder, oov_rate, rows.new_fractions)
    batches = max(1, min(HANDFUL, len(rows)) // batch_size)

    def handfuls() -> Iterator[Any]:
        random = np.random.default_rng(seed)
        for handful in rows.batches(batches * batch_size, random):
            columns = forgetting(handful.inputs, random), *_targets(rows, handful)
            yield tf.nest.map_structure(
                lambda column: column.reshape(batches, batch_size, *column.shape[1:]), columns
            )

    signature = tf.nest.map_structure(lambda x: tf.TensorSpec(x.shape, x.dtype), next(handfuls()))
    stream = tf.data.Dataset.from_generator(handfuls, output_signature=signature)
    return untuned(stream.prefetch(2).unbatch().prefetch(8))


def _targets(rows: Rows, batch: Batch) -> tuple[Any, ...]:
    """The labels, and any weights. A row that does not count for a label has the weight 0 there."""
    weights = None if batch.weights is None else batch.weights / np.float32(rows.mean_weight)
    if len(rows.labels) == 1:
        return (batch.labels[:, None],) if weights is None else (batch.labels[:, None], weights)
    columns, weight = rows.by_label(batch.labels), np.float32(1) if weights is None else weights
    labels = {name: np.nan_to_num(own[:, None]) for name, own in columns.items()}
    return labels, {name: weight * ~np.isnan(own) for name, own in columns.items()}
