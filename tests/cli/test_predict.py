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


IDS = ["007", "7.0", " x ", "-5", "+1e3", "-Xy_3", "@ann", 'a,"b"', "two\nlines", "", "NA"]
FORMULAS = ["=1+1", "+SUM(A1)", "-2+3", "@SUM(A1)", " =cmd|' /C calc'!A0"]


def kept(*arguments):
    result = CliRunner().invoke(app, ["predict", *map(str, arguments)], catch_exceptions=False)
    return pd.read_csv(io.StringIO(result.stdout), dtype=str, keep_default_na=False), result.stderr


def test_kept_ids_are_unchanged_and_formulas_stay_text(exported, tmp_path):
    folder, _ = exported
    rows = LOG[:16].assign(user=IDS + FORMULAS)
    rows.to_csv(tmp_path / "new.csv", index=False)
    table, said = kept(folder, tmp_path / "new.csv", "--keep", "user,click")
    assert list(table) == ["user", "click", "prediction"]
    assert list(table.user) == IDS + [f"'{formula}" for formula in FORMULAS]
    assert "before 5 of the copied cells" in said
    table, said = kept(folder, tmp_path / "new.csv", "--keep", "user", "--verbatim")
    assert (list(table.user), said) == (IDS + FORMULAS, "")


def test_kept_cells_stay_beside_their_scores_across_files_and_types(exported, tmp_path):
    folder, expected = exported
    rows = LOG.assign(id=2**60 + LOG.index, items=[["a", "b"]] * len(LOG))
    rows[:3000].to_parquet(tmp_path / "a.parquet")
    rows[3000:].to_parquet(tmp_path / "b.parquet")
    table, said = kept(folder, tmp_path, "--keep", "id", "--keep", "items")
    assert (list(table.id), table["items"][0], said) == (
        list(rows.id.astype(str)),
        '["a", "b"]',
        "",
    )
    np.testing.assert_allclose(table.prediction.astype(float), expected, atol=1e-6)


def test_a_field_that_does_not_fit_is_named(exported, tmp_path):
    LOG[:300].assign(site="www." + LOG.site).to_csv(tmp_path / "new.csv", index=False)
    table, said = kept(exported[0], tmp_path / "new.csv")
    assert len(table) == 300
    assert "'site' is out-of-vocabulary in 100%" in said
