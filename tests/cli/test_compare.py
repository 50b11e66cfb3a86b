import json
import re

import pytest
import yaml
from typer.testing import CliRunner

import fwfm_keras as fk
from fwfm_keras.cli.main import app


@pytest.fixture(scope="module")
def config_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compare")
    fk.data.generate_clicks(20_000, num_fields=2).to_csv(folder / "log.csv", index=False)
    settings = {
        "name": "ads",
        "data": {"train": "log.csv", "label": "click"},
        "fields": fk.data.click_fields(2),
        "model": {"preset": "FM", "embedding_dim": 3},
        "train": {"epochs": 3, "seed": 5},
    }
    (folder / "ads.yaml").write_text(yaml.safe_dump(settings))
    return str(folder / "ads.yaml")


def test_one_table_from_rows_encoded_once_even_if_a_preset_fails(config_file, monkeypatch):
    encodings, rows = [], fk.training.Rows
    monkeypatch.setattr(fk.training, "Rows", lambda *a, **k: encodings.append(a) or rows(*a, **k))
    # HOFM's triples need three fields.
    command = ["compare", config_file, "--presets", "LR, HOFM,FM", "--seeds", "2"]
    result = CliRunner().invoke(app, command)
    assert len(encodings) == 2
    assert "HOFM failed with seed 5" in str(result.exception)

    header, *lines = (re.split(r"\s{2,}", line) for line in result.stdout.splitlines()[:3])
    table = {line[0]: dict(zip(header[1:], line[1:], strict=True)) for line in lines}
    assert list(table) == ["FM", "LR"]
    ids = 2 + 30 + 2 + 40
    assert [row["parameters"] for row in table.values()] == [str(1 + 4 * ids), str(1 + ids)]
    assert float(table["FM"]["100 rows ms"]) > 0

    aucs = [float(auc) for auc in re.findall(r"FM, seed [56]: AUC ([\d.]+)", result.stderr)]
    assert len(set(aucs)) == 2
    mean, spread = map(float, table["FM"]["AUC"].split(" ± "))
    assert (mean, spread) == pytest.approx(
        (sum(aucs) / 2, abs(aucs[0] - aucs[1]) / 2**0.5), abs=2e-4
    )
    assert mean > 0.1 + float(table["LR"]["AUC"].split()[0])


@pytest.mark.parametrize("preset", ["FwMF", "no_such_module:build"])
def test_a_wrong_name_is_refused_before_any_training(config_file, preset):
    result = CliRunner().invoke(app, ["compare", config_file, "--presets", f"LR,{preset}"])
    assert isinstance(result.exception, fk.InputError)
    assert preset in str(result.exception)
    assert "seed" not in result.output


def test_json_has_each_run_and_each_failure(config_file, monkeypatch):
    runs = [{"preset": "LR", "seed": 5, "auc": float("nan"), "device": "CPU"}]
    failures = [{"preset": "FM", "seed": 5, "error": "It diverged."}]
    monkeypatch.setattr("fwfm_keras.runs.comparison.compare", lambda *_: runs + failures)
    result = CliRunner().invoke(app, ["compare", config_file, "--json"])
    found = json.loads(result.stdout, parse_constant=pytest.fail)
    assert found == {"runs": [runs[0] | {"auc": None}], "failures": failures}
    assert str(result.exception) == "FM failed with seed 5: It diverged."
