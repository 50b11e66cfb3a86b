"""One trial: training a configuration, unless it is hopeless or too slow, and measuring it."""

import dataclasses
import gc
import math
from typing import Any, NamedTuple

import keras
import numpy as np

from fwfm_keras import training
from fwfm_keras.analysis.outcomes import Measurement, Outcomes
from fwfm_keras.config import Config
from fwfm_keras.search.budget import Budget
from fwfm_keras.search.encoded import Encoded
from fwfm_keras.tasks.auc import group_codes
from fwfm_keras.training import Rows
from fwfm_keras.training.scoring import BATCH_SIZE, Scored, metric_key, overall, predicted, scored

# A trial is given up if it would not catch up in this many more epochs at its recent pace.
_EPOCHS_TO_CATCH_UP = 10
_PACE_EPOCHS = 2


class Hopeless(Exception):
    """The trial is behind the best configuration, and is not catching up."""


class Goal(NamedTuple):
    """The metric that ranks trials, with the sign that makes a lower value the better one."""

    metric: str
    sign: int
    labels: tuple[str, ...]

    @classmethod
    def of(cls, config: Config) -> "Goal":
        is_auc = config.train.monitor == "auc" and "auc" in config.task.metric_names
        metric, sign = ("auc", -1) if is_auc else (config.task.loss_metric, 1)
        return cls(metric, sign, tuple(config.data.labels))

    def curves(self, history: list[dict[str, float]]) -> list[np.ndarray]:
        """Returns each label's lowest validation error up to each epoch."""
        keys = (f"val_{metric_key(self.metric, label, self.labels)}" for label in self.labels)
        errors = ([self.sign * epoch[key] for epoch in history if key in epoch] for key in keys)
        return [np.minimum.accumulate(own) for own in errors]

    def is_gain(self, new: "Measured", old: "Measured") -> bool:
        """Whether some label is clearly better, and none is clearly worse."""
        gaps = [own.minus(old.by_label[x])[self.metric] for x, own in new.by_label.items()]
        ends = [self.sign * np.array([gap.low, gap.high]) for gap in gaps]
        return any(all(own < 0) for own in ends) and not any(all(own > 0) for own in ends)


@dataclasses.dataclass(frozen=True)
class Measured:
    """What the search knows about a configuration. It is empty if training failed.

    Attributes:
        measurement: the primary label's metrics on the validation rows.
        history: the metrics of each epoch.
        used: the values that training used for settings, also for those that were not set.
        weakest_fields: the fields, from the one that the model needs least.
        later: the metrics of each later label that has validation rows.
    """

    config: Config
    measurement: Measurement | None = None
    history: list[dict[str, float]] = dataclasses.field(default_factory=list)
    used: dict[str, float] = dataclasses.field(default_factory=dict)
    weakest_fields: list[str] = dataclasses.field(default_factory=list)
    later: dict[str, Measurement] = dataclasses.field(default_factory=dict)

    @property
    def by_label(self) -> dict[str, Measurement]:
        return {self.config.data.label: self.measurement, **self.later} if self.measurement else {}

    @property
    def metrics(self) -> dict[str, float] | None:
        """All the labels' metrics, as `training.evaluate` names them."""
        labels = list(self.by_label)
        return {
            metric_key(name, label, labels): value
            for label, own in self.by_label.items()
            for name, value in own.values.items()
        } or None


def measure(config: Config, rows: Encoded, rival: Measured, budget: Budget) -> Measured:
    """Trains and measures a configuration. It raises `OutOfTime` or `Hopeless` to give up."""
    gc.collect()  # Keras models hold cycles, and the last one's tables may be large.
    train, validation = rows.narrowed(config.fields)
    goal = Goal.of(config)
    referee = _Referee(budget, goal, goal.curves(rival.history))
    trained = training.fit(_dense(config), train, validation, callbacks=[referee], progress=False)

    used = {
        "l2": trained.model.optimizer.l2,
        "learning_rate": trained.history[0]["learning_rate"],
    } | ({"batch_size": trained.course.batch_size} if trained.course else {})
    weakest = _weakest_fields(config, trained.model, validation, budget)
    by_label = {
        label: _measurement(config, own)
        for label, own in scored(trained.model, validation).items()
        if validation.moments[label].weight
    }
    primary = by_label.pop(config.data.label)
    return Measured(config, primary, trained.history, used, weakest, by_label)


