"""Recognises an aggregated log, in which each row sums up some trials."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import stats

from fwfm_keras.autoconfig import names
from fwfm_keras.autoconfig.leaks import Verdict, by_presence
from fwfm_keras.autoconfig.names import is_named
from fwfm_keras.autoconfig.readings.base import Reading
from fwfm_keras.autoconfig.readings.quantities import NumberStyle, read_numbers
from fwfm_keras.autoconfig.split import Split
from fwfm_keras.autoconfig.survey import SAMPLE_ROWS, Column, Survey
from fwfm_keras.data.sampling import SEED
from fwfm_keras.errors import InputError

# The rank correlations from which a column is taken for one more sum or ratio of a row's trials.
_WITH_TRIALS, _WITH_CLICKS = 0.6, 0.9
_FEWEST_ROWS = 20
# How far a count that comes from a rounded rate may be from a whole number, in most of the rows.
_ROUNDING, _MOST_ROWS = 0.05, 0.9


class Totals(NamedTuple):
    """The column of trials, and the trials and clicks of each sampled row."""

    column: str
    are_rates: bool
    trials: np.ndarray
    clicks: np.ndarray

    @property
    def rates(self) -> np.ndarray:
        """Each row's click-through rate. A row with no trials has 0."""
        return self.clicks / np.where(self.trials > 0, self.trials, 1)

    def is_rate_of_trials(self, rates: np.ndarray) -> bool:
        """Whether a later rate gives whole counts out of the trials, and not out of the clicks."""
        rows = rates > 0
        if rows.sum() < _FEWEST_ROWS:
            return False
        of_trials, of_clicks = (rates[rows] * own[rows] for own in (self.trials, self.clicks))
        fits = (of_trials <= self.clicks[rows] + _ROUNDING).mean() > _MOST_ROWS
        # With very many trials, rounding hides whole counts. But no count is a small fraction of 1.
        is_whole = _whole_share(of_trials) > _MOST_ROWS or (of_clicks < 0.5).mean() > 0.5
        return bool(fits and is_whole and _whole_share(of_clicks) < 0.5)

    def check_leak(self, column: Column, numbers: np.ndarray | None) -> Verdict | None:
        """Finds the log's other metrics, such as the cost, which no single impression has."""
        if numbers is not None and not is_named(column.name, names.ID):
            for subject, own, least in (
                ("trials", self.trials, _WITH_TRIALS),
                ("clicks", self.clicks, _WITH_CLICKS),
                ("click-through rate", self.rates, _WITH_CLICKS),
            ):
                if _rank_correlation(numbers, own) > least:
                    return Verdict(True, f"it rises with a row's {subject}", is_measured=False)
            if is_named(column.name, names.METRIC):
                return Verdict(True, "it is named like a metric of a report", is_measured=False)
        # An id may explain the rates of large totals in full, so that is no sign of a leak here.
        return by_presence(column, self.clicks, is_binary=False)

    def expand(
        self, log: Survey, readings: Mapping[str, Reading], split: Split
    ) -> tuple[Survey, dict[str, Reading], np.ndarray, Split]:
        """Returns a sample of single trials, with its readings, its labels and its split."""
        ends = np.cumsum(self.trials)
        size = min(int(ends[-1]), SAMPLE_ROWS)
        drawn = np.sort(np.random.default_rng(SEED).choice(int(ends[-1]), size, replace=False))
        rows = np.searchsorted(ends, drawn + 0.5)
        labels = (ends[rows] - drawn - 0.5 < self.clicks[rows]).astype(np.float64)
        columns = {
            name: dataclasses.replace(column, sample=column.sample.take(rows))
            for name, column in log.columns.items()
        }
        taken = {
            name: one if one.numbers is None else one._replace(numbers=one.numbers[rows])
            for name, one in readings.items()
        }
        times = None if split.times is None else split.times[rows]
        sample = Survey(columns, log.rows, log.places[rows], ends[-1] / log.fraction)
        return sample, taken, labels, split._replace(times=times)


def given_totals(column: Column, label: str, numbers: np.ndarray, style: NumberStyle) -> Totals:
    """Reads the trials that the user named, and checks the sampled labels against them."""
    trials = read_numbers(column, style)
    if trials is None or not (trials >= 0).all():
        raise InputError(f"The trials in {column.name!r} must be 0 or more in every row.")
    if are_rates(numbers):
        return Totals(column.name, True, trials, numbers * trials)
    if _is_in_points(label, numbers):
        raise InputError(
            f"The label {label!r} goes up to {numbers.max():g}, so it seems to be in percent. "
            "A rate must be from 0 to 1, or be written with its sign, as in 4.2%."
        )
    if len(wrong := np.flatnonzero((numbers < 0) | (numbers > trials))):
        raise InputError(
            f"The label {label!r} must be from 0 to the trials in {column.name!r}, but one row "
            f"has {numbers[wrong[0]]:g} out of {trials[wrong[0]]:g}."
        )
    return Totals(column.name, False, trials, numbers)


def find_totals(log: Survey, label: str, numbers: np.ndarray, style: NumberStyle) -> Totals | None:
    """Finds an evident pair, such as `clicks` or `ctr` beside `impressions`."""
    is_rate = are_rates(numbers) or _is_in_points(label, numbers)
    if not is_named(label, names.RATE if is_rate else names.COUNT):
        return None
    candidates = [name for name in log.columns if is_named(name, names.TRIALS)]
    for name in sorted(candidates, key=lambda name: not is_named(name, "impr")):
        try:
            return given_totals(log.columns[name], label, numbers, style)
        except InputError as error:
            if is_named(name, "impr"):  # Taking this for a regression would hide the mistake.
                advice = "Correct the log, or set `model.task: regression`."
                raise InputError(f"{error} {advice}") from None
    return None


def are_rates(numbers: np.ndarray) -> bool:
    return bool(((numbers >= 0) & (numbers <= 1)).all() and (numbers % 1).any())


def _whole_share(counts: np.ndarray) -> float:
    return float((np.abs(counts - np.maximum(counts.round(), 1)) < _ROUNDING).mean())


def _is_in_points(label: str, numbers: np.ndarray) -> bool:
    """Whether a column such as `ctr` holds 4.2 for 4.2%."""
    is_rate = is_named(label, names.RATE) and is_named(label, names.METRIC)
    return is_rate and bool(numbers.min() >= 0 and 1 < numbers.max() <= 100)


def _rank_correlation(first: np.ndarray, second: np.ndarray) -> float:
    first, second = first[~np.isnan(first)], second[~np.isnan(first)]
    can_tell = len(first) >= _FEWEST_ROWS and np.ptp(first) and np.ptp(second)
    return stats.spearmanr(first, second).statistic if can_tell else 0.0
