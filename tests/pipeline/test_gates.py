import numpy as np
import pandas as pd
import pytest

import fwfm_keras as fk
from fwfm_keras.config.pipeline import Gates
from tfx_pipeline.components import records, statistics
from tfx_pipeline.gates.ageing import allowing_for
from tfx_pipeline.gates.data import check_rows, check_statistics, check_unseen
from tfx_pipeline.gates.fit import check_fit, check_segments, usual_loss
from tfx_pipeline.gates.model import check_model
from tfx_pipeline.gates.scores import Scores


def gates_of(reasons):
    return [reason.partition(":")[0] for reason in reasons]


@pytest.fixture(scope="module")
def config(make_config):
    return make_config(".")


def compare(config, now, before):
    columns = records.example_columns(config)
    both = (
        statistics.describe(fk.data.to_batches(log, columns)).datasets[0] for log in (now, before)
    )
    return [reason for _, reason in check_statistics(config, *both)]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"site": ""}, "max_blank_jump: 'site' is blank in 100.0% of rows, up from 0.0%"),
        ({"price": np.nan}, "max_blank_jump: 'price'"),
        ({"price": lambda log: log["price"] * 100}, "max_drift: 'price' drifted by 0.9"),
        ({"country": "country_0"}, "max_drift: 'country'"),
        ({"click": lambda log: log["click"] * (log.index % 5 == 0)}, "max_label_ratio"),
        ({"click": lambda log: 1 - log["click"]}, "max_label_ratio"),
    ],
)
def test_a_spoiled_day_fails_its_gate(config, change, reason):
    before, now = (fk.data.generate_clicks(3000, day=day) for day in (0, 1))
    (found,) = compare(config, now.assign(**change), before)
    assert found.startswith(reason)


def test_small_healthy_days_pass(config):
    days = [fk.data.generate_clicks(40, day=day) for day in range(6)]
    assert not [reason for day in days[1:] for reason in compare(config, day, days[0])]


def test_an_ignored_field_may_change(make_config):
    config = make_config(".", pipeline={"gates": {"data": {"ignore": ["site"]}}})
    log = fk.data.generate_clicks(1000)
    assert not compare(config, log.assign(site=""), log)
    shares, rows = {"site": 1.0, "ad": 1.0, "device": 0.3}, (1000, 1000)
    [(_, reason)] = check_unseen(config.pipeline.gates, shares, dict.fromkeys(shares, 0.1), rows)
    assert reason.startswith("max_unseen_jump: 'ad'")


def test_positions_that_are_numbered_anew_are_refused(make_config):
    config = make_config(".", fields={"ad": fk.Categorical(), "place": fk.Numeric(bias=True)})
    log = fk.data.generate_clicks(8000).assign(place=np.arange(8000) % 3 + 1)
    assert not compare(config, log, log)
    assert gates_of(compare(config, log.assign(place=log["place"] - 1), log)) == ["max_bias_drift"]
    now, before = ({"place": share, "ad": share} for share in (0.18, 0))
    [(_, reason)] = check_unseen(Gates(), now, before, (2000, 2000), bias=["place"])
    assert reason.startswith("max_bias_unseen_jump: 'place'")


def test_a_model_that_has_missed_a_week_does_not_refuse_new_values():
    def reasons(age):
        gates = allowing_for(Gates(), age, 1000)
        return list(check_unseen(gates, {"ad": 0.9}, {"ad": 0.1}, (1000, 1000)))

    assert (len(reasons(1)), len(reasons(8))) == (1, 0)
    limits = [allowing_for(Gates(), age, 10**8).data.max_loss_jump for age in (0, 1, 8)]
    assert limits == pytest.approx([0.1, 0.1, 0.31], abs=1e-3)


def test_a_day_needs_a_fifth_of_the_usual_rows(config):
    assert gates_of(check_rows(config, 300, 10_000)) == ["min_rows_ratio"]
    assert not list(check_rows(config, 2000, 10_000))


def draw(seed, rows=4000):
    """Labels, and the logits behind them."""
    random = np.random.default_rng(seed)
    logits = random.normal(-1.5, 1.2, rows)
    return (random.random(rows) < sigmoid(logits)).astype(float), logits, random


def sigmoid(logits):
    return 1 / (1 + np.exp(-logits))


def judge(labels, candidate, baseline=None, task="binary", weights=None, **limits):
    weights = np.ones(len(labels)) if weights is None else weights
    scores = Scores(fk.tasks.get(task), labels, weights, candidate, baseline)
    return gates_of(check_model(scores, Gates(model=limits)))


def test_noise_refuses_no_healthy_model_and_passes_no_useless_one():
    for seed in range(100):
        labels, logits, random = draw(seed, rows=400)
        shared, own = random.normal(0, 0.3, (2, 400))
        candidate, baseline = sigmoid(logits + shared), sigmoid(logits + shared + own / 5)
        assert not judge(labels, candidate, baseline)
        assert judge(labels, labels.mean() + random.normal(0, 0.001, 400)) == ["beat_base_rate"]


