"""The parts that a default run leaves out."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fwfm_keras as fk
import tfx_pipeline
from fwfm_keras.analysis.outcomes import Outcomes
from fwfm_keras.search import trials
from fwfm_keras.store import files
from tfx_pipeline import modules
from tfx_pipeline.components import records, search, statistics
from tfx_pipeline.state import status


def test_search_and_batch_scoring_of_a_weighted_regression(tmp_path, make_config):
    random = np.random.default_rng(0)
    log = pd.DataFrame(
        {
            "a.b": random.choice(["x\ny", "007", "7", "é", "NA"], 2000),
            "a_b": random.choice(["p|q", "0", ""], 2000),
            "广告位": random.choice([0.0, 2.5, np.nan], 2000),
            "user id": "",
            "inputs": np.nan,
            "weight": random.integers(1, 3, 2000),
            "row": np.arange(2000),
        }
    )
    log["stars"] = (log["a.b"] == "007") * 2 + (log["广告位"] == 0) + random.normal(0, 0.1, 2000)
    log.to_parquet(tmp_path / "log.parquet")
    log[:50].drop(columns="stars").to_parquet(tmp_path / "new.parquet")
    kinds = ("categorical", "multi_categorical", "bucketized", "hashed", "numeric")
    config = make_config(
        tmp_path,
        data={"train": "log.parquet", "label": "stars", "weight": "weight", "group": "row"},
        fields={name: {"kind": kind} for name, kind in zip(log, kinds, strict=False)},
        model={"task": "regression"},
        pipeline={
            "tune": {"space": {"train.learning_rate": [1e-6, 0.1]}},
            "score": {"files": "new.parquet", "keys": ["row"]},
        },
    )
    stages = tfx_pipeline.run(config, tmp_path / "served")

    served = fk.serving.load(tmp_path / "served")
    assert served.metadata["config"]["train"]["learning_rate"] == 0.1
    uri = stages["BulkInferrer"].outputs["output_examples"].uri
    batches = fk.data.read(uri, {"row": "number", "prediction": "number"})
    scored = pa.Table.from_batches(batches).sort_by("row")
    np.testing.assert_allclose(scored["prediction"], served.predict(log[:50]), atol=1e-5)


def test_everything_may_be_at_a_url_and_readers_share_a_file(
    tmp_path, make_config, deliver, monkeypatch, bucket
):
    monkeypatch.setattr(records, "_BUNDLE_BYTES", 1)
    monkeypatch.setattr("fwfm_keras.fields.tally._MERGE_AFTER", 1)
    deliver(tmp_path, rows=90_000)
    files.copy(tmp_path / "logs/clicks.csv", f"{bucket.url}/logs/clicks.csv")
    config = make_config(
        tmp_path,
        data={"train": f"{bucket.url}/logs"},
        train={"epochs": 1},
        pipeline={"root": f"file://{tmp_path}/root", "readers": 2},
    )
    stages = tfx_pipeline.run(config, f"{bucket.url}/served")
    assert len(records.bundles(stages["ExampleGen"].outputs["examples"].uri, "train")) > 1
    train, held_out = (
        sum(map(len, fk.data.ClickLog(config).batches(split))) for split in ("train", "validation")
    )
    assert f"{train:,} rows to train on, {held_out:,} to evaluate" in stages["ExampleGen"].summary
    found = statistics.read_statistics(stages["StatisticsGen"].outputs["statistics"].uri, "train")
    assert found.datasets[0].num_examples == train
    encoder = fk.FieldEncoder(config.fields)
    encoder.adapt(fk.data.ClickLog(config).batches("train"))
    served = fk.serving.load(f"{bucket.url}/served")
    assert served.encoder.fitted == encoder.fitted
    assert served.lineage.made_by == "pipeline"
    assert [file.path for file in served.lineage.data] == [f"{bucket.url}/logs/clicks.csv"]
    assert "served/reports/1.html" in bucket.objects
    assert "Serving version 1" in status.describe(config, f"{bucket.url}/served")


def test_artifacts_must_be_where_tensorflow_can_read_them(make_config, bucket):
    with pytest.raises(fk.InputError, match=r"Set `pipeline\.root` to a local folder"):
        tfx_pipeline.create_pipeline(make_config("."), f"{bucket.url}/served")


def test_the_pusher_waits_for_the_infra_validator(make_config):
    config = make_config(".", pipeline={"infra": {"engine": "docker"}})
    nodes = {node.id: node for node in tfx_pipeline.create_pipeline(config).components}
    assert nodes["InfraValidator"] in nodes["Pusher"].upstream_nodes
    spec = json.loads(nodes["InfraValidator"].exec_properties["serving_spec"])
    assert spec == {"local_docker": {}, "tensorflow_serving": {"tags": ["2.20.0"]}}


def test_a_change_in_the_catalogue_or_the_users_model_misses_the_cache(
    tmp_path, make_config, monkeypatch
):
    monkeypatch.syspath_prepend(tmp_path)
    code, items = tmp_path / "own_model.py", tmp_path / "items" / "part.csv"
    items.parent.mkdir()
    code.write_text("def build(layout): ...")
    items.write_text("ad\nad_1\n")
    config = make_config(
        tmp_path,
        model={"preset": "own_model:build"},
        serving={"catalog": "items", "item_key": "ad"},
    )
    keys = {modules.custom_config(config)["code"]}
    for path in (code, items):
        path.write_text(path.read_text() + "\n#")
        keys.add(modules.custom_config(config)["code"])
    assert len(keys) == 3


def test_without_a_space_the_tuner_tries_the_usual_moves_and_passes_on_what_it_kept(
    tmp_path, make_config, monkeypatch
):
    labels = np.arange(100) % 2

    def measure(config, *_):
        scores = abs(1 - labels - (0.9 if config.model.preset == "LR" else 0.6))
        found = Outcomes(config.task, labels, np.ones(100)).measure(scores)
        return trials.Measured(config, found)

    monkeypatch.setattr(trials, "measure", measure)
    config = make_config(tmp_path, pipeline={"tune": {"trials": 4}})
    tuner = search.Tuner(config, None, str(tmp_path))
    tuner.search()
    assert len(tuner.oracle.get_best_trials(9)) == 4
    settings = search.chosen(tuner.get_best_hyperparameters()[0].get_config())
    assert search.apply(config, settings).model == fk.config.ModelConfig(preset="LR")
