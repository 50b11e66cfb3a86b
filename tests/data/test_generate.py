import itertools

import pytest

from fwfm_keras.data import PLANTED_PAIRS, click_fields, generate_ads, generate_clicks


def test_options():
    log = generate_clicks(20_000, 1, num_fields=12, click_rate=0.05)
    assert list(log) == ["click", *click_fields(12)]
    assert log["click"].mean() == pytest.approx(0.05, abs=0.005)
    assert generate_clicks(50, 1).equals(generate_clicks(50, 1))
    assert not generate_clicks(50, 1).equals(generate_clicks(50, 2))


def test_days_bring_new_ids_over_the_same_truth():
    days = [generate_clicks(30_000, day=day, num_fields=2, probability=True) for day in (0, 1)]
    assert len(set(days[1]["ad"]) - set(days[0]["ad"])) == 4
    first, second = (log.groupby(["site", "ad"])["probability"].mean() for log in days)
    assert first.corr(second) > 0.999


def test_the_planted_pairs_are_the_strongest():
    log = generate_clicks(30_000, num_fields=6, probability=True)

    def joint_effect(pair):
        means = [log.groupby(by)["probability"].transform("mean") for by in (*pair, list(pair))]
        return (means[2] - means[0] - means[1]).var()

    pairs = itertools.combinations(["site", "ad", "device", "advertiser", "country"], 2)
    assert sorted(pairs, key=joint_effect, reverse=True)[:2] == list(PLANTED_PAIRS)[:2]


def test_the_ad_log_follows_its_truth():
    log = generate_ads(20_001, seed=3, truth=True)
    plain = generate_ads(20_001, seed=3)
    assert plain.equals(log[plain.columns])
    assert log["click_probability"].mean() == pytest.approx(0.15, abs=1e-4)
    clicked = log[log["click"] == 1]
    assert clicked["conversion"].sum() == log["conversion"].sum()
    for rows, name in ((log, "click"), (clicked, "conversion")):
        likely = rows[rows[f"{name}_probability"] > rows[f"{name}_probability"].median()]
        assert likely[name].mean() == pytest.approx(likely[f"{name}_probability"].mean(), abs=0.02)
    assert log.groupby("position")["appeal"].mean().is_monotonic_decreasing
    assert not log.duplicated(["request_id", "ad"]).any()
