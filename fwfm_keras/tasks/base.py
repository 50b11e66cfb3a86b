"""What every task must provide."""

import abc
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, NamedTuple

import keras
import numpy as np
import pyarrow as pa

from fwfm_keras.data import ColumnType

NO_SIGNAL = (
    "The fields may say little about the label, their values may be out-of-vocabulary, or there "
    "may be too few training rows."
)


class Objective(NamedTuple):
    """What training minimises, and where it starts.

    Attributes:
        loss: the Keras loss.
        bias: the best constant logit.
        constant_loss: the loss of that constant. A loss 10,000 times its size stops training.
        unit: the factor of a `Scale` layer at the model's end, or else 1.
    """

    loss: Any
    bias: float
    constant_loss: float
    unit: float = 1.0


class Task(abc.ABC):
    """A kind of label, and the way to predict and measure it.

    In the methods, `labels`, `scores` and `weights` are arrays with one number for each row.

    Attributes:
        name: the value of `model.task` in a configuration.
        label_type: how the label's column is read from a file: "number" or "token".
        data_settings: the keys under `data` that only this task takes.
        metric_names: the metrics that it gives. Progress lines and summaries show the first two. A
            gate on a metric that is not listed does not apply.
        loss_metric: the metric that stands for the loss. A lower value is better.
        metric_limits: the lowest and the highest value of each metric that has any limit.
        score_range: the lowest and the highest possible score.
    """

    name: ClassVar[str]
    label_type: ClassVar[ColumnType] = "number"
    data_settings: ClassVar[tuple[str, ...]] = ()
    metric_names: ClassVar[tuple[str, ...]]
    loss_metric: ClassVar[str]
    metric_limits: ClassVar[Mapping[str, tuple[float, float]]] = {}
    score_range: ClassVar[tuple[float, float]] = (-np.inf, np.inf)

    @abc.abstractmethod
    def label_reader(self, positive: str | None, decimal: str | None) -> Callable[[pa.Array], Any]:
        """Returns a function that turns one file's label cells into float32, a piece at a time."""

    @abc.abstractmethod
    def activation(self, **options: Any) -> keras.layers.Layer:
        """Returns a model's last layer, which turns the logit into the score."""

    @abc.abstractmethod
    def objective(self, mean: float, variance: float, keep: float, unit: float | None) -> Objective:
        """Returns the objective for labels of this mean and variance.

        `keep` is the fraction of non-clicks that down-sampling kept. `unit` is an earlier model's
        unit, or None if the task may choose one.
        """

    @abc.abstractmethod
    def bias_shift(self, scores: Any, weights: Any, mean: float, keep: float) -> float:
        """Returns the change in the logits after which the mean score equals `mean`.

        The caller divides the result by the objective's `unit`, and adds it to the model's bias.
        """

    @abc.abstractmethod
    def metrics(self, labels: Any, scores: Any, weights: Any, groups: Any) -> dict[str, float]:
        """Returns the exact metrics. `groups` may be None."""

    @abc.abstractmethod
    def row_losses(self, labels: Any, scores: Any) -> np.ndarray:
        """Returns each row's loss."""

    def influences(self, labels: Any, scores: Any, weights: Any, groups: Any) -> dict[str, Any]:
        """Returns each row's influence on each metric. One that is left out gets no interval.

        The influence is the metric's derivative with respect to the logarithm of the row's weight.
        """
        return {}

    def row_variances(self, labels: Any, scores: Any) -> np.ndarray:
        """Returns an estimate of each label's variance around its score."""
        return (labels - scores) ** 2

    def loss_ratio(self, metric_ratio: float) -> float:
        """Returns the ratio of two mean row losses, given the ratio of their `loss_metric`."""
        return metric_ratio

    def problems(self, metrics: Mapping[str, float]) -> Iterable[str]:
        """Returns a message for each metric that is undefined or no better than a constant's."""
        return ()

    def check(self, labels: Any, scores: Any) -> None:  # noqa: B027
        """Raises `InputError` if the labels or the scores do not belong to this task."""
