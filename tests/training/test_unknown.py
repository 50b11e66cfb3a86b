"""Ids and blanks that the training rows do not have."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import fwfm_keras as fk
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
