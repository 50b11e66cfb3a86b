import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import fwfm_keras as fk
from fwfm_keras.cli.main import app
from fwfm_keras.data.seen import Seen
from fwfm_keras.store.lineage import DataFile

EFFECTS = {"a": -2.0, "b": -0.5, "c": 1.0}
FIELDS = {"site": fk.Categorical(), "user": fk.Hashed(8)}


def log(seed, count=900):
    """Rows in which `site` decides the clicks, and in which no two rows are equal."""
    random = np.random.default_rng(seed)
    site = pd.Series(random.choice(list(EFFECTS), count))
    return pd.DataFrame(
        {
            "click": 1 * (random.logistic(size=count) < site.map(EFFECTS)),
            "site": site,
            "user": [f"u{seed}-{n}" for n in range(count)],
            "request": np.arange(count) // 5,
            "shown": random.integers(1, 4, count),
            "country": random.choice(["de", "fr", ""], count),
        }
    )


OLD, NEW = log(0), log(1)


def export(folder, fields, strength, **options):
    encoder = fk.FieldEncoder(fields)
    encoder.adapt(OLD)
    model = fk.models.LR(encoder.layout)
    table = max(model.weights, key=lambda weight: np.prod(weight.shape))
    effects = [EFFECTS.get(key, 0) * (name == "site") for name, key in encoder.row_keys()]
    table.assign(strength * np.reshape(effects, table.shape))
    return fk.export(model, encoder, folder, **options)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """A model that knows its rows, and a weaker one with fewer fields that knows only its file."""
    folder = tmp_path_factory.mktemp("models")
    OLD.to_csv(folder / "old.csv", index=False)
    data = {"train": "old.csv", "label": "click", "weight": "shown", "group": "request"}
    config = fk.config.parse({"name": "ads", "data": data, "fields": FIELDS})
    good = export(folder / "good", FIELDS, 1, config=config)
    rows = fk.data.ClickLog(config).labelled(folder / "old.csv")
    Seen.record(rows, FIELDS, "click").write(good / Seen.FILE)
    lineage = fk.store.Lineage(made_by="train", data=[DataFile.at(str(folder / "old.csv"))])
    return str(good), str(export(folder / "weak", {"site": FIELDS["site"]}, 0.3, lineage=lineage))


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    OLD.to_csv("renamed.csv", index=False)
    NEW.to_csv("new.csv", index=False)


def run(*arguments):
    return CliRunner().invoke(app, ["evaluate", *arguments], catch_exceptions=False)


def test_json_has_the_metrics_the_comparison_the_slices_and_the_importance(models):
    good, weak = models
    result = run(good, "new.csv", "--baseline", weak, "--by", "country", "--importance", "--json")
    found = json.loads(result.stdout, parse_constant=pytest.fail)
    own, other = (fk.serving.load(model).predict(NEW) for model in models)
    roles = {"weights": NEW.shown, "groups": NEW.request}
    expected = fk.analysis.confidence_intervals(NEW.click, own, **roles)
    gaps = fk.analysis.confidence_intervals(NEW.click, own, **roles, baseline=other)
    for name in ("auc", "log_loss", "group_auc"):
        assert found["metrics"][name] == pytest.approx(expected[name]._asdict())
    assert found["baseline"]["difference"]["log_loss"] == pytest.approx(gaps["log_loss"]._asdict())
    assert (found["baseline"]["verdict"], found["units"], found["warnings"]) == ("better", 180, [])

    slices = {part["value"]: part for part in found["slices"]}
    blank = NEW.country == ""
    auc = fk.analysis.metrics(NEW.click[blank], own[blank], weights=NEW.shown[blank])["auc"]
    assert set(slices) == {"de", "fr", "(blank)"}
    assert slices["(blank)"]["metrics"]["auc"]["value"] == pytest.approx(auc)

    assert list(found["importance"]) == ["site", "user"]
    assert found["importance"]["site"]["log_loss"]["low"] > 0.1
    assert found["importance"]["user"]["log_loss"]["value"] == pytest.approx(0, abs=1e-7)


def test_the_tables_say_the_same(models):
    good, weak = models
    roles = ["--label", "click", "--group", "request"]
    text = run(weak, "new.csv", "--baseline", good, "--by", "site", "--importance", *roles).stdout
    found = fk.evaluate(weak, NEW, label="click", group="request")
    assert "900 rows in 180 groups by request" in text
    assert "{:.4f} ({:.4f} to {:.4f})".format(*found.metrics["log_loss"]) in text
    assert f"The model is worse than {good}" in text
    assert "change in log loss" in text


def test_rows_that_either_model_has_learned_make_a_comparison_unfair(models):
    good, weak = models
    found = fk.evaluate(good, "renamed.csv", baseline=weak)
    assert (found.learned, found.baseline.verdict) == (1, "unfair")
    assert f"{good} has learned from about 100% of these rows" in found.warnings[0]
    assert f"{weak} was trained or validated on renamed.csv" in found.warnings[1]
    mixed = pd.concat([OLD[:300], NEW])
    assert fk.evaluate(weak, mixed, baseline=good, label="click").baseline.verdict == "unfair"


def test_copies_do_not_narrow_the_intervals(models):
    once, thrice = (fk.evaluate(models[0], pd.concat([NEW] * times), group="") for times in (1, 3))
    assert (once.units, thrice.units, thrice.rows) == (900, 900, 2700)
    assert list(thrice.metrics["log_loss"]) == pytest.approx(list(once.metrics["log_loss"]))


def test_warnings_go_to_standard_error_and_into_valid_json(models):
    rows = NEW.assign(click=0, site="www." + NEW.site).drop(columns="shown")
    rows.to_csv("odd.csv", index=False)
    result = run(models[0], "odd.csv", "--json")
    found = json.loads(result.stdout, parse_constant=pytest.fail)
    assert found["metrics"]["auc"] == {"value": None, "low": None, "high": None}
    assert result.stderr.splitlines() == [f"Warning: {text}" for text in found["warnings"]]
    for part in ("no weight column 'shown'", "none of these rows is positive", "'www.a'"):
        assert part in result.stderr


def test_any_label_and_task_can_be_given(models):
    NEW.assign(click=np.where(NEW.click, "sold", "left")).to_csv("words.csv", index=False)
    with pytest.raises(fk.InputError, match="`--positive-label`"):
        run(models[0], "words.csv")
    words = run(models[0], "words.csv", "--positive-label", "sold")
    assert words.stdout == run(models[0], "new.csv").stdout
    found = fk.evaluate(models[1], NEW, label="shown", task="regression")
    errors = NEW.shown - fk.serving.load(models[1]).predict(NEW)
    assert found.metrics["rmse"].value == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert "does not beat the base rate" in found.warnings[0]


def test_a_regression_without_a_configuration_is_known_by_its_last_layer(models):
    encoder = fk.serving.load(models[1]).encoder
    fk.export(fk.models.LR(encoder.layout, task="regression"), encoder, "plain")
    assert set(fk.evaluate("plain", NEW, label="shown").metrics) == {"rmse", "r2"}
    with pytest.raises(fk.InputError, match="has the task 'regression'"):
        fk.evaluate(models[0], NEW, baseline="plain")


@pytest.mark.parametrize(
    ("options", "message"),
    [({}, "Give --label"), ({"label": "click", "by": "contry"}, "Did you mean 'country'")],
)
def test_a_missing_column_is_named(models, options, message):
    with pytest.raises(fk.InputError, match=message):
        fk.evaluate(models[1], "new.csv", **options)
