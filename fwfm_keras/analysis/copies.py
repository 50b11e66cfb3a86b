"""Finds rows that were logged more than once, and so are not independent evidence."""

import numpy as np
import pandas as pd

# More equal rows than this are a common combination of values, and not one event.
_MOST_COPIES = 10


def find_copies(keys: np.ndarray, labels: np.ndarray, variances: np.ndarray) -> np.ndarray | None:
    """Returns a number for each row that it shares with its copies, or None if there are none.

    Equal fields alone prove nothing, because a log with few fields repeats them by chance. But
    the labels of such rows differ as often as the model expects, and those of copies never do.

    Args:
        keys: a hash of each row's fields.
        labels: each row's label.
        variances: how much each label is expected to vary.
    """
    cells = pd.factorize(keys)[0]
    sizes = np.bincount(cells)[cells]
    repeated = (sizes > 1) & (sizes <= _MOST_COPIES)
    deviations = (labels - labels.mean()) ** 2
    repeats = 1 - 1 / sizes[repeated]
    # The rarer the clicks, the more repeats it takes before any two labels should differ.
    if repeats.sum() * deviations.mean() ** 2 <= 2 * np.mean(deviations**2):
        return None
    means = np.bincount(cells, labels)[cells] / sizes
    observed = np.sum((labels - means)[repeated] ** 2)
    expected = min(repeats @ variances[repeated], repeats.sum() * deviations.mean())
    if observed >= expected / 2:
        return None
    rows = len(labels)
    alike = rows + cells * rows + pd.factorize(labels)[0]
    return pd.factorize(np.where(repeated, alike, np.arange(rows)))[0]
