"""Finds the columns that describe how a log was sampled or delivered, and not what happened."""

from collections.abc import Mapping

import numpy as np

from fwfm_keras.autoconfig import names
from fwfm_keras.autoconfig.readings.base import Reading
from fwfm_keras.autoconfig.survey import Column, Survey
from fwfm_keras.data.fingerprints import scramble
from fwfm_keras.fields import Timestamp

_FEWEST_PAIRS = 20


def find_weight(log: Survey, labels: np.ndarray) -> str | None:
    """Returns the column of sample weights. A plain `weight` may be that of a parcel."""
    for name, column in log.columns.items():
        if names.is_named(name, names.WEIGHT) and ((weights := column.plain_numbers) > 0).all():
            # Clicks are too few to be sampled, so they all keep the lowest weight.
            spares_clicks = (weights[labels == 1] == weights.min()).all() and (labels == 1).any()
            if np.ptp(weights) and (spares_clicks or names.is_named(name, names.SAMPLE_WEIGHT)):
                return name
    return None


def find_deliveries(
    log: Survey, readings: Mapping[str, Reading], labels: np.ndarray, time: str | None
) -> list[str]:
    """Returns the fields, such as a batch's number, that alone tell a row from its copy."""
    fields = [name for name, reading in readings.items() if reading.field and name != time]
    suspects = [
        name
        for name in fields
        if isinstance(readings[name].field, Timestamp) or _never_returns(log.columns[name])
    ]
    if not suspects:
        return []
    hashes = {
        name: scramble(log.columns[name].codes.astype(np.uint64) + np.uint64(at << 32))
        for at, name in enumerate(fields)
    }
    whole = np.sum(list(hashes.values()), axis=0)
    for ignored in (*([name] for name in suspects), suspects):
        rest = whole - np.sum([hashes[name] for name in ignored], axis=0)
        order = np.argsort(rest, kind="stable")
        first, second = order[:-1], order[1:]
        are_twins = (rest[first] == rest[second]) & (whole[first] != whole[second])
        first, second = first[are_twins], second[are_twins]
        if len(first) > max(_FEWEST_PAIRS, 0.01 * log.fraction * len(labels)) and (
            len(ignored) < len(fields) and _labels_agree(labels[first], labels[second])
        ):
            return [
                name
                for name in ignored
                if np.mean(hashes[name][first] != hashes[name][second]) > 0.5
            ]
    return []


def _never_returns(column: Column) -> bool:
    """Checks that each value fills one long stretch of the log."""
    changes = np.count_nonzero(np.diff(column.codes))
    return bool(changes == column.codes.max() and changes < len(column.codes) / 50)


def _labels_agree(first: np.ndarray, second: np.ndarray) -> bool:
    """Checks that pairs of labels differ far less often than chance would make them."""
    by_chance = np.sum(first != np.random.default_rng(0).permutation(second))
    return by_chance >= _FEWEST_PAIRS and np.sum(first != second) < by_chance / 4
