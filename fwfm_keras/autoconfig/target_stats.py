"""Chooses the target statistics that lower the loss, among the columns of ids and their pairs."""

import heapq
import itertools
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from fwfm_keras.autoconfig.draft import Advice
from fwfm_keras.autoconfig.low_rank import low_rank_effects
from fwfm_keras.autoconfig.readings.base import Reading
from fwfm_keras.autoconfig.stack import Stack
from fwfm_keras.autoconfig.survey import Survey
from fwfm_keras.autoconfig.trial import PENALTY, Trial
from fwfm_keras.fields import Categorical, Hashed, MultiCategorical, TargetStats
from fwfm_keras.fields.evidence import count_band, log_odds_ratio, mean_rate

# How many statistics there may be, and the fraction of the loss that each must remove.
_MOST, _LEAST_GAIN = 10, 0.003
_MOST_IF_LARGE, _LEAST_GAIN_IF_LARGE = 3, 0.02
# By chance, the best of a few hundred useless candidates stays under this many nats.
_NOISE = 14.0
# These bound the cost: the pairs to screen, the pairs to keep, and the steps of the search.
_MOST_SCREENED, _MOST_TRIED, _MOST_STEPS = 300, 48, 14
# The model learns fewer keys than this well enough from their own embeddings.
_FEWEST_KEYS = 200

_Columns = tuple[str, ...]


def choose_statistics(
    log: Survey, readings: Mapping[str, Reading], trial: Trial, label: str
) -> list[Advice]:
    """Returns the statistics that help, with the best one first."""
    advice, taken = [], {label, *log.columns}
    found = _best_first(log, _candidates(log, readings, trial), trial)
    for columns, gain in itertools.islice(found, _MOST_IF_LARGE if log.is_large else _MOST):
        of = tuple(sorted(columns, key=list(readings).index))
        name = "_".join([*of, "stats"])
        while name in taken:
            name += "_"
        taken.add(name)
        subject = " with ".join(of)
        reason = f"how often each {subject} was seen and clicked cuts a trial's loss by {gain:.1%}"
        advice.append(Advice(name, TargetStats(of=of, label=label), reason))
    return advice


def _candidates(
    log: Survey, readings: Mapping[str, Reading], trial: Trial
) -> dict[_Columns, np.ndarray]:
    """Returns the key of each row, for the large columns and the most promising pairs."""
    fields = {name: one.field for name, one in readings.items() if one.field}
    ids = [name for name in trial.effects if isinstance(fields[name], Categorical | Hashed)]
    rows = trial.folds.rows
    codes = {name: pd.factorize(log.columns[name].codes[rows])[0] for name in ids}
    plain = [name for name, field in fields.items() if not isinstance(field, MultiCategorical)]
    distinct_rows = len(pd.unique(log.row_hashes(plain)[rows]))

    def can_help(keys: np.ndarray) -> bool:
        # In training, rows that are alike in all their fields never see each other's labels.
        count = keys.max() + 1
        return count >= _FEWEST_KEYS and 2 * (distinct_rows - count) > min(count, len(rows) - count)

    residuals, curvatures = trial.slopes(trial.predictions, trial.labels)
    slopes = np.array([residuals, residuals**2, curvatures], np.float64)

    def promise(pair: tuple[_Columns, np.ndarray]) -> float:
        """Measures how far the rows of one key err in the same direction."""
        sums, squares, weights = (np.bincount(pair[1], own) for own in slopes)
        return np.sum((sums**2 - squares) / (weights + PENALTY))

    pairs = heapq.nlargest(_MOST_TRIED, (own for own in _pairs(codes) if can_help(own[1])), promise)
    return {(name,): keys for name, keys in codes.items() if can_help(keys)} | dict(pairs)


def _pairs(codes: Mapping[str, np.ndarray]) -> Iterator[tuple[_Columns, np.ndarray]]:
    """Yields pairs with their keys. If there are too many, those of the first columns are taken."""
    names, sizes = list(codes), {name: int(own.max()) + 1 for name, own in codes.items()}
    pairs = [(first, second) for n, second in enumerate(names) for first in names[:n]]
    pairs = [pair for pair in pairs if sizes[pair[0]] * sizes[pair[1]] >= _FEWEST_KEYS]
    for first, second in pairs[:_MOST_SCREENED]:
        keys, distinct = pd.factorize(codes[first] * sizes[second] + codes[second])
        # If one column decides the other, then the pair is only that column again.
        if len(distinct) > max(sizes[first], sizes[second]):
            yield (first, second), keys


def _best_first(
    log: Survey, candidates: Mapping[_Columns, np.ndarray], trial: Trial
) -> Iterator[tuple[_Columns, float]]:
    """Yields the candidate that adds most to those before it, with the fraction of loss it cuts."""
    folds, rows = trial.folds, trial.folds.is_judged
    if not (candidates and rows.any()):
        return

    def seen(keys: np.ndarray) -> list[np.ndarray]:
        return [folds.seen(keys, values)[rows] for values in (None, trial.labels)]

    mean, features, reach = mean_rate(*seen(np.zeros(len(rows), np.int64))), {}, {}
    for columns, keys in candidates.items():
        counts, clicks = seen(keys)
        parts = [log_odds_ratio(counts, clicks, mean), count_band(counts), counts == 0]
        features[columns], reach[columns] = (
            np.array(parts, np.float32),
            _reach(counts, log.fraction),
        )

    model = Stack(trial)
    # The rows of a group or the copies of a row err together, which makes chance gains larger.
    by_unit = np.bincount(folds.units[rows], model.residuals)
    noise = _NOISE * max(by_unit @ by_unit / (model.residuals @ model.residuals), 1)
    least = _LEAST_GAIN_IF_LARGE if log.is_large else _LEAST_GAIN

    def gain_of(columns: _Columns, nats: float) -> float:
        gain = nats * reach[columns] / model.loss
        return gain if nats > noise and gain >= least else 0.0

    for _ in range(min(_MOST_STEPS, len(features))):
        nats = {columns: model.gain(own) for columns, own in features.items()}
        best = max(nats, key=lambda columns: gain_of(columns, nats[columns]))
        if not gain_of(best, nats[best]):
            return
        own, embedded = features.pop(best), low_rank_effects(log, best, trial)[None, rows]
        # A statistic draws the model away from a pair's embeddings, which does harm where they
        # predict better. So it must beat them, and only what it adds to them counts.
        rival = model.gain(embedded)
        gain = gain_of(best, model.gain(np.vstack([own, embedded])) - rival)
        if gain and nats[best] > rival:
            yield best, gain
            model.add(own)
        else:
            model.add(embedded)


def _reach(counts: np.ndarray, fraction: float) -> float:
    """Estimates how many times more rows have a known key in the whole log than in the sample."""
    unseen, once = np.mean(counts == 0), np.mean(counts == 1)
    if not (unseen and once):
        return 1.0
    # Taken as a Poisson count, an unseen key has this many rows outside the sample.
    outside = once / unseen * (1 / fraction - 1)
    return float((1 - unseen * np.exp(-outside)) / (1 - unseen))
