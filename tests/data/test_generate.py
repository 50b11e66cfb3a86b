import itertools

import pytest

from fwfm_keras.data import PLANTED_PAIRS, click_fields, generate_clicks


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
