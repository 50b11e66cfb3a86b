import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import fwfm_keras as fk
from fwfm_keras.analysis.report import sample
from fwfm_keras.cli.main import app
from fwfm_keras.data.seen import Seen
from fwfm_keras.runs.reporting import write_run_report

LOG = fk.data.generate_clicks(500, num_fields=3).assign(shown=np.arange(500) % 4 + 1)


@pytest.fixture(scope="module")
def trained():
    data = {"train": "log.csv", "label": "click", "weight": "shown", "group": "site"}
    config = fk.config.parse({"name": "ads", "data": data, "fields": fk.data.click_fields(3)})
    encoder = fk.FieldEncoder(config.fields)
    encoder.adapt(LOG)
    model = fk.models.FwFM(encoder.layout, embedding_dim=2)
    random = np.random.default_rng(0)
    model.set_weights([random.normal(0, 0.5, weight.shape) for weight in model.weights])
    return config, encoder, model


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LOG.assign(click=np.where(LOG.click, "yes", "no")).to_csv("log.csv", sep=";", index=False)


def test_metrics_cover_the_whole_file_as_it_was_configured(trained, tmp_path, monkeypatch):
    config, encoder, model = trained
    monkeypatch.setattr(sample, "MAX_ROWS", 100)
    fk.export(model, encoder, "ads", config=config, history=[{"epoch": 1, "log_loss": 0.5}])
    result = CliRunner().invoke(app, ["report", "ads", "log.csv"], catch_exceptions=False)
    assert result.stdout == "Wrote ads-1-report.html\n"
    page = (tmp_path / "ads-1-report.html").read_text(encoding="utf-8")
    scores = model(encoder.encode(LOG))
    expected = fk.analysis.metrics(LOG.click, scores, weights=LOG.shown, groups=LOG.site)
    assert f"<b>{expected['auc']:.4f}</b>AUC" in page
    assert f"<b>{expected['group_auc']:.4f}</b>group AUC" in page
    assert "cover all 500 rows" in page
    assert "Learning curves" in page


def test_an_export_without_a_configuration_needs_the_label(trained, tmp_path):
    _, encoder, model = trained
    fk.export(model, encoder, "ads")
    command = ["report", "ads", "log.csv", "--output", "page.html"]
    with pytest.raises(fk.InputError, match="Give --label"):
        CliRunner().invoke(app, command, catch_exceptions=False)
    CliRunner().invoke(app, [*command, "--label", "click"], catch_exceptions=False)
    auc = fk.analysis.metrics(LOG.click, model(encoder.encode(LOG)))["auc"]
    assert f"<b>{auc:.4f}</b>AUC" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_a_runs_report_says_what_it_covers_and_compares_fairly(trained, tmp_path):
    config, encoder, model = trained
    data = config.data.model_dump() | {"train": "log.csv", "time": "at"}
    config = fk.config.parse({"name": "ads", "data": data, "fields": config.fields})
    times = pd.date_range("2024-05-01", periods=500, freq="h")
    LOG.assign(at=times).to_csv("log.csv", index=False)
    rows = list(fk.data.ClickLog(config).labelled("log.csv"))
    previous = fk.export(fk.models.LR(encoder.layout), encoder, "ads")

    def page():
        run = fk.training.Trained(model, encoder, [], {})
        write_run_report(
            "r.html", run, config, rows, version="ads/2", previous=previous, refit=True
        )
        return (tmp_path / "r.html").read_text(encoding="utf-8")

    roles = {"weights": LOG.shown, "groups": LOG.site}
    auc = fk.analysis.confidence_intervals(LOG.click, model(encoder.encode(LOG)), **roles)["auc"]
    text = page()
    for part in (
        "<dd>ads/2",
        f"held out of {tmp_path / 'log.csv'}",
        "2024-05-01 00:00 to 2024-05-21 19:00",
        "before the refit",
        f"{auc.low:.4f} to {auc.high:.4f}",
        f"<td>0.5000<td>{auc.value - 0.5:+.4f}",
        "does not beat the base rate",
        "Field importance",
    ):
        assert part in text
    assert "unfair" not in text

    Seen.record(rows, encoder.columns, "click").write(previous / Seen.FILE)
    assert "The comparison with ads/1 is unfair" in page()
    (previous / "assets.extra/metadata.json").write_text("damaged")
    assert "There is no comparison with ads/1" in page()
