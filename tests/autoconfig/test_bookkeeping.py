import numpy as np
import pandas as pd
import pytest

import fwfm_keras as fk


@pytest.fixture
def log():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({name: random.integers(0, 30, 3000).astype(str) for name in "abc"})
    return rows.assign(click=(random.random(3000) < 0.2) * 1)


def test_sampling_weights_are_no_field_but_a_parcel_s_weight_is(log):
    rates = np.where(log["a"] < "2", 5, 20)
    sampled = fk.config.infer(log.assign(weight=np.where(log["click"], 1, rates)), "click")
    assert (sampled.weight, list(sampled.fields)) == ("weight", ["a", "b", "c"])
    assert "weight: weight" in sampled.to_yaml("ads", "log.csv")
    parcels = log.assign(weight=rates, n=rates)
    assert fk.config.infer(parcels, "click").weight is None
    assert fk.config.infer(parcels, "click", weight="N").weight == "n"
    assert fk.config.infer(log.assign(sample_weight=rates), "click", weight="").weight is None


def test_a_column_that_only_tells_copies_apart_is_left_out(log):
    twice = pd.concat([log.assign(batch="b1", loader="x"), log.assign(batch="b2", loader="y")])
    assert list(fk.config.infer(twice, "click").fields) == ["a", "b", "c"]
    # The same values with new labels are new events.
    again = log.assign(click=log["click"].sample(frac=1, random_state=0).to_numpy())
    regions = pd.concat([log.assign(region="north"), again.assign(region="south")])
    assert "region" in fk.config.infer(regions, "click").fields
