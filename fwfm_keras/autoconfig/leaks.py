"""Detects target leakage, by measuring how well one column alone predicts the label."""

import numpy as np
import pyarrow as pa

from fwfm_keras.tasks import Task
from fwfm_keras.tasks.auc import aucs

# A column can reach an AUC of 0.99 without leaking, as smell does for poisonous mushrooms.
_LEAK, _SUSPECT = 0.995, 0.95
_FEWEST_OF_A_CLASS = 10


def token_codes(tokens: pa.Array) -> np.ndarray:
    return tokens.dictionary_encode().indices.to_numpy()


def range_codes(numbers: np.ndarray, ranges: int) -> np.ndarray:
    """Returns each number's quantile bucket. NaN has a bucket of its own."""
    known = numbers[~np.isnan(numbers)]
    edges = np.quantile(known, np.linspace(0, 1, ranges, endpoint=False)) if len(known) else []
    return np.where(np.isnan(numbers), 0, np.searchsorted(edges, numbers, side="right"))


def explained(codes: np.ndarray, labels: np.ndarray, smoothing: float = 10.0) -> float:
    """Returns the fraction of the labels' variance that the codes explain in held-out rows."""
    errors = labels - _predict(codes, labels, smoothing)
    return float(1 - np.mean(errors**2) / labels.var()) if labels.var() else 0.0


def check_leak(
    tokens: pa.Array, numbers: np.ndarray | None, labels: np.ndarray, task: Task
) -> tuple[bool, str]:
    """Returns whether a column leaks the label, and the evidence for that or for a suspicion."""
    codes = token_codes(tokens)
    views = [codes] if numbers is None else [codes, range_codes(numbers, 100)]
    if "auc" in task.metric_names:
        if min(labels.sum(), len(labels) - labels.sum()) < _FEWEST_OF_A_CLASS:
            return False, ""
        filled = labels[tokens.to_numpy(zero_copy_only=False) != ""]
        if filled.all() and labels.mean() ** len(filled) < 1e-9:
            return True, "it is filled in only where the label is positive"
        score = max(
            aucs(labels, _predict(view, labels, 0.1), np.ones_like(labels))[0] for view in views
        )
        evidence = f"by itself it has an AUC of {score:.3f}"
    else:
        if _follows(codes, labels):
            return True, "the label decides its value"
        score = max(explained(view, labels, 0.1) for view in views)
        if numbers is not None and numbers.std() > 0 and labels.std() > 0:
            score = max(score, np.corrcoef(numbers, labels)[0, 1] ** 2)
        evidence = f"by itself it explains {score:.1%} of the label's variance"
    return score >= _LEAK, evidence if score >= _SUSPECT else ""


def _predict(codes: np.ndarray, labels: np.ndarray, smoothing: float) -> np.ndarray:
    """Returns each code's mean label in the other half of the rows, shrunk towards the mean."""
    half = np.random.default_rng(0).integers(2, size=len(codes))
    cells, size = 2 * codes + half, 2 * (codes.max() + 1)
    sums, counts = np.bincount(cells, labels, size), np.bincount(cells, minlength=size)
    return ((sums + smoothing * labels.mean()) / (counts + smoothing))[cells ^ 1]


def _follows(codes: np.ndarray, labels: np.ndarray) -> bool:
    """Checks that labels repeat often, and that equal labels always come with equal codes."""
    _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    repeats = len(labels) >= _FEWEST_OF_A_CLASS * len(first)
    return bool(repeats and codes.any() and (codes[first][inverse] == codes).all())
