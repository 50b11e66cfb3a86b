"""The refit of a small log: several models, whose mean score is distilled into one.

A model of few rows owes much to its start and to the rows that stopped it, and a mean evens that
out. The weights themselves cannot be averaged, because each model turns its vectors its own way.
"""

import sys
from collections.abc import Callable

import keras
import numpy as np

from fwfm_keras.config import Config
from fwfm_keras.training import defaults
from fwfm_keras.training.distillation import scored_by
from fwfm_keras.training.fitting import new_model, repeat, run_supervised, with_train
from fwfm_keras.training.objectives import start_at_constants
from fwfm_keras.training.rows import Rows
from fwfm_keras.training.snapshots import optimizer_state
from fwfm_keras.training.supervisor import Supervisor
from fwfm_keras.training.trained import Course

# Takes a fold's number and the number of folds. Returns the rows outside that fold, and in it.
Folds = Callable[[int, int], tuple[Rows, Rows]]
Weights = list[np.ndarray]

# The mean score has no noise to overfit, so its student needs little penalty.
STUDENT_EPOCHS, STUDENT_RATE, STUDENT_PENALTY, STUDENT_AVERAGING = 10, 0.5, 0.03, 0.5


class Ensemble:
    """Trains all the members in one compiled model, because compiling takes as long as training.

    Args:
        config: the model, and how to train it.
        model: a model that `prepare` has compiled, and that has not trained yet.
        constant_loss: what `prepare` returned.
        course: how the validated model reached its best epoch.
        progress: whether to show progress on standard error.
    """

    def __init__(
        self,
        config: Config,
        model: keras.Model,
        constant_loss: float,
        course: Course,
        progress: bool,
    ) -> None:
        self.config, self.model, self.constant_loss = config, model, constant_loss
        self.course, self.progress = course, progress
        self._new_optimizer, self._first_l2 = optimizer_state(model), model.optimizer.l2

    def distilled(self, rows: Rows, count: int, folds: Folds | None) -> Weights:
        """Returns the weights of one model that scores like the mean of `count` members."""
        members = [self._member(rows, number, count, folds) for number in range(count)]
        # A later warm start needs the state that real labels left, and not the student's.
        trained_optimizer = optimizer_state(self.model)
        self._show(f"Distilling the {count} models into one.")
        taught = scored_by(self.model, rows, members)
        self._restart(members[-1])
        first = self.course.path[0]
        settings = first._replace(
            learning_rate=STUDENT_RATE * first.learning_rate, l2=STUDENT_PENALTY * first.l2
        )
        course = self.course._replace(path=[settings] * STUDENT_EPOCHS)
        config = with_train(self.config, averaging=STUDENT_AVERAGING)
        weights = repeat(config, self.model, taught, course, self.constant_loss)
        self.model.optimizer.set_weights(trained_optimizer)
        return weights

    def _member(self, rows: Rows, number: int, count: int, folds: Folds | None) -> Weights:
        self._show(f"Training model {number + 1} of {count}, on the validation rows too.")
        config = with_train(self.config, seed=self.config.train.seed + number * 1000)
        self._restart(new_model(config, rows.encoder).get_weights())
        start_at_constants(config, self.model, rows, None)
        train, held_out = folds(number, count) if folds else (None, None)
        # A fold of few groups can be empty, and one of few clicks can stop a model at random.
        if not (train and held_out and held_out.label_variance > 0):
            return repeat(config, self.model, rows, self.course, self.constant_loss)
        schedule = defaults.schedule(config, self.model, train, is_warm=False)
        size = self.course.batch_size
        supervisor = Supervisor(config, schedule, held_out, size, self.constant_loss)
        run_supervised(config, self.model, train, supervisor, [supervisor])
        return supervisor.best

    def _restart(self, weights: Weights) -> None:
        self.model.set_weights(weights)
        self.model.optimizer.set_weights(self._new_optimizer)
        self.model.optimizer.l2 = self._first_l2

    def _show(self, line: str) -> None:
        if self.progress:
            print(line, file=sys.stderr)
