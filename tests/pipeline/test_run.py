"""One workspace's life without days: a push, a rerun, refusals and bad input."""

import socket
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
import tensorflow_model_analysis as tfma
import tensorflow_transform as tft
from tfx.orchestration.pipeline import Pipeline
from tfx.types import Channel
from tfx.types.standard_artifacts import Examples

import fwfm_keras as fk
import tfx_pipeline
from tfx_pipeline import components
from tfx_pipeline.components import base, records
from tfx_pipeline.runners import local
from tfx_pipeline.state import history, status
from tfx_pipeline.state.workspace import Workspace

SLICES = {"gates": {"model": {"slices": [{"field": "device", "min_rows": 100}]}}}


@pytest.fixture(scope="module")
def first(tmp_path_factory, make_config, deliver):
    folder = tmp_path_factory.mktemp("my run")
    deliver(folder)
    config, output, lookups = make_config(folder, pipeline=SLICES), folder / "served", []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket, "getaddrinfo", lambda *address, **_: lookups.append(address))
        stages = tfx_pipeline.run(config, output)
    rows = pa.Table.from_batches(fk.data.ClickLog(config).batches("validation"))
    return SimpleNamespace(**locals())


def versions(output):
    return sorted(path.name for path in output.iterdir() if path.name != "reports")


def test_a_good_model_is_pushed_without_the_network(first):
    assert first.stages["Pusher"].summary == "pushed version 1"
    assert not first.lookups
    assert "device" in (first.output / "reports/1.html").read_text()
    new = fk.data.generate_clicks(3000, seed=1)
    scores = fk.serving.load(first.output).predict(new)
    assert fk.analysis.metrics(new["click"], scores)["auc"] > 0.7
    assert list(Path(first.stages["Trainer"].outputs["model_run"].uri).rglob("events.out.*"))


def test_both_paths_and_the_transform_graph_give_the_same_ids(first):
    encoder = fk.FieldEncoder(first.config.fields)
    encoder.adapt(fk.data.ClickLog(first.config).batches("train"))
    transform = tft.TFTransformOutput(first.stages["Transform"].outputs["transform_graph"].uri)
    shards = records.shards(first.stages["ExampleGen"].outputs["examples"].uri, records.EVAL)
    (serialized,) = records.read_serialized(shards)
    specs = {name: transform.raw_feature_spec()[name] for name in encoder.fields}
    from_graph = transform.transform_features_layer()(tf.io.parse_example(serialized, specs))
    pushed = fk.serving.load(first.output).encoder.encode(first.rows)
    for key, expected in encoder.encode(first.rows).items():
        np.testing.assert_array_equal(pushed[key], expected)
        np.testing.assert_array_equal(from_graph[key], expected)


def test_the_evaluator_agrees_with_numpy_on_all_rows_and_on_slices(first):
    rows = first.rows.to_pandas()
    scores = fk.serving.load(first.output).predict(rows).astype(float)
    losses = -np.log(np.where(rows["click"], scores, 1 - scores))
    result = tfma.load_eval_result(first.stages["Evaluator"].outputs["evaluation"].uri)
    for key, chosen in (
        ((), rows.index >= 0),
        ((("device", "device_1"),), rows.device == "device_1"),
    ):
        metrics = result.get_metrics_for_slice(key)
        assert metrics["example_count"]["doubleValue"] == chosen.sum()
        assert metrics["log_loss"]["doubleValue"] == pytest.approx(losses[chosen].mean(), abs=1e-6)


def test_a_rerun_comes_from_the_cache_and_adds_no_version(first):
    stages = tfx_pipeline.run(first.config, first.output)
    assert [name for name, stage in stages.items() if not stage.cached] == ["Pusher"]
    assert stages["Pusher"].summary == "already served as version 1"
    assert versions(first.output) == ["1"]


def test_a_stricter_gate_refuses_without_training_again(first, make_config):
    limits = {"min_auc": 0.99, "slices": [{"field": "device", "min_rows": 100, "max_loss": 0.01}]}
    config, stages = make_config(first.folder, pipeline={"gates": {"model": limits}}), []
    with pytest.raises(tfx_pipeline.Refused, match=r"min_auc: the AUC is 0\.\d+; the") as caught:
        tfx_pipeline.run(config, first.output, stages.append)
    assert "(where 'device' is 'device_0')" in caught.value.reasons[1]
    assert [stage.name for stage in stages if not stage.cached] == ["Evaluator"]
    assert "refused: min_auc" in status.describe(config, first.output)
    facts = status.summarize(config, first.output)
    assert (facts["runs"][-1]["outcome"], facts["served"]["version"]) == ("refused", 1)
    assert facts["runs"][-1]["reasons"] == caught.value.reasons
    assert 0.7 < facts["runs"][-1]["metrics"]["auc"] < 0.99


