import json
import os
import subprocess
import sys

import numpy as np
import pytest
import yaml
from typer.testing import CliRunner

import fwfm_keras as fk
from fwfm_keras.cli.main import app


@pytest.fixture
def configure(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fk.data.generate_clicks(2000).to_csv("log.csv.gz", index=False)

    def write(data=(), **sections):
        data = {"train": "log.csv.gz", "label": "click", **dict(data)}
        settings = {"name": "ads", "data": data, "fields": fk.data.click_fields(4)}
        settings |= {"train": {"epochs": 2}} | sections
        (tmp_path / "ads.yaml").write_text(yaml.safe_dump(settings, sort_keys=False))

    return write


def train(*options):
    return CliRunner().invoke(app, ["train", "ads.yaml", *options], catch_exceptions=False)


def test_each_run_adds_a_version_and_a_report(configure, tmp_path):
    configure({"test": "log.csv.gz", "group": "site"}, model={"preset": "LR"})
    with pytest.warns(UserWarning, match="100% of the rows of `data.test` are training rows"):
        output = train().stdout
    folder = tmp_path / "saved_models" / "ads"
    cold = fk.serving.load(folder)
    rows = fk.data.generate_clicks(2000)
    auc = fk.analysis.metrics(rows["click"], cold.predict(rows))["auc"]
    assert f"test        auc {auc:.4f}" in output
    assert "group_auc" in output

    train("--warm-start")
    warm = fk.serving.load(folder)
    assert warm.metadata["history"][0]["loss"] < cold.metadata["history"][-1]["loss"]
    assert sorted(os.listdir(folder)) == ["1", "2", "reports", "training"]
    assert sorted(os.listdir(folder / "reports")) == ["1.html", "2.html"]
    assert os.listdir(folder / "training") == ["2"]


def test_json_says_that_a_model_loses_to_the_base_rate(configure):
    rows = fk.data.generate_clicks(2000)
    rows.assign(click=1 - rows["click"]).to_csv("reversed.csv", index=False)
    configure({"test": "reversed.csv"}, model={"preset": "LR"})
    said = json.loads(train("--json").stdout, parse_constant=pytest.fail)
    metadata = fk.serving.load(said["version"]).metadata
    assert said["refit"] is metadata["refit"] is True
    assert said["test_metrics"] == metadata["test_metrics"]
    assert any("test rows" in text and "base rate" in text for text in said["warnings"])


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"train": {"learning_rate": 1e6}}, [], "diverged"),
        ({"data": {"test": "absent.csv"}}, [], "absent.csv"),
        ({"model": {"preset": "FM", "depth": 2}}, [], "no setting 'depth'"),
        ({"model": {"preset": "absent:build"}}, [], "cannot import 'absent:build'"),
        ({}, ["--warm-start"], "no model from `fwfm train`"),
    ],
)
def test_a_failure_writes_nothing(configure, changes, options, message):
    configure(**changes)
    with pytest.raises(fk.FwfmError, match=message):
        train("--output", "served", *options)
    assert sorted(os.listdir()) == ["ads.yaml", "log.csv.gz"]


def test_one_seed_gives_one_model_in_any_process(configure):
    configure(fields=fk.data.click_fields())
    train("--output", "here")
    command = [sys.executable, "-m", "fwfm_keras", "train", "ads.yaml", "--output", "there"]
    run = subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": "7"}, capture_output=True)
    device, *epochs = run.stderr.decode().splitlines()
    assert device.startswith("Training on ")
    assert [line[:5] for line in epochs[:4]] == ["epoch", "epoch", "Train", "epoch"]
    here, there = fk.serving.load("here"), fk.serving.load("there")
    assert here.encoder.row_keys() == there.encoder.row_keys()
    for pair in zip(here.model.get_weights(), there.model.get_weights(), strict=True):
        np.testing.assert_array_equal(*pair)
