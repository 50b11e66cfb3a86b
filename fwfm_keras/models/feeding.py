"""Gives Keras's `fit` its batches with less waiting."""

from typing import Any

import keras
import numpy as np
import pandas as pd
import tensorflow as tf

STEPS = 32

_HOOKS = ("on_batch_begin", "on_batch_end", "on_train_batch_begin", "on_train_batch_end")


def untuned(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """The dataset without tf.data's autotuning, which can stall the end of each pass.

    It tunes from a thread that sleeps twice as long each time. That thread can miss the signal to
    stop, and on two cores it usually does. The pass then waits for it to wake, which takes up to as
    long as the pass itself.
    """
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.with_options(options)


def narrowed(array: np.ndarray) -> np.ndarray:
    """Floats in Keras's default type, as Keras passes them to a model."""
    return array.astype(keras.config.floatx(), copy=False) if array.dtype.kind == "f" else array


def are_rows(inputs: Any) -> bool:
    """Whether they are numeric arrays of one length. Keras converts, or refuses, the rest."""
    arrays = keras.tree.flatten(inputs)
    numeric = all(isinstance(a, np.ndarray) and a.ndim and a.dtype.kind in "biuf" for a in arrays)
    return numeric and len({len(array) for array in arrays}) == 1 and len(arrays[0]) > 0


def replace_arrays(options: dict[str, Any]) -> None:
    """Turns plain arrays among the arguments of `fit` or `evaluate` into `untuned` datasets.

    Keras offers no way to set options on the dataset that it makes from arrays.
    """
    data = _arrays(options["x"], options["y"], options["sample_weight"])
    held, size = options.get("validation_data"), options["batch_size"] or 32
    if not are_rows(data) or options.get("shuffle") == "batch":
        return
    if held is None and (fraction := options.get("validation_split")):
        rows = len(keras.tree.flatten(data)[0])
        if not 0 < (cut := int(rows * (1 - fraction))) < rows:
            return
        held = keras.tree.map_structure(lambda array: array[cut:], data)
        data = keras.tree.map_structure(lambda array: array[:cut], data)
    if isinstance(held, tuple | list) and are_rows(held := _arrays(*held)):
        options["validation_data"] = _batches(
            tuple(held), options["validation_batch_size"] or size, False
        )
    dataset = _batches(data, size, bool(options.get("shuffle")))
    options |= {"x": dataset, "y": None, "sample_weight": None}
    options |= {"shuffle": False} if "shuffle" in options else {}


def _arrays(x: Any, y: Any = None, weights: Any = None) -> tuple[Any, ...]:
    def convert(part: Any) -> Any:
        return pd.DataFrame(part).to_numpy() if isinstance(part, pd.Series | pd.DataFrame) else part

    return keras.tree.map_structure(convert, (x, y) if weights is None else (x, y, weights))


def _batches(arrays: tuple[Any, ...], size: int, shuffle: bool) -> tf.data.Dataset:
    """The batches that Keras would cut from these arrays. Each pass is shuffled anew."""
    with tf.device("/CPU:0"):
        tensors = keras.tree.map_structure(lambda array: tf.constant(narrowed(array)), arrays)
    tensors, rows = keras.tree.lists_to_tuples(tensors), len(keras.tree.flatten(arrays)[0])

    def one_pass(seed: tf.Tensor) -> tf.data.Dataset:
        order = tf.range(rows)
        if shuffle:
            order = tf.random.experimental.stateless_shuffle(order, tf.stack([seed, seed]))
        whole = rows // size * size
        batches = tf.data.Dataset.from_tensor_slices(tf.reshape(order[:whole], (-1, size)))
        if whole < rows:
            batches = batches.concatenate(tf.data.Dataset.from_tensors(order[whole:]))
        return batches

    def gather(chosen: tf.Tensor) -> Any:
        return tf.nest.map_structure(lambda tensor: tf.gather(tensor, chosen), tensors)

    seeds = tf.data.Dataset.random(rerandomize_each_iteration=True).take(1)
    counted = tf.data.experimental.assert_cardinality(-(-rows // size))
    options = tf.data.Options()
    options.experimental_optimization.apply_default_optimizations = False  # They only take time.
    return untuned(seeds.flat_map(one_pass).map(gather).apply(counted).prefetch(4)).with_options(
        options
    )


def unwatched(callbacks: list[Any]) -> bool:
    """Whether none of the callbacks acts on single training batches."""
    return all(
        getattr(getattr(callback, hook, None), "__func__", None)
        is getattr(keras.callbacks.Callback, hook)
        for callback in callbacks
        for hook in _HOOKS
    )


class ManySteps(keras.callbacks.ProgbarLogger):
    """Sets `steps_per_execution` only while training steps run, and shows Keras's progress bar.

    Validation, and callbacks that use the model, would otherwise round their steps up.
    """

    def set_model(self, model: keras.Model) -> None:
        super().set_model(model)
        model.steps_per_execution = 1  # `fit` has laid out its epochs by now.

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self.model.steps_per_execution = STEPS

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.model.steps_per_execution = 1
        # Keras counts an epoch's last call as a full one, and its bar would pass the end.
        super().on_train_batch_end(min(batch, self.target - 1), logs)
