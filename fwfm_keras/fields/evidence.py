"""What a target statistic tells the model: a band of a key's count, and its click rate."""

from typing import Any

import numpy as np

BANDS = 10
_FEWEST_IMAGINED_ROWS = 3


def count_band(rows: np.ndarray) -> np.ndarray:
    """Returns 0 for a key that was never seen, 1 for one or two rows, and so on up to `BANDS`."""
    return np.minimum(np.log2(rows + 1.0), BANDS).astype(np.int64)


def mean_rate(rows: Any, clicks: Any) -> Any:
    """Returns the click rate of all the rows, which is never 0 or 1."""
    return (clicks + 0.5) / (rows + 1)


def log_odds_ratio(rows: np.ndarray, clicks: np.ndarray, mean: Any) -> np.ndarray:
    """Returns how far a key's log odds of a click lie above those of the `mean_rate`.

    The key's rate is smoothed by imagined rows that have the mean rate. They hold at least half a
    row of the rarer class, so that one rare click does not count for too much.
    """
    imagined = np.maximum(_FEWEST_IMAGINED_ROWS, 0.5 / np.minimum(mean, 1 - mean))
    return np.log((clicks / mean + imagined) / ((rows - clicks) / (1 - mean) + imagined))


def band_names() -> list[str]:
    """Says what each band from 1 on means."""
    counts = [f"{2**band - 1}-{2 ** (band + 1) - 2}" for band in range(1, BANDS)]
    return [f"seen {count} times" for count in (*counts, f"{2**BANDS - 1}+")]
