"""Several labels, bias fields and aggregated logs in the training procedure."""

import numpy as np
import pandas as pd
import pytest

import fwfm_keras as fk
from fwfm_keras.runs import steps
from fwfm_keras.search.trials import Goal, Measured
from fwfm_keras.training import Rows, counted, defaults, distillation, fitting, scoring

LABELS = {"click": {}, "conversion": {"given": "click"}}
FIELDS = {
    "ad": fk.Categorical(min_count=1),
    "site": fk.Categorical(),
    "position": fk.Categorical(bias=True),
}


@pytest.fixture(scope="module")
def ads():
    return fk.data.generate_ads(6000, click_rate=0.3, conversion_rate=0.2)


def configured(rows, folder, data, fields=FIELDS, **sections):
    rows.to_parquet(folder / "log.parquet")
    settings = {"name": "ads", "data": {"train": "log.parquet", **data}, "fields": fields}
    return fk.config.parse(settings | sections, folder)


def training_rows(config):
    log = fk.data.ClickLog(config)
    encoder = counted.adapted(config, log.batches("all"))
    return Rows(config, encoder, log.batches("all"), training=True)


@pytest.fixture(scope="module")
def trained(ads, tmp_path_factory):
    data, train = {"labels": LABELS, "keep_negatives": 0.5}, {"epochs": 3, "folds": 2}
    config = configured(ads, tmp_path_factory.mktemp("ads"), data, train=train)
    return steps.fit_and_refit(config, fk.data.ClickLog(config), None, progress=False)


def test_each_label_is_calibrated_on_the_rows_that_count_for_it(trained, ads):
    scores = trained.model(trained.encoder.encode(ads))
    assert np.mean(scores["click"]) == pytest.approx(ads["click"].mean(), rel=0.04)
    clicked = ads["click"].to_numpy() == 1
    expected = ads["conversion"][clicked].mean()
    assert np.mean(np.ravel(scores["conversion"])[clicked]) == pytest.approx(expected, rel=0.001)
    assert {"auc", "conversion/auc", "conversion/log_loss"} <= trained.metrics.keys()
    assert "val_conversion/log_loss" in trained.history[0]


def test_the_served_logit_is_the_mean_over_the_logged_positions(trained, ads):
    def logits(rows):
        scores = np.ravel(trained.model(trained.encoder.encode(rows))["click"])
        return np.log(scores / (1 - scores))

    effects = pd.Series(logits(ads) - logits(ads.drop(columns="position")))
    assert effects.mean() == pytest.approx(0, abs=0.03)
    assert effects.groupby(ads["position"]).mean().is_monotonic_decreasing


def test_a_label_without_rows_has_no_say_and_no_metrics(trained, ads, tmp_path):
    config = configured(ads.assign(conversion=np.nan), tmp_path, {"labels": LABELS})
    rows = Rows(config, trained.encoder, fk.data.ClickLog(config).batches("all"))
    metrics = fk.training.evaluate(trained.model, rows)
    assert np.isnan(metrics["conversion/log_loss"])
    assert scoring.overall_loss(metrics, rows, config.task) == metrics["log_loss"]
    with pytest.raises(fk.InputError, match="'conversion' is known in no training row"):
        fk.training.fit(config, rows, rows, progress=False)
    warm = fitting.new_model(config, rows.encoder)
    assert fitting.prepare(config, warm, rows, trained) > 0
    for ours, theirs in zip(warm.get_weights(), trained.model.get_weights(), strict=True):
        np.testing.assert_array_equal(ours, theirs)

    taught = next(distillation.scored_by(trained.model, rows).batches(len(rows))).labels
    assert np.isnan(taught).mean(axis=0).tolist() == [0, 1]


def own_model(layout):
    inputs = layout.inputs()
    vectors = fk.layers.FieldEmbedding(layout, 4)(inputs)
    return fk.models.sum_of_terms(inputs, [fk.layers.FwFMInteraction()(vectors)])


def test_a_model_of_ones_own_gets_the_labels_and_a_misfit_is_refused(ads, tmp_path):
    model = {"preset": f"{__name__}:own_model"}
    config = configured(ads, tmp_path, {"labels": LABELS}, model=model)
    rows = training_rows(config)
    names = {layer.name for layer in fitting.new_model(config, rows.encoder).layers}
    assert {"click_field_bias", "conversion_field_bias"} <= names
    with pytest.raises(fk.InputError, match="must be a dict of click, conversion"):
        fk.training.fit(config, rows, rows, model=own_model(rows.encoder.layout), progress=False)
    pruned = configured(ads, tmp_path, {"labels": LABELS}, model={"preset": "DeepFwFM"}, prune={})
    with pytest.raises(fk.InputError, match="Only a model of one label can be pruned"):
        fk.training.fit(pruned, rows, rows, progress=False)


def test_tuning_keeps_a_change_only_if_no_label_clearly_loses(ads, tmp_path):
    config = configured(ads, tmp_path, {"labels": LABELS})
    labels = np.arange(200) % 2.0
    outcomes = fk.analysis.outcomes.Outcomes(config.task, labels, np.ones(200))

    def measured(*skills):
        noise = np.random.default_rng(0).normal(0, 0.02, 200)
        click, later = (outcomes.measure(0.5 + s * (labels - 0.5) + noise) for s in skills)
        return Measured(config, click, later={"conversion": later})

    old, goal = measured(0.3, 0.3), Goal.of(config)
    assert goal.is_gain(measured(0.3, 0.5), old)
    assert not goal.is_gain(measured(0.5, 0.1), old)
    assert not goal.is_gain(old, old)


@pytest.fixture
def totals(ads):
    cells = ads.groupby(["site", "position"], as_index=False)
    return cells.agg(click=("click", "sum"), conversion=("conversion", "sum"), shown=("ad", "size"))


def test_an_aggregated_log_trains_on_the_expanded_rows(ads, totals, tmp_path):
    def described(rows, data):
        fields = {"site": fk.Categorical(min_count=300), "position": fk.Categorical()}
        config = configured(rows, tmp_path, {"labels": LABELS, **data}, fields)
        rows = training_rows(config)
        optimizer = defaults.optimizer(config, fitting.new_model(config, rows.encoder), rows)
        batch = next(rows.batches(len(rows)))
        columns = np.column_stack([batch.inputs, np.nan_to_num(batch.labels, nan=-1)])
        return sorted(columns.tolist()), optimizer.get_config() | {"name": ""}, rows.mean_weight

    assert described(totals, {"trials": "shown"}) == described(ads, {})


def test_heavy_rows_are_thinned_and_cut_into_a_bounded_number(totals, tmp_path, monkeypatch):
    monkeypatch.setattr(counted, "FULL_EXPANSION", 2000)
    totals[["click", "shown"]] *= 1000
    data = {"label": "click", "trials": "shown", "keep_negatives": 0.25}
    rows = training_rows(configured(totals, tmp_path, data, {"site": fk.Categorical()}))
    clicks, shown = totals["click"].sum(), totals["shown"].sum()
    assert rows.keep_negatives == 0.25
    assert rows.observations == pytest.approx(clicks + (shown - clicks) / 4, rel=0.005)
    assert len(rows) == pytest.approx(2000, rel=0.05)
    batch = next(rows.batches(len(rows)))
    assert batch.weights @ batch.labels == pytest.approx(clicks, rel=1e-5)
    assert batch.weights.max() < 1.5 * rows.mean_weight
