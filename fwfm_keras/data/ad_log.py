"""A synthetic ad log with positions, histories, content and conversions, whose truth is known."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from fwfm_keras.data.generate import calibrated, token_names, traits_of
from fwfm_keras.errors import InputError

_ADS, _SITES, _USERS, _TOPICS, _CONTENT_SIZE, _LONGEST_HISTORY = 240, 20, 2000, 8, 8, 8
# What each position adds to the logit of a click. Every request fills all of them.
_POSITION_EFFECTS = np.array([1.0, 0.2, -0.4, -0.8])
_FIRST_DAY, _DAY_SECONDS = np.datetime64("2025-03-01T00:00:00"), 86_400


class _Ads(NamedTuple):
    """What is true of each ad, in every log. Its topic is its number modulo `_TOPICS`."""

    appeal: np.ndarray
    persuasion: np.ndarray
    bid: np.ndarray
    content: np.ndarray


def generate_ads(
    rows: int,
    seed: int = 0,
    *,
    day: int = 0,
    click_rate: float = 0.15,
    conversion_rate: float = 0.05,
    truth: bool = False,
) -> pd.DataFrame:
    """Generates one day of an ad log, in which each request shows four ads.

    An earlier ranker gave the top positions to ads with a high appeal and a high price, and those
    positions get more clicks. A user clicks more on an ad whose topic is in their history, and on
    an ad that suits the site. A conversion depends on that same suitability, but on other traits
    of the ad and the user, and not on the position. Every call uses the same true model.

    Args:
        rows: the number of rows.
        seed: the random seed for drawing the rows.
        day: the day's number, which sets the times and also varies the rows.
        click_rate: the expected click-through rate.
        conversion_rate: the expected fraction of the clicks that convert.
        truth: whether to add four columns: `click_probability`; `relevance`, which is that
            probability without the position's effect; `conversion_probability`, given a click; and
            `appeal`, the ad's own part in the logit of a click.

    Returns:
        A DataFrame with the columns `time`, `request_id`, `user`, `site`, `ad`, `position` (1 to
        4), `history` (up to 8 ads joined by `|`, the latest last), `content` (a list of 8 numbers
        that describe the ad), `price`, `click` and `conversion`.

    Example:
        >>> log = fk.data.generate_ads(1000)
        >>> log["request_id"].nunique(), bool((log["conversion"] <= log["click"]).all())
        (250, True)
    """
    for name, rate in (("click_rate", click_rate), ("conversion_rate", conversion_rate)):
        if not 0 < rate < 1:
            raise InputError(f"`{name}` must be between 0 and 1, not {rate}.")
    random, ads = np.random.default_rng([seed, day, *b"ads"]), _ads()
    slots = len(_POSITION_EFFECTS)
    requests = -(-rows // slots)
    request, position = np.divmod(np.arange(rows), slots)
    user, site = (random.integers(size, size=requests)[request] for size in (_USERS, _SITES))
    history, is_known = _histories(requests, random)
    ad = _ranked(ads, requests, random).ravel()[:rows]
    log_price = ads.bid[ad] + 0.3 * random.standard_normal(rows)

    is_alike = (history[request] % _TOPICS == ad[:, None] % _TOPICS) & is_known[request]
    interest = np.minimum(is_alike.sum(axis=1), 2) / 2
    sites = traits_of("site", _SITES)[site]
    suitability = (sites * traits_of("ad", _ADS)[ad])[:, 1:].sum(axis=1) / 2**0.5
    clickers, buyers = (traits_of(name, _USERS)[user, 0] for name in ("user", "buyer"))
    logit = ads.appeal[ad] + 0.8 * suitability + 1.5 * interest + 0.3 * (sites[:, 0] + clickers)
    effect = _POSITION_EFFECTS[position]
    chance = calibrated(logit + effect, click_rate)
    logit = ads.persuasion[ad] + suitability + 0.5 * interest + 0.3 * buyers - 0.4 * log_price
    converts = calibrated(logit, conversion_rate, chance)
    click = random.random(rows) < chance

    seconds = day * _DAY_SECONDS + np.sort(random.integers(_DAY_SECONDS, size=requests))
    names = token_names("ad", _ADS)
    lists = ["|".join(names[own[known]]) for own, known in zip(history, is_known, strict=True)]
    log = {
        "time": _FIRST_DAY + seconds[request].astype("timedelta64[s]"),
        "request_id": token_names(f"request_{seed}_{day}", requests)[request],
        "user": token_names("user", _USERS)[user],
        "site": token_names("site", _SITES)[site],
        "ad": names[ad],
        "position": position + 1,
        "history": np.array(lists, object)[request],
        "content": ads.content[ad].tolist(),
        "price": np.exp(log_price + 1).round(2),
        "click": click.astype(np.int64),
        "conversion": (click & (random.random(rows) < converts)).astype(np.int64),
    }
    if truth:
        log["click_probability"] = chance
        log["relevance"] = chance / (chance + (1 - chance) * np.exp(effect))
        log["conversion_probability"], log["appeal"] = converts, ads.appeal[ad]
    return pd.DataFrame(log)


def _ads() -> _Ads:
    random = np.random.default_rng([*b"ad traits"])
    appeal, other, bid = random.standard_normal((3, _ADS))
    topics = random.standard_normal((_TOPICS + 1, _CONTENT_SIZE))
    noise = random.standard_normal((_ADS, _CONTENT_SIZE))
    # The content shows an ad's topic, and some of its appeal.
    content = topics[np.arange(_ADS) % _TOPICS] + 0.3 * appeal[:, None] * topics[-1] + 0.3 * noise
    return _Ads(0.5 * appeal, 0.3 * appeal + 0.4 * other, 0.5 * bid, content.round(3))


def _histories(requests: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Draws ads from two topics of the moment, which a user's id does not show, and a mask."""
    shape = (requests, _LONGEST_HISTORY)
    interests = random.integers(_TOPICS, size=(requests, 2))
    topics = np.take_along_axis(interests, random.integers(2, size=shape), axis=1)
    lengths = random.integers(_LONGEST_HISTORY + 1, size=(requests, 1))
    history = topics + _TOPICS * random.integers(_ADS // _TOPICS, size=shape)
    return history, np.arange(_LONGEST_HISTORY) < lengths


def _ranked(ads: _Ads, requests: int, random: np.random.Generator) -> np.ndarray:
    """Draws different ads for each request, in the order that the earlier ranker gave them."""
    slots = len(_POSITION_EFFECTS)
    steps = random.integers(1, _ADS // slots, size=(requests, slots)).cumsum(axis=1)
    shown = (random.integers(_ADS, size=(requests, 1)) + steps) % _ADS
    scores = (ads.appeal + 1.5 * ads.bid)[shown] + 0.5 * random.standard_normal(shown.shape)
    return np.take_along_axis(shown, np.argsort(-scores, axis=1), axis=1)
