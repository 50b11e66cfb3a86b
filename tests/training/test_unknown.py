"""Ids and blanks that the training rows do not have."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import fwfm_keras as fk
from fwfm_keras.training.debuts import new_fractions
from fwfm_keras.training.unknown import Forgetting


def ad_log(rows, seed):
    """No ad is rare, and the ads differ so much that the mean logit is far from the mean rate."""
    random = np.random.default_rng(seed)
    ad, price = random.integers(0, 100, rows), random.random(rows)
    rate = expit(np.linspace(-5, 0, 100)[ad] + 2 * price - 1)
    return pd.DataFrame({"ad": ad, "price": price, "click": random.random(rows) < rate})


def test_a_new_ad_and_a_first_blank_are_calibrated(run):
    stats = fk.TargetStats(of=["ad"])
    fields = {"ad": fk.Categorical(), "price": fk.Spline(), "ad_stats": stats}
    trained = run(ad_log(40_000, 0), fields, train={"epochs": 6})
    later = ad_log(20_000, 1)
    for changed in ({"ad": "new"}, {"ad": ""}, {"price": np.nan}):
        scores = trained.model(trained.encoder.encode(later.assign(**changed)))
        assert np.mean(scores) == pytest.approx(later["click"].mean(), rel=0.1), changed


def test_a_forgotten_id_looks_exactly_like_a_new_one():
    rows = ad_log(4000, 0)
    stats = fk.TargetStats(of=["ad"], label="click")
    encoder = fk.FieldEncoder({"price": fk.Spline(), "ad": fk.Categorical(), "ad_stats": stats})
    encoder.adapt(rows)
    inputs = Forgetting(encoder, 0.25)(encoder.encode(rows), np.random.default_rng(0))
    is_forgotten = inputs["ids"][:, encoder.slots["ad"][0]] == fk.fields.UNSEEN
    assert is_forgotten.mean() == pytest.approx(0.22, abs=0.04)
    expected = encoder.encode(rows.assign(ad=rows["ad"].where(~is_forgotten, -1)))
    for name, array in expected.items():
        np.testing.assert_array_equal(inputs[name], array)


def test_with_times_the_ids_that_were_new_are_forgotten():
    """Ten old ads have most rows. Each of 100 later ones has a short life."""
    random = np.random.default_rng(0)
    ages = np.linspace(1, 0, 20_000)
    later = 10 + (ages * 100).astype(int)
    ad = np.where(random.random(len(ages)) < 0.8, random.integers(10, size=len(ages)), later)
    rows = pd.DataFrame({"ad": ad, "device": ad % 3})
    encoder = fk.FieldEncoder({"ad": fk.Categorical(), "device": fk.Categorical()})
    encoder.adapt(rows)
    ids = encoder.encode(rows)
    fractions = new_fractions(encoder, lambda: [(ids, ages)])
    assert list(fractions) == ["ad"]
    is_new = (ad >= 10) & (ages < 0.8)
    np.testing.assert_array_equal(fractions["ad"][ids[:, 0]], is_new)
    is_forgotten = Forgetting(encoder, 0.02, fractions)(ids.copy(), random)[:, 0] == 0
    assert is_forgotten[is_new].mean() == pytest.approx(0.18, abs=0.03)
    assert not is_forgotten[~is_new & (ids[:, 0] != 0)].any()


def test_the_first_of_two_days_has_no_new_ids():
    rows = pd.DataFrame({"ad": np.arange(400) % 100})
    encoder = fk.FieldEncoder({"ad": fk.Categorical()})
    encoder.adapt(rows)
    ages = np.repeat([0.75, 0.25], 200)
    assert new_fractions(encoder, lambda: [(encoder.encode(rows), ages)]) == {}
