"""The callback that validates each epoch, keeps the best weights and stops the run."""

import dataclasses
import itertools
import math
from typing import Any

import numpy as np

from fwfm_keras.config import Config
from fwfm_keras.errors import TrainingError
from fwfm_keras.training.averaging import Averager
from fwfm_keras.training.checkpoint import Checkpoint
from fwfm_keras.training.rows import Rows
from fwfm_keras.training.schedule import Schedule
from fwfm_keras.training.scoring import evaluate, metric_key, overall, overall_loss
from fwfm_keras.training.snapshots import restore, snapshot


class Supervisor(Averager):
    """Validates the average of the weights after each epoch, and lets the schedule act on it."""

    def __init__(
        self,
        config: Config,
        schedule: Schedule,
        validation: Rows,
        batch_size: int,
        constant_loss: float,
        checkpoint: Checkpoint | None = None,
    ) -> None:
        decay = config.train.averaging
        super().__init__(lambda _: self.schedule.settings, decay, batch_size, constant_loss)
        self.config, self.schedule = config, schedule
        self.validation, self.checkpoint = validation, checkpoint
        self.history: list[dict[str, float]] = []
        self.best: list[np.ndarray] = []
        # The weights and the optimiser's state after the best epoch, to undo later epochs.
        self._best_state: list[np.ndarray] = []

    def resume(self) -> None:
        """Takes up the checkpoint, if there is one."""
        if not (stored := self.checkpoint and self.checkpoint.read()):
            return
        state, arrays = stored
        self.schedule = type(self.schedule)(**state["schedule"])
        self.history, self.averaged_epochs = state["history"], len(self.schedule.path)
        remaining = iter(arrays)
        latest, self.average, self.best, self._best_state = (
            list(itertools.islice(remaining, count)) for count in state["counts"]
        )
        restore(self.model, latest)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        super().on_epoch_end(epoch, logs)
        schedule, metrics = self.schedule, self._validate_average()
        logs |= {f"val_{name}": value for name, value in metrics.items()}
        if schedule.record(self._error(metrics)):
            self.best = self.average
            self._best_state = snapshot(self.model) if schedule.undoes_epochs else []
        elif schedule.path == schedule.best_path:
            restore(self.model, self._best_state)
            self.average, self.averaged_epochs = self.best, len(schedule.path)
        # Another recency needs another dataset, and so another call of `fit`.
        has_new_weights = schedule.settings.recency != self.current.recency
        self.model.stop_training = schedule.finished or has_new_weights
        self.history.append({"epoch": epoch + 1, **{k: float(v) for k, v in logs.items()}})
        if self.checkpoint:
            lists = [snapshot(self.model), self.average, self.best, self._best_state]
            state = {
                "schedule": dataclasses.asdict(schedule),
                "history": self.history,
                "counts": [len(arrays) for arrays in lists],
            }
            self.checkpoint.write(state, list(itertools.chain(*lists)))

    def _validate_average(self) -> dict[str, float]:
        latest = self.model.get_weights()
        self.model.set_weights(self.average)
        metrics = evaluate(self.model, self.validation, self.config.model.task)
        self.model.set_weights(latest)
        return metrics

    def _error(self, metrics: dict[str, float]) -> float:
        if self.config.train.monitor != "auc" or "auc" not in metrics:
            return overall_loss(metrics, self.validation, self.config.task)
        if math.isnan(metrics["auc"]):
            raise TrainingError("`train.monitor` is auc, but the validation rows have one class.")
        labels = self.validation.labels
        errors = {label: 1 - metrics[metric_key("auc", label, labels)] for label in labels}
        return overall(errors, self.validation)
