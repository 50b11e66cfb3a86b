"""A model's whole life at a URL."""

import io

import numpy as np
import pandas as pd
import pytest
import yaml
from typer.testing import CliRunner

import fwfm_keras as fk
from fwfm_keras.cli.main import app
from fwfm_keras.store import files


def fwfm(*arguments):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


# Other tests train into a plain path, and "gcs" is the stricter of the two object stores.
@pytest.mark.parametrize("place", ["file", "gcs"], indirect=True)
def test_train_predict_report_and_refresh(place):
    log, folder = fk.data.generate_clicks(1000), f"{place}/ads"
    settings = {
        "name": "ads",
        "data": {"train": "logs/**/*.csv", "label": "click"},
        "fields": {"site": {"kind": "categorical"}, "ad": {"kind": "categorical"}},
        "train": {"epochs": 1, "refit": False},
        "serving": {"catalog": "items.csv", "item_key": "ad", "keep_versions": 1},
    }
    files.write_bytes(rows := f"{place}/logs/a/b/log.csv", log.to_csv().encode())
    files.write_bytes(f"{place}/items.csv", b"ad\nad_1\nad_2\n")
    files.write_bytes(f"{place}/ads.yaml", yaml.safe_dump(settings).encode())

    run = fk.train(f"{place}/ads.yaml", folder, logs=f"{place}/board", progress=False)
    assert (str(run.version), str(run.report)) == (f"{folder}/1", f"{folder}/reports/1.html")
    assert fk.serving.load(folder).metadata["metrics"] == run.metrics
    assert files.children(f"{place}/board")

    printed = fwfm("train", f"{place}/ads.yaml", "--output", folder, "--warm-start")
    assert f"Exported {folder}/2" in printed
    store = fk.store.ModelStore(folder)
    assert list(store.versions()) == [2]
    assert files.children(f"{folder}/reports") == [f"{folder}/reports/2.html"]
    assert files.children(f"{folder}/training") == [f"{folder}/training/2"]
    lineage = store.lineage(2)
    assert (lineage.made_by, lineage.base) == ("train", f"{folder}/1")
    assert [file.path for file in lineage.data] == [rows]

    files.write_bytes(f"{folder}/2/assets.extra/notes.txt", b"mine")
    files.write_bytes(f"{folder}/2/assets.extra/tf_serving_warmup_requests", b"mine")
    assert f"Wrote {folder}/3" in fwfm("catalog", folder, f"{place}/items.csv")
    assert files.read_bytes(f"{folder}/3/assets.extra/notes.txt") == b"mine"
    assert store.lineage(3) == fk.store.Lineage(
        made_by="catalog", data=lineage.data, base=f"{folder}/2"
    )
    scores = pd.read_csv(io.StringIO(fwfm("predict", folder, rows)))["prediction"]
    np.testing.assert_allclose(scores, fk.serving.load(f"{folder}/2").predict(log), atol=1e-6)
    fwfm("report", folder, rows, "--output", f"{place}/page.html")
    assert b"<html" in files.read_bytes(f"{place}/page.html")

    encoder = f"{folder}/3/assets.extra/encoder.json"
    files.write_bytes(encoder, files.read_bytes(encoder).replace(b'"ad_1"', b'"ad_0"'))
    with pytest.raises(fk.InputError, match=r"ads/3 is damaged: assets\.extra/encoder\.json"):
        fk.serving.load(folder)
