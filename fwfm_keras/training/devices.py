"""Where training runs."""

import contextlib
import functools
from typing import Any

import keras
import tensorflow as tf

from fwfm_keras.training.snapshots import optimizer_state


class Workers(tf.distribute.MultiWorkerMirroredStrategy):
    """The stock strategy, with the two reductions that Keras 3's `fit` asks of it in vain."""

    def reduce(self, reduce_op: Any, value: Any, axis: int | None) -> Any:
        if tf.nest.is_nested(value):
            return tf.nest.map_structure(lambda part: self.reduce(reduce_op, part, axis), value)
        is_scalar = self.experimental_local_results(value)[0].shape.rank == 0
        return super().reduce(reduce_op, value, None if is_scalar else axis)


@functools.cache
def strategy(distribute: str) -> tf.distribute.Strategy:
    """The strategy that `train.distribute` names.

    Workers must meet before TensorFlow runs its first op, so call this early.
    """
    if distribute == "multi_worker":
        return Workers()
    gpus = tf.config.list_logical_devices("GPU")
    return tf.distribute.MirroredStrategy(gpus or tf.config.list_logical_devices("CPU"))


def scope(distribute: str | None) -> contextlib.AbstractContextManager[object]:
    return strategy(distribute).scope() if distribute else contextlib.nullcontext()


def is_chief(distribute: str | None) -> bool:
    """Whether this is the one process, among those that train together, that should write."""
    return not distribute or strategy(distribute).extended.should_checkpoint


def on_one_device(model: keras.Model) -> keras.Model:
    """The compiled model, or a copy if it is distributed, which no worker could use alone."""
    if model.distribute_strategy.num_replicas_in_sync == 1:
        return model
    copy = keras.models.clone_model(model)
    copy.set_weights(model.get_weights())
    copy.compile_from_config(model.get_compile_config())
    copy.optimizer.set_weights(optimizer_state(model))
    return copy
