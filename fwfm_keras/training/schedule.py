"""Decides, from each epoch's validation error, when to lower the learning rate and when to stop."""

import math
from dataclasses import dataclass

RATE_CUT = 0.3
PLATEAUS = 2
# An epoch counts as better only if it takes this fraction off the error.
GAIN = 1e-4


@dataclass
class Schedule:
    """A plateau is `patience` epochs with no gain. The first lowers the learning rate.

    The second plateau ends training.
    """

    learning_rate: float
    patience: int
    epoch: int = 0
    best: float = math.inf
    best_epoch: int = 0
    waited: int = 0
    plateaus: int = 0

    @property
    def finished(self) -> bool:
        return self.plateaus >= PLATEAUS

    def record(self, error: float) -> bool:
        """Takes an epoch's error, and says whether it is the best so far."""
        self.epoch += 1
        if error < self.best * (1 - GAIN):
            self.best, self.best_epoch, self.waited = error, self.epoch, 0
            return True
        self.waited += 1
        if self.waited == self.patience:
            self.learning_rate *= RATE_CUT
            self.waited, self.plateaus = 0, self.plateaus + 1
        return False
