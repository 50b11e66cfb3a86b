"""The time that a search may take, and the request to end it early."""

import math
import threading
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


class OutOfTime(Exception):
    """The search, or one of its trials, has used up its time."""


class Budget:
    """Counts down from the moment when it is made. Setting `stop` ends it at once."""

    def __init__(self, minutes: float | None = None, stop: threading.Event | None = None) -> None:
        self.seconds = math.inf if minutes is None else 60 * minutes
        self.stop = stop or threading.Event()
        self._start = time.monotonic()

    @property
    def spent(self) -> float:
        return time.monotonic() - self._start

    @property
    def left(self) -> float:
        return 0.0 if self.stop.is_set() else max(0.0, self.seconds - self.spent)

    def part(self, seconds: float) -> "Budget":
        """Returns a budget that starts now, and ends after `seconds` or when this one does."""
        return Budget(min(seconds, self.left) / 60, self.stop)

    def check(self) -> None:
        if not self.left:
            raise OutOfTime

    def watch(self, items: Iterable[Item]) -> Iterator[Item]:
        """Yields the items while there is time, and then raises `OutOfTime`."""
        for item in items:
            self.check()
            yield item
