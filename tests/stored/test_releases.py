"""What each release stored must still open, and give what it gave then.

An archive here is the output of the release that names it, on generated rows, and never changes:

- `models/`: each preset after one step, with its scores then and after the same step again;
- `ads/`: `fwfm train ads.yaml` on `log.csv`, and `scores.csv` from `fwfm predict`.
"""

import json
import tarfile
import zipfile
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
from packaging.version import Version
from typer.testing import CliRunner

import fwfm_keras as fk
from fwfm_cli.main import app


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
    assert len(files) == 16
    for file in files:
        model, (before, after) = keras.saving.load_model(file), expected[file.stem]
        np.testing.assert_allclose(model(inputs), before, atol=1e-6, err_msg=file.stem)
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
