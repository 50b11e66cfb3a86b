import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fwfm_keras as fk
from fwfm_keras.runs import steps
from fwfm_keras.training import distillation, ensemble, fitting, refitting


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


def test_a_large_log_only_catches_up_on_the_latest_rows(configure, monkeypatch):
    monkeypatch.setattr(steps, "LARGE", 1000)
    monkeypatch.setattr(refitting, "LEVEL_ERROR", 0.1)
    config = configure(train={"learning_rate": 4.0})
    trained = steps.fit_and_refit(config, fk.data.ClickLog(config), None, progress=False)
    earlier = trained.before_refit
    assert score_of_the_new_ad(trained) > 0.5 > 0.3 > score_of_the_new_ad(earlier)
    more = int(trained.model.optimizer.iterations) - int(earlier.model.optimizer.iterations)
    assert more == 2 * 10  # two epochs of 300 rows

    monkeypatch.setattr(refitting, "LEVEL_ERROR", 0.03)
    few = fk.data.ClickLog(config).batches("validation")
    assert not refitting.can_catch_up(config, earlier, few)


def test_catching_up_keeps_the_edges_and_counts_each_row_once():
    stats = fk.TargetStats(["ad"], "click")
    fields = {"site": fk.Categorical(), "price": fk.Bucketized(3), "stats": stats}
    log = fk.data.generate_clicks(900).assign(price=lambda log: log.index % 2, ad="a")
    earlier, later = fk.FieldEncoder(fields), fk.FieldEncoder(fields)
    earlier.adapt(log[:600])
    later.adapt(log.assign(price=lambda log: log["price"] * 5), steps._without_counts(earlier))
    assert later.fitted[1] == earlier.fitted[1]
    assert later.fitted[2].counted().counts.sum() == 900


def test_a_collapsed_refit_gives_way_to_the_validated_model(configure, monkeypatch):
    def collapsed(config, model, *others):
        return [-10 * weight for weight in fitting.repeat(config, model, *others)]

    monkeypatch.setattr(refitting, "repeat", collapsed)
    config = configure(train={"epochs": 1})
    with pytest.warns(UserWarning, match="The refit failed"):
        trained = steps.fit_and_refit(config, fk.data.ClickLog(config), None, progress=False)
    assert trained.before_refit is None
    assert score_of_the_new_ad(trained) < 0.3


def test_a_small_log_is_cross_validated_and_distilled(configure, monkeypatch):
    means = []

    def scored_by(model, rows, members):
        taught = distillation.scored_by(model, rows, members)
        means.append((len(members), next(taught.batches(len(rows)))))
        return taught

    monkeypatch.setattr(ensemble, "scored_by", scored_by)
    config = configure({"time": None}, {"epochs": 100})
    trained = steps.fit_and_refit(config, fk.data.ClickLog(config), None, progress=False)
    [(count, taught)] = means
    assert count == 5
    np.testing.assert_allclose(np.ravel(trained.model(taught.inputs)), taught.labels, atol=0.03)
    assert score_of_the_new_ad(trained) == pytest.approx(0.9, abs=0.1)
    assert trained.model.optimizer.l2 == trained.course.path[-1].l2, "not the student's"


def test_folds_hold_whole_groups_and_keep_their_labels_out_of_the_statistics(tmp_path):
    rows = fk.data.generate_clicks(1000, num_fields=3).assign(visit=np.arange(1000) // 4)
    rows.to_csv(tmp_path / "log.csv", index=False)
    data = {"train": "log.csv", "label": "click", "group": "visit"}
    fields = {"ad": fk.Categorical(), "site": fk.TargetStats()}
    config = fk.config.parse({"name": "ads", "data": data, "fields": fields}, tmp_path)
    log, encoder = fk.data.ClickLog(config), fk.FieldEncoder(config.fields)
    encoder.adapt(log.batches("all"))
    folds = [[pa.Table.from_batches(side) for side in log.fold(n, 3)] for n in range(3)]
    visits = [set(inside["visit"].to_pylist()) for _, inside in folds]
    assert sum(map(len, visits)) == len(set.union(*visits)) == 250
    assert all(len(outside) + len(inside) == 1000 for outside, inside in folds)

    outside, inside = folds[0]
    alone = fk.FieldEncoder(config.fields)
    alone.adapt(outside)
    own, whole, unaware = (
        each.encode(inside) for each in (encoder.recounted(outside), encoder, alone)
    )
    np.testing.assert_array_equal(own["ids"][:, 0], whole["ids"][:, 0])
    np.testing.assert_array_equal(own["values"], unaware["values"])


def test_a_refit_with_a_strong_target_statistic_is_kept(tmp_path):
    random = np.random.default_rng(0)
    user = random.integers(1500, size=6000)
    rows = pd.DataFrame({"user": user, "price": random.random(6000), "click": user % 2})
    rows.to_csv(tmp_path / "log.csv", index=False)
    settings = {
        "name": "ads",
        "data": {"train": "log.csv", "label": "click", "validation_share": 0.1},
        "fields": {"rate": fk.TargetStats(of=["user"]), "price": fk.Numeric()},
        "model": {"preset": "LR"},
        "train": {"epochs": 2, "learning_rate": 2.0},
    }
    config = fk.config.parse(settings, tmp_path)
    trained = steps.fit_and_refit(config, fk.data.ClickLog(config), None, progress=False)
    assert trained.before_refit is not None
