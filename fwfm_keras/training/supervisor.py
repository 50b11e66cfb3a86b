"""The callback that validates each epoch, keeps the best weights and stops the run."""

import dataclasses
import math
import time
from typing import Any

import keras
import numpy as np
from keras.ops import convert_to_numpy

from fwfm_keras.config import Config
from fwfm_keras.errors import TrainingError
from fwfm_keras.training.checkpoint import Checkpoint
from fwfm_keras.training.rows import Rows
from fwfm_keras.training.schedule import Schedule
from fwfm_keras.training.scoring import evaluate

# A loss this many times a constant prediction's is divergence, even while it is finite.
DIVERGED = 1e4


class Supervisor(keras.callbacks.Callback):
    """Validates an exponential moving average of the weights, which beats the latest ones."""

    def __init__(
        self,
        config: Config,
        schedule: Schedule,
        validation: Rows,
        batch_size: int,
        constant_loss: float,
        checkpoint: Checkpoint | None,
    ) -> None:
        super().__init__()
        self.config, self.schedule, self.validation = config, schedule, validation
        self.batch_size, self.constant_loss, self.checkpoint = batch_size, constant_loss, checkpoint
        self.history: list[dict[str, float]] = []
        self.average: list[np.ndarray] = []
        self.best: list[np.ndarray] = []

    def resume(self) -> None:
        """Takes up the checkpoint, if there is one."""
        if not (stored := self.checkpoint and self.checkpoint.read()):
            return
        state, arrays = stored
        self.schedule = Schedule(**state["schedule"])
        self.history = state["history"]
        for variable in self._variables():
            variable.assign(arrays.pop(0))
        self.average, self.best = arrays[: len(arrays) // 2], arrays[len(arrays) // 2 :]

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.model.optimizer.learning_rate = self.schedule.learning_rate
        self.started = time.perf_counter()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if not logs["loss"] < DIVERGED * abs(self.constant_loss):
            raise TrainingError(
                f"Training diverged: the loss is {logs['loss']:.3g} at step {batch + 1} of epoch "
                f"{self.schedule.epoch + 1}. Lower `train.learning_rate`, now "
                f"{self.schedule.learning_rate:g}."
            )

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        metrics = self._validate_average(epoch)
        logs |= {f"val_{name}": value for name, value in metrics.items()}
        logs["learning_rate"] = self.schedule.learning_rate
        if self.schedule.record(self._error(metrics)):
            self.best = self.average
        self.model.stop_training = self.schedule.finished
        seconds = time.perf_counter() - self.started
        logs["rows_per_second"] = self.params["steps"] * self.batch_size / seconds
        self.history.append({"epoch": epoch + 1, **{k: float(v) for k, v in logs.items()}})
        if self.checkpoint:
            state = {"schedule": dataclasses.asdict(self.schedule), "history": self.history}
            arrays = [*map(convert_to_numpy, self._variables()), *self.average, *self.best]
            self.checkpoint.write(state, arrays)

    def _validate_average(self, epoch: int) -> dict[str, float]:
        latest = self.model.get_weights()
        # The first epochs are poor, so at first the average forgets quickly.
        weight = max(1 - self.config.train.averaging, 2 / (epoch + 2))
        pairs = zip(self.average or latest, latest, strict=True)
        self.average = [old + weight * (new - old) for old, new in pairs]
        self.model.set_weights(self.average)
        metrics = evaluate(self.model, self.validation, self.config.model.task)
        self.model.set_weights(latest)
        return metrics

    def _variables(self) -> list[keras.Variable]:
        return [*self.model.variables, *self.model.optimizer.variables]

    def _error(self, metrics: dict[str, float]) -> float:
        if self.config.train.monitor != "auc" or "auc" not in metrics:
            return metrics[self.config.task.loss_metric]
        if math.isnan(metrics["auc"]):
            raise TrainingError("`train.monitor` is auc, but the validation rows have one class.")
        return 1 - metrics["auc"]
