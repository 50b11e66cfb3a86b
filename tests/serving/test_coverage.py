import numpy as np
import pandas as pd
import pytest

import fwfm_keras as fk
from fwfm_keras.serving.coverage import misfits


def rows(seed, count=1000):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "site": random.choice(["news", "shop"], count),
            "user": random.integers(0, 500, count),
            "tags": random.choice(["a|b", "b"], count),
            "at": random.choice(["2024-05-06 10:00", "2024-05-07 11:00"], count),
            "price": np.where(random.random(count) < 0.3, np.nan, 2.5),
        }
    )


@pytest.fixture(scope="module")
def check():
    fields = {"site": fk.Categorical(), "user": fk.Categorical(), "at": fk.Timestamp()}
    encoder = fk.FieldEncoder(fields | {"tags": fk.MultiCategorical(), "price": fk.Numeric()})
    encoder.adapt(rows(0))
    coverage = fk.serving.Coverage.of(encoder, rows(1))
    assert 0.2 < coverage.fields["user"]["unseen"] < 0.5
    return lambda data, recorded=True: misfits(encoder, coverage if recorded else None, data)


@pytest.mark.parametrize(
    ("change", "parts"),
    [
        (
            {"site": "NEWS"},
            ["'site' is out-of-vocabulary in 100%", "0% in val", "'NEWS'", "'shop'"],
        ),
        ({"site": ["news"] * 700 + ["?"] * 300}, ["'site' is out-of-vocabulary in 30%"]),
        ({"user": np.arange(1000) + 500}, ["'user' is out-of-vocabulary in 100%"]),
        ({"at": "May 6th"}, ["'at.hour' is out-of-vocabulary", "'May 6th'", "expects values"]),
        ({"at": "2024-05-11 10:00"}, ["'at.weekday' is out-of-vocabulary", "no such times"]),
        ({"price": np.nan}, ["'price' is blank in 100%", "expects numbers such as", "2.5"]),
        ({"tags": "a|b|" * 40 + "a"}, ["'tags' is cut short", "'a|b|a|b"]),
    ],
)
def test_a_field_that_is_far_off_is_named_with_examples(check, change, parts):
    [message] = check(rows(2).assign(**change))
    assert [part for part in parts if part not in message] == []


def test_ordinary_rows_raise_no_alarm(check):
    assert [check(rows(seed, count)) for seed, count in enumerate([20, 30, 100, 3000])] == [[]] * 4
    assert check(rows(2, 5).assign(site="new", price=np.nan)) == []
    assert check(rows(2).assign(user="one new user")) == []
    assert check(rows(2, 3000).assign(user="one new user")) != []


def test_without_a_record_only_a_field_that_is_nearly_all_unknown_is_named(check):
    assert check(rows(2).assign(price=np.nan), recorded=False) == []
    [message] = check(rows(2).assign(site="NEWS"), recorded=False)
    assert "'site' is out-of-vocabulary in 100% of these rows." in message


@pytest.mark.parametrize("kind", [fk.Bucketized(), fk.Numeric(), fk.Spline()])
def test_numbers_far_from_those_of_training_are_named(kind):
    random = np.random.default_rng(0)
    log = pd.DataFrame({"price": random.lognormal(3, 1, 3000), "day": np.arange(3000) // 100 + 1})
    encoder = fk.FieldEncoder({"price": kind, "day": kind})
    encoder.adapt(log[:2500])
    coverage = fk.serving.Coverage.of(encoder, log[2500:])
    for price in (0, 100 * log["price"]):
        [message] = misfits(encoder, coverage, log.assign(price=price))
        assert "'price' is out of its usual range" in message
    assert "such as 0. " in misfits(encoder, coverage, log.assign(price=0))[0]
    few, dearest, one_day = log[:10].assign(price=0), log.nlargest(60, "price"), log[200:300]
    assert [misfits(encoder, coverage, part) for part in (log, few, dearest, one_day)] == [[]] * 4
