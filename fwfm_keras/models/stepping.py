"""Many training steps in one call to TensorFlow, by Keras's own `steps_per_execution`."""

import contextlib
from collections.abc import Iterator
from typing import Any

import keras

STEPS = 32

_HOOKS = ("on_batch_begin", "on_batch_end", "on_train_batch_begin", "on_train_batch_end")


def unwatched(callbacks: list[Any]) -> bool:
    """Whether none of the callbacks acts on single training batches."""
    return all(
        getattr(getattr(callback, hook, None), "__func__", None)
        is getattr(keras.callbacks.Callback, hook)
        for callback in callbacks
        for hook in _HOOKS
    )


@contextlib.contextmanager
def many_steps(model: keras.Model) -> Iterator[keras.callbacks.Callback]:
    """A block for one call of `fit`, which must be given the callback."""
    switch = _Switch()
    model.steps_per_execution = STEPS
    try:
        yield switch
    finally:
        switch.set_model(model)


class _Switch(keras.callbacks.ProgbarLogger):
    """Keeps the setting from validation, from callbacks that use the model, and from later fits."""

    _single_step: Any = None

    def set_model(self, model: keras.Model) -> None:
        super().set_model(model)
        self._switch_off()  # `fit` has laid out its epochs by now.

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self.model.steps_per_execution = STEPS
        # Keras traces the number into its function, so many steps need a function of their own.
        single = self._single_step = self.model.train_function
        if not hasattr(single, "many_steps"):
            self.model.make_train_function(force=True)
            single.many_steps = self.model.train_function
        self.model.train_function = single.many_steps

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._switch_off()
        # Keras counts an epoch's last call as a full one, and its bar would pass the end.
        super().on_train_batch_end(min(batch, self.target - 1), logs)

    def _switch_off(self) -> None:
        self.model.steps_per_execution = 1
        if self._single_step:
            self.model.train_function, self._single_step = self._single_step, None
