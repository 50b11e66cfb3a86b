"""The callback that validates each epoch, keeps the best weights and stops the run."""

import dataclasses
import math
import time
from typing import Any

import keras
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
    def __init__(
        self,
        config: Config,
        schedule: Schedule,
        validation: Rows,
        epoch_rows: int,
        constant_loss: float,
        checkpoint: Checkpoint | None,
    ) -> None:
        super().__init__()
        self.config, self.schedule, self.validation = config, schedule, validation
        self.epoch_rows, self.constant_loss, self.checkpoint = epoch_rows, constant_loss, checkpoint
        self.history: list[dict[str, float]] = []
        self.metrics: dict[str, float] = {}
        self.best_weights: list[Any] = []

    def resume(self) -> None:
        """Takes up the checkpoint, if there is one."""
        if not (stored := self.checkpoint and self.checkpoint.read()):
            return
        state, arrays = stored
        self.schedule = Schedule(**state["schedule"])
        self.history, self.metrics = state["history"], state["metrics"]
        for variable in self._variables():
            variable.assign(arrays.pop(0))
        self.best_weights = arrays

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.model.optimizer.learning_rate = self.schedule.learning_rate
        self.model.optimizer.l2 = self.schedule.l2
        self.started = time.perf_counter()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if not logs["loss"] < DIVERGED * self.constant_loss:
            raise TrainingError(
                f"Training diverged: the loss is {logs['loss']:.3g} at step {batch + 1} of epoch "
                f"{self.schedule.epoch + 1}. Lower `train.learning_rate`, now "
                f"{self.schedule.learning_rate:g}."
            )

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        metrics = evaluate(self.model, self.validation, self.config.model.task)
        logs |= {f"val_{name}": value for name, value in metrics.items()}
        logs |= {"learning_rate": self.schedule.learning_rate, "l2": self.schedule.l2}
        if self.schedule.record(self._error(metrics)):
            self.metrics, self.best_weights = metrics, self.model.get_weights()
        logs["rows_per_second"] = self.epoch_rows / (time.perf_counter() - self.started)
        self.history.append({"epoch": epoch + 1, **{k: float(v) for k, v in logs.items()}})
        self.model.stop_training = self.schedule.finished
        if self.checkpoint:
            state = {"history": self.history, "metrics": self.metrics}
            arrays = [*map(convert_to_numpy, self._variables()), *self.best_weights]
            self.checkpoint.write({"schedule": dataclasses.asdict(self.schedule), **state}, arrays)

    def _variables(self) -> list[keras.Variable]:
        return [*self.model.variables, *self.model.optimizer.variables]

    def _error(self, metrics: dict[str, float]) -> float:
        if self.config.model.task == "regression":
            return metrics["rmse"]
        if self.config.train.monitor == "log_loss":
            return metrics["log_loss"]
        if math.isnan(metrics["auc"]):
            raise TrainingError("`train.monitor` is auc, but the validation rows have one class.")
        return -metrics["auc"]