@pytest.mark.parametrize("rows", [100, 400, 1600])
def test_few_rows_do_not_excuse_a_model_that_is_five_percent_worse(rows):
    def scores(seed, rows):
        labels, logits, random = draw(seed, rows)
        return labels, sigmoid(logits + random.normal(0, 0.6, rows)), sigmoid(logits)

    labels, *both = scores(0, 500_000)
    worse, better = (fk.analysis.metrics(labels, own)["log_loss"] for own in both)
    assert 1.05 < worse / better < 1.06
    limits = {"beat_base_rate": False, "max_calibration_error": None}
    assert sum(not judge(*scores(seed, rows), **limits) for seed in range(100)) <= 5


def test_rows_that_the_baseline_has_learned_are_left_out_of_the_comparison():
    labels, logits, _ = draw(0)
    learned, good = np.arange(4000) % 2 == 0, sigmoid(logits)
    assert judge(labels, good, np.where(learned, 0.1 + 0.8 * labels, good)) == ["max_regression"]
    assert not judge(labels, good, np.where(learned, np.nan, good))
    assert judge(labels, sigmoid(logits / 3 - 1), np.where(learned, np.nan, good))


def misfit(labels, scores, usual, task="binary"):
    scored = Scores(fk.tasks.get(task), labels, np.ones(len(labels)), scores)
    return gates_of(check_fit(scored, usual, Gates()))


def test_the_served_models_loss_shows_wrong_labels_and_not_its_own_age():
    labels, logits, random = draw(0, 20_000)
    logits, chances = 2 * logits + 1, random.random(20_000)
    labels, served = (chances < sigmoid(logits)).astype(float), sigmoid(logits)
    usual = usual_loss(fk.analysis.metrics(labels, served))
    spoiled = np.where(random.random(20_000) < 0.2, random.permutation(labels), labels)
    assert misfit(spoiled, served, usual) == misfit(0 * labels, served, usual) == ["max_loss_jump"]
    assert not misfit(labels, served, usual)
    assert not misfit((chances < sigmoid(logits + 0.7)).astype(float), served, usual)
    aged = np.where(np.arange(20_000) % 2, served, labels.mean())
    assert usual_loss(fk.analysis.metrics(labels, aged)) > 1.1 * usual
    assert not misfit(labels, aged, usual)


def test_a_segment_that_has_lost_its_clicks_is_named():
    labels, logits, random = draw(0)
    tokens = pd.DataFrame({"device": random.choice(["phone", "desktop", "tv"], len(labels))})

    def reasons(labels):
        scores = Scores(fk.tasks.get("binary"), labels, np.ones(len(labels)), sigmoid(logits))
        return list(check_segments(scores, tokens))

    assert not reasons(labels)
    [reason] = reasons(np.where(tokens["device"] == "desktop", 0, labels))
    assert "'device' is 'desktop' there are 0 positives" in reason


def test_a_regression_shows_labels_in_another_unit():
    _, truth, random = draw(0)
    labels = truth + random.normal(0, 0.5, 4000)
    usual = usual_loss(fk.analysis.metrics(labels, truth, "regression"))
    assert not misfit(labels, truth, usual, "regression")
    assert misfit(10 * labels, truth, usual, "regression") == ["max_loss_jump"]


def test_each_limit_stops_its_own_fault():
    labels, logits, random = draw(0)
    good = sigmoid(logits)
    assert judge(labels, sigmoid(logits + random.normal(0, 0.6, 4000)), good) == ["max_regression"]
    assert judge(labels, sigmoid(logits + 0.6)) == ["max_calibration_error"]
    assert judge(labels, good, min_auc=0.9, max_loss=0.1) == ["min_auc", "max_loss"]
    assert "beat_base_rate" in judge(labels * 0, good)


def test_the_auc_is_exact_for_tiny_scores():
    labels, scores = np.array([0.0, 0, 1, 1]), np.array([0.001, 0.002, 0.003, 0.004])
    assert not judge(labels, scores, min_auc=1, beat_base_rate=False, max_calibration_error=None)


def test_rows_of_no_weight_do_not_count():
    labels, logits, _ = draw(0)
    weights = np.arange(4000) % 2.0
    candidate = np.where(weights, sigmoid(logits), 0.99)
    assert judge(labels, candidate)
    assert not judge(labels, candidate, weights=weights)


def test_a_regression_is_judged_by_its_error():
    _, truth, random = draw(0)
    labels = truth + random.normal(0, 1, 4000)
    assert not judge(labels, truth, truth + 0.1, "regression")
    assert judge(labels, truth + 0.5, truth, "regression") == ["max_regression"]
    assert judge(labels, -truth, None, "regression") == ["beat_base_rate"]
