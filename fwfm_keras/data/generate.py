"""A synthetic click log with known click probabilities, for the demo, tests and benchmarks."""

import itertools
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from fwfm_keras.errors import InputError

# The pairs of fields that decide clicks, strongest first, and each one's spread in the logit.
PLANTED_PAIRS: Mapping[tuple[str, str], float] = {
    ("site", "ad"): 1.6,
    ("device", "advertiser"): 1.1,
    ("country", "tags"): 0.7,
}

_FIELDS: Mapping[str, dict[str, Any]] = {
    "site": {"kind": "categorical"},
    "ad": {"kind": "categorical"},
    "device": {"kind": "categorical"},
    "advertiser": {"kind": "categorical"},
    "country": {"kind": "categorical"},
    "tags": {"kind": "multi_categorical", "separator": "|"},
    "price": {"kind": "numeric"},
    "visits": {"kind": "bucketized"},
    "user": {"kind": "categorical"},
    "browser": {"kind": "categorical"},
}
_SIZES = {"site": 30, "ad": 40, "device": 4, "advertiser": 15, "country": 10, "user": 2000}
_NEW_IDS_A_DAY = {"ad": 4, "user": 200}
_NUM_TAGS, _MAX_TAGS, _RANK, _OTHER_SIZE = 12, 3, 2, 8


def click_fields(num_fields: int = 10) -> dict[str, dict[str, Any]]:
    """Returns the `fields` section of a configuration for a log from `generate_clicks`.

    Args:
        num_fields: the number of fields, as in `generate_clicks`.

    Example:
        >>> fk.data.click_fields(2)
        {'site': {'kind': 'categorical'}, 'ad': {'kind': 'categorical'}}
    """
    if num_fields < 2:
        raise InputError(f"A click log needs at least 2 fields, not {num_fields}.")
    extras = ((f"extra_{n}", {"kind": "categorical"}) for n in itertools.count(1))
    fields = itertools.islice(itertools.chain(_FIELDS.items(), extras), num_fields)
    return {name: dict(field) for name, field in fields}


def generate_clicks(
    rows: int,
    seed: int = 0,
    *,
    num_fields: int = 10,
    day: int = 0,
    click_rate: float = 0.2,
    probability: bool = False,
) -> pd.DataFrame:
    """Generates a click log in which each field matters a little, and some pairs matter a lot.

    The pairs are those of `PLANTED_PAIRS` for which the log has both fields. Every call uses the
    same true model, so a model that is trained on one seed or day can be tested on another.

    Args:
        rows: the number of rows.
        seed: the random seed for drawing the rows.
        num_fields: how many fields to take from this list: site, ad, device, advertiser, country,
            tags (a list), price and visits (numbers with blanks), user, browser, extra_1, extra_2
            and so on.
        day: the day's number. Each day, new ads and users replace a tenth of the old ones.
        click_rate: the expected click-through rate.
        probability: whether to add a column of that name, with each row's true click probability.

    Returns:
        A DataFrame with the label `click` and a column for each field.

    Example:
        >>> list(fk.data.generate_clicks(100, num_fields=3).columns)
        ['click', 'site', 'ad', 'device']
    """
    if not 0 < click_rate < 1:
        raise InputError(f"`click_rate` must be between 0 and 1, not {click_rate}.")
    random = np.random.default_rng([seed, day])
    columns, traits = {}, {}
    for name in click_fields(num_fields):
        columns[name], traits[name] = _draw(name, rows, day, random)
    # A value's traits are its main effect, followed by its vector for interactions.
    logit = np.sum([0.2 * trait[:, 0] for trait in traits.values()], axis=0)
    for (left, right), strength in PLANTED_PAIRS.items():
        if left in traits and right in traits:
            logit += strength * (traits[left] * traits[right])[:, 1:].sum(axis=1) / _RANK**0.5
    chance = calibrated(logit, click_rate)
    log = pd.DataFrame({"click": (random.random(rows) < chance).astype(np.int64), **columns})
    return log.assign(probability=chance) if probability else log


def _draw(
    name: str, rows: int, day: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Returns one field's column, and the traits of each row's value."""
    if name in ("price", "visits"):
        normal = random.standard_normal(rows)
        values = np.exp(normal + 1).round(2 if name == "price" else 0)
        return np.where(random.random(rows) < 0.03, np.nan, values), normal[:, None]
    if name == "tags":
        ids = random.random((rows, _NUM_TAGS)).argsort(axis=1)[:, :_MAX_TAGS]
        used = np.arange(_MAX_TAGS) < random.integers(1, _MAX_TAGS + 1, (rows, 1))
        words = token_names("tag", _NUM_TAGS)[ids]
        lists = words[:, 0] + np.where(used, "|" + words, "")[:, 1:].sum(axis=1)
        traits = traits_of(name, _NUM_TAGS)[ids] * used[..., None]
        return lists, traits.sum(axis=1) / used.sum(axis=1, keepdims=True)
    size, first = _SIZES.get(name, _OTHER_SIZE), day * _NEW_IDS_A_DAY.get(name, 0)
    popularity = 1 / np.sqrt(np.arange(size) + 3)
    ids = first + random.choice(size, rows, p=popularity / popularity.sum())
    return token_names(name, first + size)[ids], traits_of(name, first + size)[ids]


def token_names(prefix: str, count: int) -> np.ndarray:
    return np.array([f"{prefix}_{n}" for n in range(count)], dtype=object)


def traits_of(name: str, count: int) -> np.ndarray:
    """Returns traits that depend only on the name. A larger `count` only adds rows at the end."""
    random = np.random.default_rng(zlib.crc32(name.encode()))
    own, turn = random.standard_normal((count, 2)).T
    # Vectors that are spread evenly round a circle average to zero, so a pair adds no main effect.
    angle = np.arange(count) * np.pi * (3 - 5**0.5) + 0.2 * turn
    return np.column_stack([own, 2**0.5 * np.cos(angle), 2**0.5 * np.sin(angle)])


def calibrated(logit: np.ndarray, rate: float, weights: np.ndarray | float = 1.0) -> np.ndarray:
    """Returns probabilities whose weighted mean is `rate`. Bisection finds the bias for that."""
    bias = 0.0
    for step in 20 * 0.5 ** np.arange(24):
        chance = 1 / (1 + np.exp(-logit - bias))
        bias += step if np.sum(weights * (chance - rate)) < 0 else -step
    return chance
