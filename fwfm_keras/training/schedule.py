"""Decides, from each epoch's validation error, how to train the next epoch and when to stop."""

import dataclasses
import math
from typing import NamedTuple

RATE_CUT = 0.3
PLATEAUS = 2
# An epoch counts as better only if it takes this fraction off the error.
GAIN = 1e-4

PENALTY_STEP = 4
FIRST_RECENCY = 3.0
# A search looks for other settings as soon as an epoch gains less than this fraction.
STALL = 5e-4


class Settings(NamedTuple):
    """What may change from one epoch to the next. `TrainConfig` describes them."""

    learning_rate: float
    l2: float
    recency: float = 0.0


@dataclasses.dataclass
class Schedule:
    """A plateau is `patience` epochs with no gain. The first lowers the learning rate.

    The second plateau ends training.

    Attributes:
        settings: those of the next epoch.
        epoch: the number of epochs so far.
        path: the settings of each epoch that has led to the present weights.
        best_path: the same for the best weights.
    """

    settings: Settings
    patience: int = 1
    epoch: int = 0
    best: float = math.inf
    path: list[Settings] = dataclasses.field(default_factory=list)
    best_path: list[Settings] = dataclasses.field(default_factory=list)
    waited: int = 0
    plateaus: int = 0

    undoes_epochs = False

    def __post_init__(self) -> None:
        # A checkpoint has lists in their place.
        self.settings = Settings(*self.settings)
        self.path, self.best_path = (
            [Settings(*each) for each in path] for path in (self.path, self.best_path)
        )

    @property
    def finished(self) -> bool:
        return self.plateaus >= PLATEAUS

    def record(self, error: float) -> bool:
        """Takes an epoch's error, and says whether it is the best so far."""
        self.epoch += 1
        self.path.append(self.settings)
        if error < self.best * (1 - GAIN):
            self.best, self.best_path, self.waited = error, list(self.path), 0
            return True
        self.waited += 1
        if self.waited == self.patience:
            self.settings = _changed(self.settings, "lower learning rate")
            self.waited, self.plateaus = 0, self.plateaus + 1
        return False


@dataclasses.dataclass
class Search(Schedule):
    """Finds the settings while it trains, in the epochs that early stopping would only wait for.

    When training stalls, it tries one change after another for an epoch each, and undoes an epoch
    that is no better. Training goes on with the first change that gains, and ends if none does.
    The first `patience` epochs never count as stalled.

    Attributes:
        tries_recency: whether it may give recent rows more weight.
        is_thorough: whether it also tries the change of the penalty that is less likely to help.
        untried: the changes that are left since training stalled, or None if it has not.
    """

    tries_recency: bool = False
    is_thorough: bool = True
    untried: list[str] | None = None

    undoes_epochs = True

    @property
    def finished(self) -> bool:
        return self.plateaus > 0

    def record(self, error: float) -> bool:
        self.epoch += 1
        self.path.append(self.settings)
        is_best, has_stalled = error < self.best, error >= self.best * (1 - STALL)
        if is_best:
            self.best, self.best_path = error, list(self.path)
        # Pairs with no effects of their own can take a few epochs to show any gain.
        if not has_stalled or self.epoch <= self.patience:
            self.untried = None
            return is_best
        self.path = list(self.best_path)
        if self.untried is None:
            self.untried = self._changes(overfits=not is_best)
        if self.untried:
            self.settings = _changed(self.path[-1], self.untried.pop(0))
        else:
            self.plateaus += 1
        return is_best

    def _changes(self, overfits: bool) -> list[str]:
        penalties = ["larger penalty", "smaller penalty"]
        likely, unlikely = penalties if overfits else reversed(penalties)
        return [
            *(["more recency"] if self.tries_recency else []),
            likely,
            *([unlikely] if self.is_thorough else []),
            "lower learning rate",
        ]


def _changed(settings: Settings, change: str) -> Settings:
    learning_rate, l2, recency = settings
    return {
        "lower learning rate": settings._replace(learning_rate=learning_rate * RATE_CUT),
        "larger penalty": settings._replace(l2=l2 * PENALTY_STEP),
        "smaller penalty": settings._replace(l2=l2 / PENALTY_STEP),
        "more recency": settings._replace(recency=2 * recency or FIRST_RECENCY),
    }[change]
