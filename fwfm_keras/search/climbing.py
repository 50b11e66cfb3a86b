"""The search: it tries one move at a time, and keeps those that are clearly better."""

import dataclasses
import math
from collections.abc import Generator, Iterator, Sequence
from typing import Literal

import tensorflow as tf

from fwfm_keras.analysis.intervals import Estimate
from fwfm_keras.config import Config
from fwfm_keras.errors import FwfmError, InputError, TrainingError
from fwfm_keras.search import changes, trials
from fwfm_keras.search.budget import Budget, OutOfTime
from fwfm_keras.search.changes import Changes
from fwfm_keras.search.encoded import Encoded
from fwfm_keras.search.moves import Group, Move
from fwfm_keras.search.trials import Goal, Hopeless, Measured

Outcome = Literal["start", "kept", "not clearly better", "hopeless", "out of time", "failed"]

# A trial may take this fraction of the budget, or else this many times as long as the best one.
_BUDGET_FRACTION, _SLOWDOWN = 0.25, 3


@dataclasses.dataclass(frozen=True)
class Trial:
    """One training of a search.

    Attributes:
        config: the configuration that was trained.
        changes: how it differs from the one that was the best until then.
        outcome: what became of it.
        seconds: how long it took.
        metrics: its metrics on the validation rows, if it was trained to the end.
        difference: the metric that ranks trials, minus that of the best one until then.
        error: why it failed.
    """

    config: Config
    changes: Changes
    outcome: Outcome
    seconds: float
    metrics: dict[str, float] | None = None
    difference: Estimate | None = None
    error: str | None = None


class Search:
    """Improves a configuration on encoded rows. Iterating over it runs the trials.

    A move is kept only if the 95% confidence interval of its paired difference from the best
    configuration lies wholly on the better side. It is then repeated for as long as that holds.
    With several labels, one must be better in this way, and none worse.
    The search ends when the budget is spent, or when no move proposes anything new.

    Attributes:
        first: the configuration as it was given.
        best: the best configuration so far.
    """

    def __init__(self, config: Config, rows: Encoded, moves: Sequence[Group], budget: Budget):
        self.rows, self.moves, self.budget, self.goal = rows, moves, budget, Goal.of(config)
        self.first = self.best = Measured(config)
        self._tried = [config]
        self._trial_seconds = math.inf

    def __iter__(self) -> Iterator[Trial]:
        start = self._run(self.first.config)
        self.first = self.best
        yield dataclasses.replace(start, outcome="start") if start.metrics else start
        tried = 0
        while tried < len(self._tried):
            tried = len(self._tried)
            for group in self.moves:
                yield from self._climb(group)
        if start.error and not self.best.measurement:
            raise TrainingError(f"No trial could be trained. The first one failed: {start.error}")

    def _climb(self, group: Group) -> Iterator[Trial]:
        for move in group:
            before = self.best
            while (yield from self._try(move)):
                pass
            if self.best is not before:
                return

    def _try(self, move: Move) -> Generator[Trial, None, bool]:
        """Yields the move's trial, if it proposes something new. Returns whether it was kept."""
        if not (self.budget.left and (proposed := move(self.best))):
            return False
        try:
            config = changes.apply(self.best.config, proposed)
        except InputError:  # For example, the last field cannot be left out.
            return False
        if config in self._tried:
            return False
        self._tried.append(config)
        trial = self._run(config)
        yield trial
        return trial.outcome == "kept"

    def _run(self, config: Config) -> Trial:
        best, budget = self.best, self.budget.part(self._trial_seconds)
        changed = changes.between(best.config, config)
        try:
            found = trials.measure(config, self.rows, best, budget)
        except OutOfTime:
            return Trial(config, changed, "out of time", budget.spent)
        except Hopeless:
            return Trial(config, changed, "hopeless", budget.spent)
        except (FwfmError, MemoryError, tf.errors.ResourceExhaustedError) as error:
            return Trial(config, changed, "failed", budget.spent, error=str(error) or repr(error))
        assert found.measurement
        rival = best.measurement
        gap = found.measurement.minus(rival)[self.goal.metric] if rival else None
        outcome: Outcome = "not clearly better"
        if not gap or self.goal.is_gain(found, best):
            self.best, outcome = found, "kept"
            longest = _BUDGET_FRACTION * self.budget.seconds, _SLOWDOWN * budget.spent
            self._trial_seconds = max(longest)
        return Trial(config, changed, outcome, budget.spent, found.metrics, gap)
