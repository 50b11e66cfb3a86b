"""What each release stored must still open, and give what it gave then.

An archive here is the output of the release that names it, on generated rows, and never changes:

- `models/`: each preset after one step, with its scores then and after the same step again;
- `ads/`: `fwfm train ads.yaml` on `log.csv`, and `scores.csv` from `fwfm predict`;
- from 0.2.0 on, `nightly/` and `nightly.tfx/`: two nights of `fwfm-tfx run nightly.yaml`.
"""

import json
import sqlite3
import tarfile
import zipfile
from contextlib import closing
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
from packaging.version import Version
from typer.testing import CliRunner

import fwfm_keras as fk
from fwfm_keras.cli.main import app


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*.tar.xz")), ids=lambda path: path.name)
def stored(request, tmp_path, monkeypatch):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    with zipfile.ZipFile("models/LR.keras") as file:
        saved_with = json.loads(file.read("metadata.json"))["keras_version"]
    if Version(keras.__version__) < Version(saved_with):
        pytest.skip(f"Keras does not open the files of a later Keras, here {saved_with}.")
    return tmp_path


def test_keras_files_score_and_go_on_training_as_before(stored):
    expected, files = np.load("models/expected.npz"), list(stored.glob("models/*.keras"))
    inputs = {"ids": expected["ids"], "values": expected["values"]}
    assert len(files) >= 16
    for file in files:
        model, (before, after) = keras.saving.load_model(file), expected[file.stem]
        np.testing.assert_allclose(model(inputs), before, atol=1e-6, err_msg=file.stem)
        # Compiling a step takes seconds, and the stored state is the same in every mode.
        model.run_eagerly = file.stem not in ("FwFM", "DeepFwFM")
        model.train_on_batch(inputs, expected["labels"])
        np.testing.assert_allclose(model(inputs), after, atol=1e-4, err_msg=file.stem)


def test_an_export_and_a_training_state_score_as_before(stored):
    rows, expected = pd.read_csv("log.csv"), pd.read_csv("scores.csv")["prediction"]
    served, trained = fk.serving.load("ads"), fk.training.Trained.load("ads/training/1")
    np.testing.assert_allclose(served.predict([rows] * 11), np.tile(expected, 11), atol=1e-6)
    for opened in (served, trained):
        faster = fk.models.ClickModel(opened.model.input, opened.model.output)
        scores = faster.predict(opened.encoder.encode(rows), verbose=0)
        np.testing.assert_allclose(scores.ravel(), expected, atol=1e-6)


def test_a_configuration_starts_warm_from_the_training_state(stored):
    arguments = ["train", "ads.yaml", "--output", "ads", "--warm-start"]
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
    old, new = (fk.serving.load(f"ads/{n}").metadata["history"][0]["loss"] for n in (1, 2))
    assert new < old


def move_pipeline_state(old, new):
    """The pipeline records absolute paths, and the archive was made in another folder."""
    for file in Path(new).rglob("*.json"):
        file.write_text(file.read_text().replace(old, new))
    with closing(sqlite3.connect("nightly.tfx/metadata.sqlite")) as database, database:
        database.execute("UPDATE Artifact SET uri = replace(uri, ?, ?)", (old, new))


def test_the_pipeline_goes_on_with_a_warm_start_and_can_roll_back(stored):
    pytest.importorskip("tfx")
    if not (stored / "nightly").exists():
        pytest.skip("This archive has no pipeline state.")
    from tfx_pipeline import run
    from tfx_pipeline.state import rollback, status

    move_pipeline_state("/srv/ads", str(stored))
    rows, config = pd.read_csv("logs/2025-01-02.csv"), fk.config.load("nightly.yaml")
    before = fk.serving.load("nightly").predict(rows)
    lineage = fk.store.ModelStore("nightly").lineage(2)
    assert (lineage.made_by, Path(lineage.data[-1].path).name) == ("pipeline", "2025-01-02.csv")
    new = fk.data.generate_clicks(len(rows), seed=3, day=2).assign(time=rows["time"])
    new.to_csv("logs/2025-01-03.csv", index=False)
    stages = run(config, "nightly")
    assert "warm start from 2025-01-02" in stages["Trainer"].summary
    assert "baseline" in stages["Evaluator"].summary
    assert stages["Pusher"].summary == "pushed version 3"
    assert status.describe(config, "nightly").count("pushed version") == 3
    rollback.roll_back(config, "nightly")
    np.testing.assert_array_equal(fk.serving.load("nightly").predict(rows), before)
