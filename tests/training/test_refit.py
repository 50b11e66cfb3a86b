import numpy as np
import pandas as pd
import pytest

import fwfm_keras as fk
from fwfm_keras.runs import steps


@pytest.fixture
def configure(tmp_path):
    """A log in which a much-clicked ad appears only in the latest tenth."""
    random, second = np.random.default_rng(0), np.arange(3000)
    ad = np.where((second >= 2700) & (second % 2 == 0), 99, random.integers(0, 10, 3000))
    click = random.random(3000) < np.where(ad == 99, 0.9, 0.05 + ad / 40)
    rows = pd.DataFrame({"ad": ad, "site": second % 3, "second": second, "click": click})
    rows.to_csv(tmp_path / "log.csv", index=False)

    def config(data=(), train=(), **sections):
        settings = {
            "name": "ads",
            "data": {"train": "log.csv", "label": "click", "time": "second", **dict(data)},
            "fields": {"ad": fk.Categorical(), "site": fk.Categorical()},
            "model": {"preset": "LR"},
            "train": {"epochs": 4, **dict(train)},
        }
        return fk.config.parse(settings | sections, tmp_path)

    return config


def score_of_the_new_ad(trained):
    return float(trained.model(trained.encoder.encode({"ad": [99], "site": [0]}))[0, 0])


def test_the_refit_learns_the_latest_rows_and_keeps_the_honest_metrics(configure, tmp_path):
    config = configure()
    trained = steps.fit_and_refit(config, log := fk.data.ClickLog(config), None, progress=False)
    assert score_of_the_new_ad(trained) > 0.5 > 0.3 > score_of_the_new_ad(trained.before_refit)
    held_out = fk.training.Rows(config, trained.before_refit.encoder, log.batches("validation"))
    assert trained.metrics == fk.training.evaluate(trained.before_refit.model, held_out)

    # A warm start on the same rows must not validate with what the refit learned from them.
    trained.save(tmp_path / "state")
    base = fk.training.Trained.load(tmp_path / "state")
    again = steps.fit_and_refit(configure(train={"epochs": 1}), log, base, progress=False)
    assert again.metrics["log_loss"] == pytest.approx(trained.metrics["log_loss"], rel=0.05)
    assert score_of_the_new_ad(again) > score_of_the_new_ad(trained)


def test_a_pruned_model_is_refitted_too(configure, tmp_path):
    model = {"preset": "DeepFwFM", "hidden_units": [8]}
    config = configure(train={"epochs": 2, "learning_rate": 0.3}, model=model, prune={})
    run = fk.train(config, tmp_path / "served", progress=False)
    assert "dense_auc" in run.metrics
    assert score_of_the_new_ad(run) > 0.5 > score_of_the_new_ad(run.before_refit)


def test_a_validation_file_is_learned_from_only_on_request(configure):
    assert configure().refits
    assert not configure(train={"refit": False}).refits
    assert not configure({"validation": "log.csv"}).refits
    assert configure({"validation": "log.csv"}, {"refit": True}).refits


def test_a_warm_start_on_few_rows_keeps_the_weaker_penalty(configure, tmp_path):
    config = configure(train={"epochs": 1, "refit": False})
    base = steps.fit_and_refit(config, fk.data.ClickLog(config), None, progress=False)
    pd.read_csv(tmp_path / "log.csv")[:300].to_csv(tmp_path / "log.csv", index=False)
    warm = steps.fit_and_refit(config, fk.data.ClickLog(config), base, progress=False)
    assert warm.model.optimizer.l2 == base.model.optimizer.l2
