"""Detects target leakage: a column that is known only once the label is."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fwfm_keras.autoconfig import evidence, names
from fwfm_keras.autoconfig.names import is_named
from fwfm_keras.autoconfig.readings.base import matches
from fwfm_keras.autoconfig.survey import Column
from fwfm_keras.tasks.auc import aucs

# A column can reach an AUC of 0.99 without leaking, as smell does for poisonous mushrooms.
_LEAK, _SUSPECT = 0.995, 0.95
_FEWEST_OF_A_CLASS = 10
_CHANCE = 1e-6
_NOTHING = (
    r"(?i)^(\W*|\\N|#?n/?a|<na>|nan|nat|nil|none|null|\(null\)|undefined|unknown|missing|never"
    r"|false|f|no|n|-1(\.0*)?|\W*0[0\W]*|0e-?\d+|(1970|1900|0001)-01-01[T 0:.Z+]*|9999-12-31.*)$"
)


class Verdict(NamedTuple):
    """Whether a column is left out as a leak, and the evidence for that or for a suspicion."""

    is_leak: bool
    evidence: str
    is_measured: bool = True

    @property
    def reason(self) -> str:
        if not self.is_leak:
            return f"check that it is known before the label is: {self.evidence}"
        if self.is_measured:
            return f"it gives the label away: {self.evidence}"
        return f"{self.evidence}; add it if it is known before the label is"


def check_leak(
    column: Column, numbers: np.ndarray | None, labels: np.ndarray, is_binary: bool
) -> Verdict | None:
    """Returns the strongest verdict on one column, or None if nothing is suspect."""
    by_score = _by_auc if is_binary else _by_variance
    views = [column.codes] + ([] if numbers is None else [evidence.range_codes(numbers, 100)])
    predictions = [evidence.predict(view, labels, 0.1) for view in views]
    verdicts = [
        by_score(column, numbers, predictions, labels),
        by_presence(column, labels, is_binary),
    ]
    return max(filter(None, verdicts), key=lambda verdict: verdict.is_leak, default=None)


def find_ratios(numbers: Mapping[str, np.ndarray], labels: np.ndarray) -> dict[str, Verdict]:
    """Finds the columns that the label is computed from, as a click-through rate is from clicks."""
    rows = np.flatnonzero(labels)[:: max(np.count_nonzero(labels) // 50, 1)]
    if not numbers or len(np.unique(labels[rows])) < _FEWEST_OF_A_CLASS:
        return {}
    order, table = list(numbers), np.array([column[rows] for column in numbers.values()])
    verdicts = {}
    for below, divisors in zip(order, table, strict=True):
        for factor in (1, 100, 1000):  # a fraction, a percentage, or a price for a thousand
            expected = labels[rows] * divisors / factor
            is_close = np.abs(table - expected) < 0.02 * np.abs(expected)
            for above in np.compress(is_close.mean(axis=1) > 0.8, order).tolist():
                if above != below:
                    verdicts[above] = Verdict(True, f"divided by {below!r}, it gives the label")
                    verdicts.setdefault(below, Verdict(False, "the label is divided by it"))
    return verdicts


def by_presence(column: Column, labels: np.ndarray, is_binary: bool) -> Verdict | None:
    """Compares the rows in which the column says something with those in which the label does."""
    is_positive = labels != 0
    cells = column.sample.take(np.unique(column.codes, return_index=True)[1])
    is_set = ~matches(cells, _NOTHING)[column.codes]
    positive = "positive" if is_binary else "not 0"
    if _implies(is_set, is_positive):
        return Verdict(True, f"it is set only where the label is {positive}")
    # Whatever all the other rows hold is one more spelling of nothing.
    usual = column.codes[~is_positive][:1]
    if _implies(~np.isin(column.codes, usual), is_positive):
        value = str(column.sample[int(is_positive.argmin())])
        return Verdict(True, f"it differs from {value!r:.40} only where the label is {positive}")
    # A flag such as `is_bot` or `logged_in` may rule a click out, and yet be known in time.
    is_outcome = is_named(column.name, names.OUTCOME)
    if _implies(is_set, ~is_positive):
        return Verdict(is_outcome, f"it is never set where the label is {positive}")
    if _implies(is_positive, is_set):
        return Verdict(is_outcome, f"it is always set where the label is {positive}")
    if is_outcome and len(column.values) <= 2:
        return Verdict(True, "it is named like another label", is_measured=False)
    return None


def _implies(first: np.ndarray, second: np.ndarray) -> bool:
    """Checks that `second` holds wherever `first` does, and too often for that to be chance."""
    return bool(second[first].all() and second.mean() ** first.sum() < _CHANCE)


def _by_auc(
    column: Column, numbers: np.ndarray | None, predictions: list[np.ndarray], labels: np.ndarray
) -> Verdict | None:
    if min(labels.sum(), len(labels) - labels.sum()) < _FEWEST_OF_A_CLASS:
        return None
    score = max(aucs(labels, scores, np.ones_like(labels))[0] for scores in predictions)
    return _verdict(score, f"by itself it has an AUC of {score:.3f}")


def _by_variance(
    column: Column, numbers: np.ndarray | None, predictions: list[np.ndarray], labels: np.ndarray
) -> Verdict | None:
    if len(labels) < 2 * _FEWEST_OF_A_CLASS or not labels.var():
        return None
    if _follows(column.codes, labels):
        return Verdict(True, "the label decides its value")
    score = max(1 - (labels - scores).var() / labels.var() for scores in predictions)
    if numbers is not None and numbers.std() > 0:
        score = max(score, np.corrcoef(numbers, labels)[0, 1] ** 2)
    return _verdict(score, f"by itself it explains {score:.1%} of the label's variance")


def _verdict(score: float, evidence: str) -> Verdict | None:
    return Verdict(score >= _LEAK, evidence) if score >= _SUSPECT else None


def _follows(codes: np.ndarray, labels: np.ndarray) -> bool:
    """Checks that labels repeat often, and that equal labels always come with equal codes."""
    _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    repeats = len(labels) >= _FEWEST_OF_A_CLASS * len(first)
    return bool(repeats and codes.any() and (codes[first][inverse] == codes).all())
