"""`fwfm evaluate` and `fwfm report` for several labels, bias fields and aggregated logs."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import special
from typer.testing import CliRunner

import fwfm_keras as fk
from fwfm_keras.analysis import confidence_intervals
from fwfm_keras.analysis.observations import observations
from fwfm_keras.cli.main import app
from fwfm_keras.data.seen import Seen
from fwfm_keras.runs.evaluation import evaluate_rows
from fwfm_keras.runs.labelled import Labelled
from fwfm_keras.store.lineage import DataFile

LOG = fk.data.generate_ads(1200, click_rate=0.3, conversion_rate=0.3)
CLICKED = LOG.click == 1
LABELS = {"click": {}, "conversion": {"given": "click"}}
FIELDS = {
    "site": fk.Categorical(),
    "ad": fk.Categorical(),
    "position": fk.Categorical(bias=True),
    "history": fk.MultiCategorical(share="ad", pooling="attention"),
    "content": fk.Vector(),
    "band": fk.Bucketized(column="price"),
    "site_ad": fk.Cross(["site", "ad"], min_count=2),
}
FEW_FIELDS = {name: FIELDS[name] for name in ("site", "band")}


def export(folder, fields, **data):
    """Exports a model with random weights, and returns it with its scores of `LOG`."""
    config = fk.config.parse({"name": "ads", "data": {"train": "-", **data}, "fields": fields})
    encoder, labels = fk.FieldEncoder(fields), list(config.data.labels)
    encoder.adapt(LOG)
    model = fk.models.FwFM(encoder.layout, 2, labels=labels if labels[1:] else None)
    random = np.random.default_rng(len(fields) + len(labels))
    for weight in model.trainable_weights:
        weight.assign(random.normal(0, 0.3, weight.shape))
    scores = model(encoder.encode(LOG), training=True)  # A bias field's term counts its values.
    history = [{"epoch": 1, "click_loss": 0.6, "val_auc": 0.7, "val_conversion/log_loss": 0.4}]
    return str(fk.export(model, encoder, folder, config=config, history=history)), scores


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    return export(tmp_path_factory.mktemp("both"), FIELDS, labels=LABELS)


@pytest.fixture(scope="module")
def counted(tmp_path_factory):
    """A model of conversions alone, from an aggregated log."""
    return export(tmp_path_factory.mktemp("one"), FEW_FIELDS, label="conversion", trials="shown")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LOG.to_parquet("log.parquet")


def run(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def numbers(found):
    """Every number of an `Evaluation`, apart from those of its importance."""
    parts = [[found.rows, found.units, found.mean_label], *found.metrics.values()]
    for part in sorted(found.slices, key=lambda part: (part.column, part.value)):
        parts += [[part.rows, part.mean_label], *part.metrics.values()]
    return np.concatenate(parts)


def test_each_label_is_measured_on_its_own_rows_with_the_position(both, counted):
    (model, scores), (baseline, others) = both, counted
    options = ["--baseline", baseline, "--by", "site", "--importance", "--json"]
    found = json.loads(run("evaluate", model, "log.parquet", *options).stdout)
    click, conversion = found["labels"].values()
    assert found["metrics"] == click["metrics"]
    assert (click["rows"], conversion["rows"], click["bias"]) == (1200, sum(CLICKED), ["position"])
    assert sum(part["rows"] for part in conversion["slices"]) == sum(CLICKED)
    assert set(conversion["importance"]) == {
        "site",
        "ad",
        "position",
        "history",
        "content",
        "price",
    }

    expected = confidence_intervals(LOG.click, scores["click"])["log_loss"]
    assert click["metrics"]["log_loss"] == pytest.approx(expected._asdict(), rel=1e-4)
    own, other = (np.ravel(each)[CLICKED] for each in (scores["conversion"], others))
    gap = confidence_intervals(LOG.conversion[CLICKED], own, baseline=other)["log_loss"]
    difference = conversion["baseline"]["difference"]["log_loss"]
    assert difference == pytest.approx(gap._asdict(), abs=1e-5)
    assert click["baseline"] is None
    for part in ("cannot be compared on 'click'", "Only the model is scored with 'position'"):
        assert part in " ".join(found["warnings"])


def test_one_label_can_be_picked(both, counted):
    text = run("evaluate", both[0], "log.parquet", "--label", "conversion").stdout
    assert text.startswith(f"conversion: {both[0]} on {sum(CLICKED)} rows where click is 1")
    assert "include the effect of position" in text
    assert text.count("AUC") == 1
    with pytest.raises(fk.InputError, match="Its labels are 'click', 'conversion'"):
        fk.evaluate(both[0], LOG, label="sale")
    with pytest.raises(fk.InputError, match="cannot be compared on 'click'"):
        fk.evaluate(both[0], LOG, label="click", baseline=counted[0])
    with pytest.raises(fk.InputError, match="holds vectors"):
        fk.evaluate(both[0], LOG, by="content")


def test_a_model_of_one_label_is_compared_with_the_same_head(both, counted):
    rows = LOG[CLICKED].rename(columns={"conversion": "sale"})
    found = fk.evaluate(counted[0], rows, baseline=both[0], label="sale", trials="")
    loss = fk.analysis.metrics(rows.sale, np.ravel(both[1]["conversion"])[CLICKED])["log_loss"]
    assert found.baseline.metrics["log_loss"].value == pytest.approx(loss, rel=1e-4)
    assert "for the rows where 'click' is 1" in found.warnings[0]
    assert not {"label", "labels", "given", "trials", "bias"} & set(found.to_dict())


def test_rows_without_the_position_measure_the_served_score(both):
    rows = LOG.drop(columns="position")
    found, served = fk.evaluate(both[0], rows), fk.serving.load(both[0]).predict(rows)
    loss = fk.analysis.metrics(LOG.click, served["click"])["log_loss"]
    assert (found.metrics["log_loss"].value, found.bias) == (pytest.approx(loss), [])
    assert "no column 'position', so these are the metrics of the served score" in found.warnings[0]


@pytest.mark.parametrize(
    ("rows", "measured", "warning"),
    [
        (LOG.drop(columns="conversion"), {"click": 1200}, "no column 'conversion'"),
        (LOG.assign(click=0), {"click": 1200}, "No row counts for the label 'conversion'"),
        (
            LOG.assign(conversion=0),
            {"click": 1200, "conversion": sum(CLICKED)},
            "For the label 'conversion': AUC and normalised entropy are undefined",
        ),
        (
            LOG.assign(conversion=LOG.conversion.where(CLICKED)).drop(columns="click"),
            {"conversion": sum(CLICKED)},
            "only if 'click' was 1",
        ),
    ],
)
def test_rows_that_cannot_measure_one_label_still_measure_the_rest(both, rows, measured, warning):
    found = fk.evaluate(both[0], rows)
    assert {own.label: own.rows for own in found.labels.values() or [found]} == measured
    assert warning in " ".join(found.warnings)


@pytest.mark.parametrize("group", ["", "team"])
def test_an_aggregated_log_gives_what_its_expansion_gives(counted, group):
    random = np.random.default_rng(0)
    shown = random.integers(1, 30, 100)
    totals = LOG[["site", "price", "ad"]][:100].assign(shown=shown)
    totals["conversion"] = random.binomial(shown, 0.2)
    totals["team"] = random.choice(["", "", *"abcdefg"], 100)
    rows = totals.loc[totals.index.repeat(shown)].drop(columns="shown")
    rows["conversion"] = rows.groupby(level=0).cumcount() < rows.conversion
    totals.to_csv("totals.csv", index=False)
    rates = totals.assign(conversion=totals.conversion / shown)

    options = {"by": ["price", "ad"], "group": group}
    plain = fk.evaluate(counted[0], rows, **options)
    assert plain.rows == shown.sum()
    assert "each row is one trial" in plain.warnings[0]
    for data, roles in [(totals, {}), ("totals.csv", {}), (rates, {"weight": "shown"})]:
        found = fk.evaluate(counted[0], data, **options, **roles)
        np.testing.assert_allclose(numbers(found), numbers(plain), rtol=1e-5)


def test_totals_that_a_model_has_learned_are_known_by_their_file(counted, tmp_path):
    LOG[["site"]].assign(price=1, shown=5, conversion=1).to_csv("totals.csv", index=False)
    version = shutil.copytree(counted[0], tmp_path / "copy" / "1")
    served = fk.serving.load(version)
    served.lineage = fk.store.Lineage(made_by="train", data=[DataFile.at("totals.csv")])
    rows = Labelled(served, "totals.csv")
    columns = served.columns
    Seen.record(rows.batches(columns), columns, "conversion").write(version / Seen.FILE)
    found = evaluate_rows(served, rows)
    assert (found.learned, "trained or validated on totals.csv" in found.warnings[0]) == (0, True)


def test_the_rows_may_have_other_names_for_the_labels(both):
    LOG.rename(columns={"click": "tap", "conversion": "sale"}).to_parquet("other.parquet")
    with pytest.raises(fk.InputError, match="--label click=COLUMN"):
        fk.evaluate(both[0], "other.parquet")
    names = ["--label", "click=tap", "--label", "conversion=sale"]
    found = json.loads(run("evaluate", both[0], "other.parquet", "--json", *names).stdout)
    for label, own in fk.evaluate(both[0], LOG).labels.items():
        assert found["labels"][label]["metrics"] == own.to_dict()["metrics"]


def test_importance_samples_the_trials(counted):
    totals = LOG[:60].assign(shown=8, conversion=np.arange(60) % 4)
    rows = totals.loc[totals.index.repeat(8)].drop(columns="shown")
    rows["conversion"] = rows.groupby(level=0).cumcount() < rows.conversion
    found, plain = (fk.evaluate(counted[0], own, importance=True) for own in (totals, rows))
    expected = plain.importance["site"]["log_loss"]
    assert found.importance["site"]["log_loss"] == pytest.approx(expected, abs=1e-6)


def test_a_plain_export_of_several_labels_reads_totals(both):
    totals = LOG[:100].assign(shown=10, click=3, conversion=1)
    found = fk.evaluate(both[0], totals, trials="shown").labels
    assert [(own.rows, own.mean_label) for own in found.values()] == [(1000, 0.3), (300, 1 / 3)]
    assert found["click"].to_dict()["trials"] == "shown"


def test_a_sample_of_totals_is_a_sample_of_their_trials():
    totals = pd.DataFrame({"row": range(4), "shown": [1e9, 3e9, 0, 6e9]})
    columns = dict.fromkeys(totals, "number")
    batches = fk.data.to_batches([totals[:1], totals[1:]], columns)
    sample, total = observations(batches, 20_000, "shown")
    assert (len(sample), total) == (20_000, pytest.approx(1e10))
    fractions = np.bincount(sample["row"].to_numpy().astype(int)) / 20_000
    np.testing.assert_allclose(fractions, [0.1, 0.3, 0, 0.6], atol=0.01)
    few, _ = observations(fk.data.to_batches(totals.assign(shown=2), columns), 10, "shown")
    assert few["row"].to_pylist() == [0, 0, 1, 1, 2, 2, 3, 3]


def test_the_report_has_each_label_and_the_effect_of_each_position(both, tmp_path):
    run("report", both[0], "log.parquet", "--output", "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    _, *parts, coverage = page.split('<h1 class="label"')
    served = fk.serving.load(both[0])
    rows = LOG[:1].loc[[0] * 4].assign(position=[1, 2, 3, 4])
    for (label, found), part in zip(fk.evaluate(both[0], LOG).labels.items(), parts, strict=True):
        assert f"<b>{found.metrics['auc'].value:.4f}</b>AUC" in part
        scores = (served.scores(rows, with_bias=flag)[label] for flag in (True, False))
        effects = np.subtract(*map(special.logit, scores))
        shown = re.findall(r'"text">\d<td>([+-][\d.]+)', part)
        np.testing.assert_allclose(np.array(shown, float), effects, atol=1e-3)
        assert not re.search("position × |× position", part)  # noqa: RUF001
    curves = [re.findall(">(click loss|val auc|val log loss)<", part) for part in parts]
    assert curves == [["click loss", "val auc"], ["val log loss"]]
    assert "those of ad" in coverage
    assert "8 numbers" in coverage