def test_a_worse_model_is_refused_and_the_served_one_stays(first, make_config):
    config = make_config(first.folder, train={"learning_rate": 1e-4})
    with pytest.raises(
        tfx_pipeline.Refused,
        match=r"(?s)over the served model's.*`train.learning_rate` was changed",
    ):
        tfx_pipeline.run(config, first.output)
    assert versions(first.output) == ["1"]


def test_new_code_misses_the_cache(first, monkeypatch):
    monkeypatch.setattr(base, "code_digest", lambda: "edited")
    pipeline = tfx_pipeline.create_pipeline(first.config, first.output)
    store = history.History(Workspace.of(first.config, first.output)).store
    assert not next(local.launch(pipeline, store, history.new_run_id())).cached


def test_an_export_that_does_not_load_is_refused(first, make_config):
    model = Path(first.stages["Trainer"].outputs["model"].uri)
    weights = next(model.glob("Format-Serving/variables/*.data-*"))
    content = weights.read_bytes()
    weights.write_bytes(content[:100])
    try:
        with pytest.raises(tfx_pipeline.Refused, match="export: the candidate does not load"):
            tfx_pipeline.run(make_config(first.folder), first.output)
    finally:
        weights.write_bytes(content)


def test_a_second_run_at_once_changes_nothing(first):
    with (
        Workspace.of(first.config, first.output).locked(),
        pytest.raises(fk.FwfmError, match="Another run is using"),
    ):
        tfx_pipeline.run(first.config, first.output)


def test_a_stage_that_did_nothing_is_a_failure(tmp_path, make_config):
    config = make_config(tmp_path)
    workspace = Workspace.of(config, tmp_path / "served")
    orphan = components.StatisticsGen(config, examples=Channel(type=Examples))
    pipeline = Pipeline("orphan", workspace.root, history.connection_config(workspace), [orphan])
    with workspace.locked(), pytest.raises(fk.FwfmError, match="StatisticsGen did not run"):
        list(local.launch(pipeline, history.History(workspace).store, "run"))


@pytest.mark.parametrize(
    ("columns", "sections", "message"),
    [
        ({"click": [0, 1] * 19 + [2, 0]}, {}, r"clicks\.csv, line 40, column 'click'"),
        ({}, {"data": {"label": "clicked"}}, r"clicks\.csv has no column 'clicked'"),
        ({}, {"data": {"validation": "logs"}}, r"leak: .*clicks\.csv is also trained on"),
        ({}, {"pipeline": {"gates": {"data": {"ignore": ["x"]}}}}, "'x' is not a field"),
        ({}, {"pipeline": {"tune": {"space": {"train.l3": [1]}}}}, r"train\.l3: unknown key"),
    ],
)
def test_bad_input_is_named_and_nothing_is_served(
    tmp_path, make_config, deliver, columns, sections, message
):
    deliver(tmp_path, rows=40, **columns)
    with pytest.raises(fk.FwfmError, match=message):
        tfx_pipeline.run(make_config(tmp_path, **sections), tmp_path / "served")
    assert not (tmp_path / "served").exists()


def test_the_baseline_is_whatever_is_served_and_a_renamed_log_still_judges_it(first, make_config):
    with pytest.raises(fk.InputError, match="The pipeline guards"):
        fk.train(first.config, first.output)
    (first.folder / "logs/clicks.csv").rename(first.folder / "logs/renamed.csv")
    hasty = make_config(first.folder, train={"epochs": 1, "refit": False})
    fk.train(hasty, first.output, force=True, progress=False)
    forced = fk.analysis.metrics(
        first.rows["click"], fk.serving.load(first.output).predict(first.rows)
    )
    stages = tfx_pipeline.run(first.config, first.output)
    assert stages["Evaluator"].summary.endswith(f"(baseline {forced['log_loss']:.4f})")
    assert stages["Pusher"].summary == "pushed version 3"


def test_a_rewritten_log_is_accepted_on_request(first, deliver):
    """Last in this file, as it changes the log."""
    deliver(first.folder, "renamed", day=1, visits=np.nan)
    with pytest.raises(tfx_pipeline.Refused, match="max_blank_jump: 'visits'"):
        tfx_pipeline.run(first.config, first.output)
    tfx_pipeline.run(first.config, first.output, accept_data=True)
    assert tfx_pipeline.run(first.config, first.output)["Pusher"].summary.endswith("as version 4")
