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
    model.steps_per_execution = STEPS
    try:
        yield _Switch()
    finally:
        model.steps_per_execution = 1


class _Switch(keras.callbacks.ProgbarLogger):
    """Keeps the setting from validation, and from callbacks that evaluate or predict."""

    def set_model(self, model: keras.Model) -> None:
        super().set_model(model)
        model.steps_per_execution = 1  # `fit` has laid out its epochs by now.

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self.model.steps_per_execution = STEPS

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.model.steps_per_execution = 1
        # Keras counts an epoch's last call as a full one, and its bar would pass the end.
        super().on_train_batch_end(min(batch, self.target - 1), logs)
