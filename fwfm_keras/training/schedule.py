"""Decides, from each epoch's validation figure, how the next epoch trains and when to stop."""

import math
from dataclasses import dataclass


@dataclass
class Schedule:
    learning_rate: float
    l2: float
    patience: int = 2
    epoch: int = 0
    best: float = math.inf
    waited: int = 0
    finished: bool = False

    def record(self, error: float) -> bool:
        """Takes the figure, where lower is better, and says whether it is the best so far."""
        self.epoch += 1
        if error < self.best:
            self.best, self.waited = error, 0
            return True
        self.waited += 1
        self.learning_rate *= 0.3
        self.finished = self.waited >= self.patience
        return False
