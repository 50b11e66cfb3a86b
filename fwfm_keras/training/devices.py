"""Where training runs."""

import contextlib
import functools

import tensorflow as tf


@functools.cache
def strategy(distribute: str) -> tf.distribute.Strategy:
    """The strategy that `train.distribute` names.

    Workers must meet before TensorFlow runs its first op, so call this early.
    """
    if distribute == "multi_worker":
        return tf.distribute.MultiWorkerMirroredStrategy()
    gpus = tf.config.list_logical_devices("GPU")
    return tf.distribute.MirroredStrategy(gpus or tf.config.list_logical_devices("CPU"))


def scope(distribute: str | None) -> contextlib.AbstractContextManager[object]:
    return strategy(distribute).scope() if distribute else contextlib.nullcontext()


def is_chief(distribute: str | None) -> bool:
    """Whether this is the one process, among those that train together, that should write."""
    return not distribute or strategy(distribute).extended.should_checkpoint
