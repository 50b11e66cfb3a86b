"""The callback that applies each epoch's settings and averages the weights."""

import time
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from fwfm_keras.errors import TrainingError
from fwfm_keras.training.schedule import Settings

# A loss this many times a constant prediction's is divergence, even while it is finite.
DIVERGED = 1e4


class Averager(keras.callbacks.Callback):
    """Keeps an exponential moving average of the weights, which beats the latest ones.

    Args:
        settings: gives the settings for an epoch, counted from 0.
        decay: the fraction of the average that each epoch keeps.
        batch_size: the rows in a step.
        constant_loss: the loss of the best constant prediction.
    """

    def __init__(
        self,
        settings: Callable[[int], Settings],
        decay: float,
        batch_size: int,
        constant_loss: float,
    ) -> None:
        super().__init__()
        self.settings, self.decay = settings, decay
        self.batch_size, self.constant_loss = batch_size, constant_loss
        self.average: list[np.ndarray] = []
        self.averaged_epochs = 0

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.current = self.settings(epoch)
        self.model.optimizer.learning_rate = self.current.learning_rate
        self.model.optimizer.l2 = self.current.l2
        self.epoch, self.started = epoch, time.perf_counter()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if not logs["loss"] < DIVERGED * abs(self.constant_loss):
            raise TrainingError(
                f"Training diverged: the loss is {logs['loss']:.3g} at step {batch + 1} of epoch "
                f"{self.epoch + 1}. Lower `train.learning_rate`, now "
                f"{self.current.learning_rate:g}."
            )

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        latest = self.model.get_weights()
        # The first epochs are poor, so at first the average forgets quickly.
        weight = max(1 - self.decay, 2 / (self.averaged_epochs + 2))
        for old, new in zip(self.average, latest, strict=False):
            # In place, because a large table's copies take as long as many steps.
            new -= old
            new *= weight
            new += old
        self.average, self.averaged_epochs = latest, self.averaged_epochs + 1
        logs |= self.current._asdict()
        seconds = time.perf_counter() - self.started
        logs["rows_per_second"] = self.params["steps"] * self.batch_size / seconds
