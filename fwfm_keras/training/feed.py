"""Training rows as the dataset that `model.fit` reads."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from fwfm_keras.models.feeding import untuned
from fwfm_keras.training.rows import Rows
from fwfm_keras.training.unknown import Forgetting

# Python hands over this many rows at a time, and TensorFlow cuts them into batches.
HANDFUL = 2**16


def dataset(rows: Rows, batch_size: int, seed: list[int], oov_rate: float) -> tf.data.Dataset:
    """Endless full batches, so that a step has one shape. Weights have a mean of 1."""
    forgetting = Forgetting(rows.encoder, oov_rate)
    batches = max(1, min(HANDFUL, len(rows)) // batch_size)

    def handfuls() -> Iterator[Any]:
        random = np.random.default_rng(seed)
        for handful in rows.batches(batches * batch_size, random):
            columns = [forgetting(handful.inputs, random), handful.labels[:, None]]
            if handful.weights is not None:
                columns.append(handful.weights / np.float32(rows.mean_weight))
            yield tf.nest.map_structure(
                lambda column: column.reshape(batches, batch_size, *column.shape[1:]),
                tuple(columns),
            )

    signature = tf.nest.map_structure(lambda x: tf.TensorSpec(x.shape, x.dtype), next(handfuls()))
    stream = tf.data.Dataset.from_generator(handfuls, output_signature=signature)
    return untuned(stream.prefetch(2).unbatch().prefetch(8))
