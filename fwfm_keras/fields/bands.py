"""The ids of a target statistic: a band of the count, joined with a band of the click rate.

The rate is measured against that of all the rows, so an id means the same in every encoder.
"""

import numpy as np

from fwfm_keras.fields.base import FIRST_ID, UNSEEN

_COUNT_BANDS = 6
# The bands of the rate are this wide in log odds, and there are this many on each side of the mean.
_WIDTH, _SIDE = 0.5, 6
_RATE_BANDS = 2 * _SIDE + 1
# Each key's rate is smoothed by this many imagined rows that have the mean rate.
_SMOOTHING = 2.0

SIZE = _COUNT_BANDS * _RATE_BANDS


def band_ids(rows: np.ndarray, clicks: np.ndarray, mean: np.ndarray | float) -> np.ndarray:
    """Returns the id of keys that had these rows and clicks, where `mean` is all the rows' rate."""
    count = np.minimum(np.log2(rows + 1.0), _COUNT_BANDS).astype(np.int32)
    odds = (clicks + _SMOOTHING * mean) / (rows - clicks + _SMOOTHING * (1 - mean))
    rate = np.rint(np.log(odds * (1 - mean) / mean) / _WIDTH).clip(-_SIDE, _SIDE).astype(np.int32)
    return np.where(count, FIRST_ID + (count - 1) * _RATE_BANDS + _SIDE + rate, UNSEEN)


def labels() -> list[str]:
    """Says what each id after the reserved ones means."""
    counts = [f"{2**band - 1}-{2 ** (band + 1) - 2}" for band in range(1, _COUNT_BANDS)]
    counts.append(f"{2**_COUNT_BANDS - 1}+")
    rates = [f"{float(f'{np.exp(_WIDTH * band):.2g}'):g}" for band in range(-_SIDE, _SIDE + 1)]
    return [f"seen {count} times, click odds {rate}x" for count in counts for rate in rates]


def nearest(is_trained: np.ndarray) -> np.ndarray:
    """Returns the nearest trained id for each id. A key that was never seen has the mean rate."""
    count, rate = np.divmod(np.arange(SIZE), _RATE_BANDS)
    count, rate = np.append([-1] * FIRST_ID, count), np.append([_SIDE] * FIRST_ID, rate)
    distances = np.hypot(count[:, None] - count, rate[:, None] - rate)
    return np.where(is_trained, distances, np.inf).argmin(axis=1)
