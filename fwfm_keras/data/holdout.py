"""Which rows of a file are held out for validation."""

import zlib

import numpy as np


def held_out(start: int, count: int, share: float, key: str) -> np.ndarray:
    """Returns a mask for `count` rows from `start`, which picks one in each `1 / share` rows.

    The choice depends on a row's position alone. So it is unbiased however the file is sorted and
    however often rows repeat, and appending rows does not change it. `key` varies it by file.
    """
    length = 1 / share
    runs = np.arange(max(int(start * share) - 1, 0), int((start + count) * share) + 2)
    first, stop = np.ceil(runs * length), np.ceil((runs + 1) * length)
    draws = _scramble(
        runs.astype(np.uint64) + np.uint64(zlib.crc32(key.encode(errors="replace")) << 32)
    )
    chosen = (first + np.floor(draws * (stop - first))).astype(np.int64) - start
    mask = np.zeros(count, bool)
    mask[chosen[(chosen >= 0) & (chosen < count)]] = True
    return mask


def _scramble(numbers: np.ndarray) -> np.ndarray:
    """Hashes to [0, 1) with SplitMix64. NumPy's generators may change between versions."""
    bits = (numbers + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return (bits >> np.uint64(32)) / 2.0**32