def _dense(config: Config) -> Config:
    """Returns the configuration of the model before pruning, trained by this process alone."""
    is_shared = config.train.distribute == "multi_worker"
    train = config.train.model_copy(update={"distribute": None} if is_shared else {})
    return config.model_copy(update={"prune": None, "train": train})


def _measurement(config: Config, rows: Scored) -> Measurement:
    labels, scores, weights, groups = rows
    labels, scores = labels.astype(float), scores.astype(float)
    weights = np.ones(len(labels)) if weights is None else weights.astype(float)
    units = None if groups is None else group_codes(groups, len(labels))
    outcomes = Outcomes(config.task, labels, weights, units, units, config.data.counts_rows)
    found = outcomes.measure(scores)
    if (metric := config.task.loss_metric) not in found.influences:
        # A user's task may give no intervals. Its metric then varies as its mean row loss does.
        losses, fractions = config.task.row_losses(labels, scores), weights / weights.sum()
        influences = found.values[metric] * fractions * (losses / (fractions @ losses) - 1)
        found.influences[metric] = influences if units is None else np.bincount(units, influences)
    return found


def _weakest_fields(config: Config, model: keras.Model, rows: Rows, budget: Budget) -> list[str]:
    """Orders the fields by the loss on a sample in which the field's values are shuffled."""
    sample = next(rows.batches(BATCH_SIZE, np.random.default_rng(0)))
    weights = np.ones(len(sample.labels)) if sample.weights is None else sample.weights

    def loss_without(columns: np.ndarray) -> float:
        def shuffled(matrix: np.ndarray) -> np.ndarray:
            matrix = matrix.copy()
            matrix[:, columns] = np.roll(matrix[:, columns], 1, axis=0)
            return matrix

        if not budget.left:
            return math.inf
        scores = predicted(model, keras.tree.map_structure(shuffled, sample.inputs), rows.labels)
        losses = {}
        for (label, own), own_scores in zip(
            rows.by_label(sample.labels).items(), scores.T, strict=True
        ):
            if (known := ~np.isnan(own)).any():
                row_losses = config.task.row_losses(own[known], own_scores[known])
                losses[label] = float(np.mean(row_losses * weights[known]))
        return overall(losses, rows)

    losses = {name: loss_without(columns) for name, columns in rows.encoder.slots.items()}
    return sorted(losses, key=losses.__getitem__)


class _Referee(keras.callbacks.Callback):
    """Ends a training that has used up its time, or that will not catch up with its rival."""

    def __init__(self, budget: Budget, goal: Goal, rival: list[np.ndarray]) -> None:
        super().__init__()
        self.budget, self.goal, self.rival = budget, goal, rival

    def on_train_begin(self, logs: Any = None) -> None:
        self.history: list[dict[str, float]] = []

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.budget.check()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.history.append(logs)  # A later callback adds the validation metrics to it.

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        if all(map(is_hopeless, self.goal.curves(self.history), self.rival)):
            raise Hopeless


def is_hopeless(curve: np.ndarray, rival: np.ndarray) -> bool:
    """Whether a trial trails its rival at the same epoch, and gains too slowly to overtake it."""
    if len(curve) <= _PACE_EPOCHS or not len(rival):
        return False
    pace = (curve[-1 - _PACE_EPOCHS] - curve[-1]) / _PACE_EPOCHS
    is_behind = curve[-1] > rival[: len(curve)][-1]
    return bool(is_behind and curve[-1] - _EPOCHS_TO_CATCH_UP * pace > rival[-1])
