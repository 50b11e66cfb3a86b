import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import fwfm_keras as fk
from fwfm_keras.cli.main import app

LOG = fk.data.generate_clicks(5000, num_fields=7)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """A model trained on a file with no header, and its scores for the log."""
    data = {"train": "log.tsv", "label": "click", "columns": list(LOG)}
    config = fk.config.parse({"name": "ads", "data": data, "fields": fk.data.click_fields(7)})
    encoder = fk.FieldEncoder(config.fields)
    encoder.adapt(LOG)
    model = fk.models.FM(encoder.layout, embedding_dim=2)
    random = np.random.default_rng(0)
    model.set_weights([random.normal(0, 0.3, weight.shape) for weight in model.weights])
    folder = tmp_path_factory.mktemp("ads")
    fk.export(model, encoder, folder, config=config)
    return str(folder), model(encoder.encode(LOG)).numpy().ravel()


@pytest.mark.parametrize(
    ("rows", "header", "label"), [(5000, False, False), (9, False, True), (9, True, False)]
)
def test_a_line_for_each_row_in_order(exported, tmp_path, rows, header, label):
    folder, expected = exported
    log = (LOG if label else LOG.drop(columns="click"))[:rows]
    log.to_csv(tmp_path / "new", sep="\t", index=False, header=header)
    result = CliRunner().invoke(app, ["predict", folder, str(tmp_path / "new")])
    scores = pd.read_csv(io.StringIO(result.stdout))
    assert list(scores) == ["prediction"]
    np.testing.assert_allclose(scores["prediction"], expected[:rows], atol=1e-6)


def test_a_bad_row_late_in_the_input_gives_one_message_and_no_scores(exported, tmp_path):
    LOG.to_csv(tmp_path / "a.csv", index=False)
    LOG[:1].assign(price="free").to_csv(tmp_path / "b.csv", index=False)
    command = [sys.executable, "-m", "fwfm_keras"]
    result = subprocess.run(
        [*command, "predict", exported[0], tmp_path], capture_output=True, text=True, check=False
    )
    assert (result.returncode, result.stdout) == (1, "")
    place = f"{tmp_path}/b.csv, line 2, column 'price'"
    assert result.stderr == f"Error: {place}: 'free' is not a number.\n"
