"""The callback that sets each epoch's learning rate and averages the weights."""

import time
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from fwfm_keras.errors import TrainingError

# A loss this many times a constant prediction's is divergence, even while it is finite.
DIVERGED = 1e4


class Averager(keras.callbacks.Callback):
    """Keeps an exponential moving average of the weights, which beats the latest ones.

    Args:
        learning_rate: gives the learning rate for an epoch, counted from 0.
        decay: the fraction of the average that each epoch keeps.
        batch_size: the rows in a step.
        constant_loss: the loss of the best constant prediction.
    """

    def __init__(
        self,
        learning_rate: Callable[[int], float],
        decay: float,
        batch_size: int,
        constant_loss: float,
    ) -> None:
        super().__init__()
        self.learning_rate, self.decay = learning_rate, decay
        self.batch_size, self.constant_loss = batch_size, constant_loss
        self.average: list[np.ndarray] = []

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.model.optimizer.learning_rate = self.learning_rate(epoch)
        self.epoch, self.started = epoch, time.perf_counter()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if not logs["loss"] < DIVERGED * abs(self.constant_loss):
            raise TrainingError(
                f"Training diverged: the loss is {logs['loss']:.3g} at step {batch + 1} of epoch "
                f"{self.epoch + 1}. Lower `train.learning_rate`, now "
                f"{self.learning_rate(self.epoch):g}."
            )

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        latest = self.model.get_weights()
        # The first epochs are poor, so at first the average forgets quickly.
        weight = max(1 - self.decay, 2 / (epoch + 2))
        pairs = zip(self.average or latest, latest, strict=True)
        self.average = [old + weight * (new - old) for old, new in pairs]
        logs["learning_rate"] = self.learning_rate(epoch)
        seconds = time.perf_counter() - self.started
        logs["rows_per_second"] = self.params["steps"] * self.batch_size / seconds
