"""The run's search for its own settings."""

import keras
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fwfm_keras as fk
from fwfm_keras.training import defaults
from fwfm_keras.training.schedule import Search, Settings

START = Settings(learning_rate=1.0, l2=1.0)
LR = {"preset": "LR"}


def tried(errors, **options):
    search, settings = Search(START, **options), []
    for error in errors:
        assert not search.finished
        settings.append(search.settings)
        search.record(error)
    return search, settings


def test_a_rising_error_tries_each_change_from_the_best_epoch_and_then_ends():
    search, settings = tried([5, 4, 6, 6, 6, 6, 6], tries_recency=True)
    assert settings[3:] == [(1, 1, 3), (1, 4, 0), (1, 0.25, 0), (0.3, 1, 0)]
    assert search.finished
    assert search.best_path == [START, START]


def test_a_stalled_error_tries_a_smaller_penalty_first_and_goes_on_with_it():
    search, settings = tried([5, 4.9999, 4, 3, 3, 3, 3], is_thorough=False)
    assert [each.l2 for each in settings] == [1, 1, 0.25, 0.25, 0.25, 1, 0.25]
    assert search.finished


def test_a_slow_start_is_not_undone():
    search, settings = tried([5, 6, 6, 4], patience=3)
    assert settings == search.best_path == [START] * 4


@given(st.lists(st.floats(0.1, 10), min_size=1, max_size=30), st.integers(1, 3))
def test_the_best_path_ends_at_the_lowest_error(errors, patience):
    search, seen = Search(START, patience, tries_recency=True), []
    for error in errors:
        if not search.finished:
            seen.append((error, search.settings))
            search.record(error)
    assert (search.best, search.best_path[-1]) == min(seen, key=lambda epoch: epoch[0])
    assert search.path[: len(search.best_path)] == search.best_path


@pytest.fixture
def rows():
    random = np.random.default_rng(0)
    ad = random.integers(0, 50, 4000)
    return pd.DataFrame({"ad": ad, "click": random.random(4000) < 0.05 + ad / 60})


def test_the_search_mends_a_penalty_that_starts_far_too_large(run, rows, monkeypatch):
    optimizer = fk.optimizers.SparseAdagrad
    monkeypatch.setattr(defaults, "optimizer", lambda *_: optimizer(0.4, l2=0.05))
    trained = run(rows, {"ad": fk.Categorical()}, model=LR)
    assert trained.model.optimizer.l2 < 0.005
    losses = [epoch["val_log_loss"] for epoch in trained.history]
    assert min(losses) < 0.9 * min(losses[:3])
    # Undone epochs leave no trace in the optimiser.
    steps = int(trained.model.optimizer.iterations) / len(trained.course.path)
    assert steps == 64 and len(trained.course.path) < len(trained.history)  # noqa: PT018


class Interrupt(keras.callbacks.Callback):
    def on_epoch_begin(self, epoch, logs=None):
        if epoch == 5:
            raise KeyboardInterrupt


def test_a_search_resumes_and_follows_a_drift(run, rows, tmp_path):
    rows["second"] = range(len(rows))
    rows["click"] ^= rows["second"] >= 2400  # The ads change places.
    arguments = rows, {"ad": fk.Categorical()}, {"time": "second"}, LR
    with pytest.raises(KeyboardInterrupt):
        run(*arguments, checkpoints=tmp_path / "checkpoints", callbacks=[Interrupt()])
    trained = run(*arguments, checkpoints=tmp_path / "checkpoints")
    assert [epoch["epoch"] for epoch in trained.history[:7]] == [1, 2, 3, 4, 5, 6, 7]
    assert trained.course.path[-1].recency >= 3
    assert trained.history[2]["val_auc"] < 0.5 < 0.7 < trained.metrics["auc"]


def test_recency_halves_the_weights_by_rank_in_time(rows, tmp_path):
    # The last time is far off, and a row with no time is among the oldest.
    rows = rows.assign(second=[None, *range(3998), 10**9], click=np.arange(4000) >= 2000)
    rows.to_csv(tmp_path / "log.csv", index=False)
    data = {"train": "log.csv", "label": "click", "time": "second"}
    config = fk.config.parse({"name": "a", "data": data, "fields": {"ad": fk.Hashed(9)}}, tmp_path)
    encoder = fk.FieldEncoder(config.fields)
    encoder.adapt(rows)
    plain = fk.training.Rows(config, encoder, fk.data.ClickLog(config).batches("all"), True)
    weights = next(plain.recent(4).batches(4000)).weights
    np.testing.assert_allclose(np.sort(weights), 0.5 ** np.linspace(4, 0, 4000), rtol=0.02)
    assert (plain.label_mean, plain.recent(4).label_mean) == pytest.approx((0.5, 0.8), abs=0.005)


def test_the_level_follows_a_rising_click_rate(run, rows):
    rate = np.linspace(0.1, 0.6, len(rows))
    rows = rows.assign(second=range(len(rows)), click=np.random.default_rng(1).random(4000) < rate)
    trained = run(rows, {"ad": fk.Categorical()}, {"time": "second"}, LR, {"epochs": 2})
    assert trained.metrics["calibration"] > 0.85  # All the training rows would give 0.57.


@pytest.mark.parametrize(("start", "found"), [(0.4, 0.4), (100.0, 16.0)])
def test_a_large_log_lowers_a_learning_rate_that_overshoots(start, found, run, rows, monkeypatch):
    monkeypatch.setattr(defaults, "LARGE", 1000)
    monkeypatch.setattr(defaults, "optimizer", lambda *_: fk.optimizers.SparseAdagrad(start))
    trained = run(rows, {"ad": fk.Categorical()}, model=LR, train={"epochs": 1})
    assert trained.history[0]["learning_rate"] == pytest.approx(found)
    assert int(trained.model.optimizer.iterations) == 64, "the trial steps are undone"
