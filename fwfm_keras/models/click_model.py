"""The presets' class: a functional model that spends less time in Python."""

import functools
from typing import Any

import keras
import numpy as np

from fwfm_keras.hardware import gpu
from fwfm_keras.kernels import ON_TENSORFLOW
from fwfm_keras.layers.base import register
from fwfm_keras.models import stepping

if ON_TENSORFLOW:
    import tensorflow as tf

    from fwfm_keras.models import prediction


@register
class ClickModel(keras.Model):
    """`keras.Model(inputs, outputs)`, with a faster `fit` and `predict` on arrays.

    Keras returns to Python after each batch, which takes as long as a light model's whole step.
    Where no callback would notice, this class hands TensorFlow many batches at a time. In
    prediction, a row's score must not depend on the other rows of its batch.
    """

    @gpu.explaining_memory()
    @functools.wraps(keras.Model.fit)
    def fit(self, x: Any = None, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        if ON_TENSORFLOW:
            gpu.warn_if_idle()
            if args[2] if len(args) > 2 else kwargs.get("verbose", "auto"):
                print(f"Training on {gpu.describe_devices(self)}.")
        callbacks = keras.tree.flatten(kwargs.get("callbacks") or [])
        # Keras takes `y` only with arrays. It would round a given number of steps up.
        whole_arrays = y is not None and len(args) < 4 and not kwargs.get("steps_per_epoch")
        if not (whole_arrays and self._has_default_steps() and stepping.unwatched(callbacks)):
            return super().fit(x, y, *args, **kwargs)
        with stepping.many_steps(self) as callback:
            return super().fit(x, y, *args, **{**kwargs, "callbacks": [*callbacks, callback]})

    @gpu.explaining_memory()
    @functools.wraps(keras.Model.predict)
    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: Any = "auto",
        steps: int | None = None,
        callbacks: Any = None,
    ) -> Any:
        # A model that is compiled whole is not safe on several threads: see `fusion`.
        if (
            steps
            or callbacks
            or self.jit_compile
            or not (self._has_default_steps() and _are_rows(x))
        ):
            return super().predict(x, batch_size, verbose, steps, callbacks)
        return prediction.predict(self, x, batch_size, verbose)

    def _has_default_steps(self) -> bool:
        """Whether steps are TensorFlow graphs on one CPU, as Keras makes them by default."""
        return (
            ON_TENSORFLOW
            and self.steps_per_execution == 1
            and not (self.run_eagerly or tf.config.functions_run_eagerly())
            and not (self._distribute_strategy or tf.distribute.has_strategy())
            and not gpu.in_use()
        )


def _are_rows(inputs: Any) -> bool:
    """Whether they are numeric arrays of one length. Keras converts, or refuses, the rest."""
    arrays = keras.tree.flatten(inputs)
    numeric = all(isinstance(a, np.ndarray) and a.ndim and a.dtype.kind in "iuf" for a in arrays)
    return numeric and len({len(array) for array in arrays}) == 1 and len(arrays[0]) > 0
