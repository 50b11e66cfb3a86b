"""Keeps `fit` and `predict` on arrays from stalling at the end of each pass, on TensorFlow.

tf.data tunes a dataset from a thread that sleeps twice as long each time. The thread can miss the
signal to stop, and on two cores it usually does; the pass then waits for it to wake, which takes
up to as long as the pass itself. Keras offers no way to pass options to the dataset that it makes
from arrays, and that dataset has nothing to tune, so its method is wrapped.
"""

import functools
from typing import Any

import tensorflow as tf
from keras.src.trainers.data_adapters.array_data_adapter import ArrayDataAdapter


def untuned(dataset: tf.data.Dataset) -> tf.data.Dataset:
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.with_options(options)


def prevent() -> None:
    make_dataset = ArrayDataAdapter.get_tf_dataset

    @functools.wraps(make_dataset)
    def get_tf_dataset(*args: Any, **kwargs: Any) -> tf.data.Dataset:
        return untuned(make_dataset(*args, **kwargs))

    ArrayDataAdapter.get_tf_dataset = get_tf_dataset
