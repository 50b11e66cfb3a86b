"""What `init` chooses by held-out loss: how fine a quantity is, and which target statistics."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import fwfm_keras as fk

ROWS = 6000


@pytest.fixture
def random():
    return np.random.default_rng(0)


def clicks(random, logits):
    return (random.random(len(logits)) < expit(logits)).astype(int)


def pairs_log(random, rows=ROWS, pairs=600, strength=2.0):
    """Each pair of a user and an ad has an effect of its own, which neither has alone."""
    pair = random.integers(pairs, size=rows)
    users, ads = random.integers(60, size=(2, pairs))
    log = {"user_id": users[pair], "ad_id": ads[pair], "site_id": random.integers(90, size=rows)}
    effects = strength * random.normal(size=(60, 60))
    return pd.DataFrame(log).assign(click=clicks(random, effects[users, ads][pair]))


def chosen(log, **options):
    return [field.of for field in fk.config.infer(log, "click", **options).target_stats.values()]


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_a_quantity_is_a_spline_unless_single_amounts_matter(random, task):
    price, unrelated = random.uniform(1, 9, size=(2, ROWS))
    amount = random.integers(120, size=ROWS)
    logits = np.log(price) + random.normal(0, 1.5, 120)[amount]
    labels = clicks(random, logits) if task == "binary" else 1e4 * random.normal(logits)
    log = {"y": labels, "price": price, "unrelated": unrelated, "amount": amount}
    assert fk.config.infer(log, "y").fields == {
        "price": fk.Spline(),
        "unrelated": fk.Spline(),
        "amount": fk.Bucketized(256),
    }


def test_a_wavy_effect_gets_more_knots(random):
    x = random.random(ROWS)
    log = {"click": clicks(random, 2 * np.sin(30 * x)), "x": x}
    assert fk.config.infer(log, "click").fields["x"] == fk.Spline(knots=16)


def test_a_price_that_only_names_the_item_gets_no_fine_buckets(random):
    item = random.integers(40, size=ROWS)
    log = {"item_id": item, "price": random.lognormal(size=40)[item]}
    log["click"] = clicks(random, random.normal(size=40)[item])
    assert fk.config.infer(log, "click").fields["price"] == fk.Spline()


def test_the_pair_that_matters_is_chosen_and_written_with_its_reason(random, tmp_path):
    log = pairs_log(random).assign(user_id_ad_id_stats="taken")
    draft = fk.config.infer(log, "click")
    stats = fk.TargetStats(of=("user_id", "ad_id"), label="click")
    assert draft.target_stats == {"user_id_ad_id_stats_": stats}

    text = draft.to_yaml("ads", "log.csv")
    assert "{kind: target_stats, of: [user_id, ad_id]}  # how often" in text
    (tmp_path / "ads.yaml").write_text(text)
    assert fk.config.load(tmp_path / "ads.yaml").fields == draft.fields | draft.target_stats
    assert not chosen(log, target_stats=False)
    assert not chosen(log, task="regression")


def test_shuffled_labels_and_additive_effects_get_none(random):
    log = pairs_log(random)
    assert not chosen(log.assign(click=random.permutation(log["click"])))
    users, ads = random.normal(size=(2, 60))
    assert not chosen(log.assign(click=clicks(random, users[log["user_id"]] + ads[log["ad_id"]])))


def test_a_pair_that_embeddings_predict_better_gets_none():
    assert not chosen(fk.data.generate_clicks(ROWS, num_fields=5))


def test_labels_that_agree_only_within_a_group_or_a_copy_get_none(random):
    visits = pairs_log(random, rows=1200, pairs=50_000, strength=0)
    log = visits.assign(c=range(1200)).loc[visits.index.repeat(5)]
    ranked = log.assign(place=np.arange(len(log)) % 5)
    assert chosen(ranked.drop(columns="c"), group="")
    assert not chosen(ranked, group="c")
    assert not chosen(log.drop(columns="c").assign(row=range(len(log))))


def test_with_a_time_a_pair_must_help_on_later_rows_that_do_not_validate(random):
    def in_order(*parts):
        log = pd.concat(parts)
        return log.assign(time=1_700_000_000 + 600 * np.arange(len(log)))

    assert chosen(in_order(pairs_log(random))) == [("user_id", "ad_id")]
    bursts = in_order(*(pairs_log(random, rows=60, pairs=6) for _ in range(100)))
    assert chosen(bursts, time="")
    assert not chosen(bursts, group="")
    late = in_order(pairs_log(random, 5400, strength=0), pairs_log(random, 600, 30, strength=9))
    assert not chosen(late)


def test_a_pair_that_is_the_whole_row_is_not_chosen(random):
    log = pairs_log(random).assign(day=np.arange(ROWS) // 60).drop(columns="site_id")
    assert not chosen(log, time="day")


def test_a_large_log_gets_buckets_and_only_statistics_with_a_large_gain(random, monkeypatch):
    weak = pairs_log(random, rows=20_000, strength=0.42).assign(price=random.random(20_000))
    assert chosen(weak)
    monkeypatch.setattr("fwfm_keras.autoconfig.survey.LARGE_ROWS", ROWS)
    draft = fk.config.infer(weak, "click")
    assert (draft.fields["price"], draft.target_stats) == (fk.Bucketized(), {})
    assert chosen(pairs_log(random))


def test_a_gain_is_scaled_to_the_repeats_that_the_sample_misses(random, monkeypatch):
    def gain(log):
        reason = fk.config.infer(log, "click").added[0].reason
        return float(reason.split()[-1].rstrip("%"))

    log = pairs_log(random, rows=20_000, pairs=20_000, strength=4)
    whole = gain(log)
    monkeypatch.setattr("fwfm_keras.autoconfig.survey.SAMPLE_ROWS", 2000)
    scaled = gain(log)
    monkeypatch.setattr("fwfm_keras.autoconfig.target_stats._reach", lambda *_: 1)
    assert 1.5 * gain(log) < scaled < whole
