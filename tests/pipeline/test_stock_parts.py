import numpy as np
import pytest
import tensorflow_model_analysis as tfma
from tfx import components as stock
from tfx.orchestration.pipeline import Pipeline

import fwfm_keras as fk
from tfx_pipeline import components, modules
from tfx_pipeline.components.transform import read_encoder
from tfx_pipeline.runners import local
from tfx_pipeline.state import history
from tfx_pipeline.state.workspace import Workspace


def launch(workspace, nodes):
    pipeline = Pipeline(
        "stock",
        workspace.root,
        history.connection_config(workspace),
        nodes,
        beam_pipeline_args=["--runner=FnApiRunner", "--sdk_container_image=unused"],
    )
    with workspace.locked():
        launched = local.launch(pipeline, history.History(workspace).store, "run")
        return {stage.name: stage.outputs for stage in launched}


@pytest.mark.slow
def test_the_functions_work_under_stock_transform_trainer_and_evaluator(
    tmp_path, make_config, deliver
):
    deliver(tmp_path, rows=2000)
    statistic = fk.TargetStats(["site", "ad"])
    config = make_config(tmp_path, fields=fk.data.click_fields(8) | {"pair": statistic})
    workspace, custom = Workspace.of(config, tmp_path / "served"), modules.custom_config(config)
    generator, schema = (
        components.ExampleGen(config, root=workspace.root),
        components.SchemaGen(config),
    )
    examples = generator.outputs["examples"]
    transform = stock.Transform(
        examples,
        schema.outputs["schema"],
        preprocessing_fn="tfx_pipeline.modules.preprocessing_fn",
        custom_config=custom,
        materialize=False,
        disable_statistics=True,
    )
    trainer = stock.Trainer(
        examples=examples,
        transform_graph=transform.outputs["transform_graph"],
        run_fn="tfx_pipeline.modules.run_fn",
        custom_config=custom,
    )
    measures = tfma.EvalConfig()
    measures.model_specs.add(label_key="click", model_type="tf_generic")
    measures.metrics_specs.add().metrics.add(class_name="BinaryCrossEntropy")
    evaluator = stock.Evaluator(examples, trainer.outputs["model"], eval_config=measures)
    stages = launch(workspace, [generator, schema, transform, trainer, evaluator])

    served = fk.serving.load(f"{stages['Trainer']['model'].uri}/Format-Serving")
    encoder = fk.FieldEncoder(config.fields)
    encoder.adapt(fk.data.ClickLog(config).batches("train"))
    assert served.encoder.fitted == encoder.for_serving().fitted
    metrics = tfma.load_eval_result(stages["Evaluator"]["evaluation"].uri).get_metrics_for_slice()
    np.testing.assert_allclose(
        metrics["binary_crossentropy"]["doubleValue"], served.metadata["metrics"]["log_loss"], 1e-5
    )


@pytest.mark.slow
def test_the_stock_transform_counts_totals_and_vectors(tmp_path):
    log = fk.data.generate_ads(400)
    log.assign(shown=1 + log.index % 7).to_parquet(tmp_path / "log.parquet")
    data = {"train": "log.parquet", "label": "click", "trials": "shown"}
    fields = {"ad": fk.Categorical(5), "content": fk.Vector()}
    config = fk.config.parse({"name": "ads", "data": data, "fields": fields}, tmp_path)
    workspace = Workspace.of(config, tmp_path / "served")
    generator = components.ExampleGen(config, root=workspace.root)
    schema = components.SchemaGen(config)
    transform = stock.Transform(
        generator.outputs["examples"],
        schema.outputs["schema"],
        preprocessing_fn="tfx_pipeline.modules.preprocessing_fn",
        custom_config=modules.custom_config(config),
        materialize=False,
        disable_statistics=True,
    )
    stages = launch(workspace, [generator, schema, transform])
    found = read_encoder(config, stages["Transform"]["transform_graph"].uri)
    expected = fk.FieldEncoder(config.fields)
    expected.adapt(fk.data.ClickLog(config).batches("train"), weight="shown")
    assert found.fitted[0] == expected.fitted[0]
    np.testing.assert_allclose(found.fitted[1].means, expected.fitted[1].means, atol=1e-5)
