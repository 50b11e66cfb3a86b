"""Latency percentiles of short calls. This imports no model library, so peers can use it too."""

import time
import timeit
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

# Calls that take turns, so that the caches do not hold one request's rows throughout.
Calls = Sequence[Callable[[], Any]]


def latencies(sides: Sequence[Calls], seconds: float) -> list[np.ndarray]:
    """Each side's p50 and p99 in milliseconds. The sides take turns, 20 calls at a time."""
    samples: list[list[float]] = [[] for _ in sides]
    for calls in sides:
        calls[0]()
    end = time.perf_counter() + seconds
    while time.perf_counter() < end or len(samples[0]) < 200:
        for calls, taken in zip(sides, samples, strict=True):
            for _ in range(20):
                taken.append(timeit.timeit(calls[len(taken) % len(calls)], number=1))
    return [1000 * np.percentile(taken, [50, 99]) for taken in samples]


def slices(rows: int, size: int) -> list[slice]:
    """Up to 1,000 requests of `size` rows each, with no row in two of them."""
    if rows < size:
        raise ValueError(f"A request of {size:,} rows cannot be made from {rows:,}.")
    return [slice(start, start + size) for start in range(0, rows - size + 1, size)[:1000]]
