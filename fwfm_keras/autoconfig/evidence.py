"""Measures how well one reading of one column predicts the label, in rows that it has not seen."""

import functools

import numpy as np

# A difference of this many standard errors is taken as real.
CLEAR = 3.0


def range_codes(numbers: np.ndarray, ranges: int) -> np.ndarray:
    """Returns each number's quantile bucket. NaN has a bucket of its own."""
    known = numbers[~np.isnan(numbers)]
    edges = np.quantile(known, np.linspace(0, 1, ranges, endpoint=False)) if len(known) else []
    return np.where(np.isnan(numbers), 0, np.searchsorted(edges, numbers, side="right"))


def predict(
    codes: np.ndarray, labels: np.ndarray, smoothing: float = 10.0, rows: np.ndarray | None = None
) -> np.ndarray:
    """Returns how far each code's labels are above the mean, in the other half of the rows.

    For lists, `codes` are the items and `rows` says where each is. A row gets its items' mean.
    """
    halves, excess = _halves(len(labels)), labels - labels.mean()
    if rows is not None:
        halves, excess = halves[rows], excess[rows]
    cells, size = 2 * codes + halves, 2 * (codes.max() + 1)
    means = np.bincount(cells, excess, size) / (np.bincount(cells, minlength=size) + smoothing)
    if rows is None:
        return means[cells ^ 1]
    lengths = np.bincount(rows, minlength=len(labels))
    return np.bincount(rows, means[cells ^ 1], len(labels)) / np.maximum(lengths, 1)


def is_better(
    first: np.ndarray, second: np.ndarray, labels: np.ndarray, errors: float = CLEAR
) -> bool:
    """Checks that the first prediction clearly has a smaller squared error than the second."""
    return _is_positive(_errors(second, labels) - _errors(first, labels), errors)


def adds_to(codes: np.ndarray, coarse: np.ndarray, labels: np.ndarray) -> bool:
    """Checks whether the codes predict what is left of the label within each coarser code."""
    means = np.bincount(coarse, labels) / np.maximum(np.bincount(coarse), 1)
    left = labels - means[coarse]
    # Each pair of rows counts twice, once from each half.
    return _is_positive(left * predict(codes, left), CLEAR * 2**0.5)


def known_fraction(codes: np.ndarray) -> float:
    """Returns the fraction of the codes that occur more than once, so that they can be learned."""
    return float(np.mean(np.bincount(codes)[codes] > 1))


def _errors(prediction: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Returns the squared errors, after scaling the prediction as a model would."""
    excess = labels - labels.mean()
    scale = max(excess @ prediction, 0) / (prediction @ prediction or 1)
    return (excess - scale * prediction) ** 2


def _is_positive(values: np.ndarray, errors: float = CLEAR) -> bool:
    return bool(values.sum() > errors * np.sqrt(values @ values))


@functools.lru_cache(maxsize=1)
def _halves(rows: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2, size=rows)
