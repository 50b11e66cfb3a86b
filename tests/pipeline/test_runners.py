"""TFX's own runner on our pipeline, and the rows of `data.test`."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from tfx.orchestration.local.local_dag_runner import LocalDagRunner

import fwfm_keras as fk
import tfx_pipeline
from tfx_pipeline.components import warm
from tfx_pipeline.state import status
from tfx_pipeline.state.lineage import PipelineLineage
from tfx_pipeline.state.model_artifact import ModelArtifact

FIELDS = fk.data.click_fields(4)


def test_local_dag_runner_starts_in_a_new_folder_and_goes_on_the_next_night(
    tmp_path, make_config, deliver, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    config = make_config(tmp_path, fields=FIELDS, data={"time": "second"}, pipeline={"days": {}})
    for day in (0, 1):
        deliver(tmp_path, f"2025-01-0{day + 1}", day=day, second=np.arange(12_000) + day * 86_400)
        LocalDagRunner().run(tfx_pipeline.create_pipeline(config))
    assert fk.serving.load("saved_models/ads").path.name == "2"

    # The warm start learns the first day's held-out rows, and the second day's others.
    base = ModelArtifact(PipelineLineage.of("saved_models/ads/2").base)
    examples = max(
        Path("saved_models/ads.tfx/ExampleGen/examples").iterdir(), key=lambda path: int(path.name)
    )
    rows = pa.Table.from_batches(warm.unlearned_rows(config, base, str(examples)))
    assert list(map(int, rows["second"].to_pylist())) == [
        *range(9000, 12_000),
        *range(86_400, 95_400),
    ]


def test_the_test_rows_are_reported_and_decide_nothing(tmp_path, make_config, deliver):
    deliver(tmp_path)
    config = make_config(tmp_path, fields=FIELDS, data={"test": "test.csv"})
    output = tmp_path / "served"
    rows = fk.data.generate_clicks(2000, num_fields=8, seed=5)
    for attempt, labels in enumerate((rows["click"], 1 - rows["click"])):
        rows.assign(click=labels).to_csv(tmp_path / "test.csv", index=False)
        stages = tfx_pipeline.run(config, output)
        found = fk.analysis.metrics(labels, fk.serving.load(output).predict(rows))
        expected = f"on the test rows: AUC {found['auc']:.4f}, log loss {found['log_loss']:.4f}"
        assert stages["Evaluator"].summary.startswith("blessed")
        assert expected in stages["Evaluator"].summary
        assert expected in status.describe(config, output)
        assert stages["Trainer"].cached == bool(attempt)
        assert stages["Trainer"].summary.startswith("FwFM on ")
        assert stages["Pusher"].summary.endswith("version 1")
        assert fk.serving.load(output).metadata["test_metrics"]["auc"] > 0.7


@pytest.mark.parametrize(
    ("text", "message"),
    [(None, r"test\.csv"), ("a,b\n1,2\n", "has no column"), ("header", "has no rows")],
)
def test_a_bad_test_file_costs_no_training(
    tmp_path, monkeypatch, make_config, deliver, text, message
):
    monkeypatch.setattr("sys.argv", ["nightly.py", "-v", "which TFX must not parse"])
    log, stages = deliver(tmp_path, rows=40), []
    if text:
        (tmp_path / "test.csv").write_text(",".join(log) + "\n" if text == "header" else text)
    config = make_config(tmp_path, data={"test": "test.csv"})
    with pytest.raises(fk.InputError, match=message):
        tfx_pipeline.run(config, tmp_path / "served", stages.append)
    assert {stage.name for stage in stages} <= {"ExampleGen", "SchemaGen"}
