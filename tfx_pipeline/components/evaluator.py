"""A custom Evaluator with exact metrics. It scores raw examples as TF Serving will."""

import functools
import json
import os
from collections.abc import Iterator, Mapping
from typing import ClassVar

import numpy as np
import pandas as pd
import tensorflow as tf
import tensorflow_model_analysis as tfma
from google.protobuf import json_format
from tensorflow_model_analysis.proto import config_pb2, metrics_for_slice_pb2
from tfx.components.evaluator.executor import Executor as StockExecutor
from tfx.dsl.components.base.executor_spec import BeamExecutorSpec
from tfx.types import Artifact
from tfx.types.standard_artifacts import Examples, Model, ModelBlessing, ModelEvaluation

from fwfm_keras import FwfmError, serving
from fwfm_keras.analysis.text import metric_title
from fwfm_keras.config import Config
from fwfm_keras.store import files
from tfx_pipeline.components import base, records
from tfx_pipeline.components.base import Artifacts, Properties
from tfx_pipeline.gates.model import Scores, check_limits, check_model
from tfx_pipeline.state import history
from tfx_pipeline.state.history import SUMMARY
from tfx_pipeline.state.model_artifact import ModelArtifact
from tfx_pipeline.state.source import Source

# A slice's column and value, or nothing for all the rows.
SliceKey = tuple[str, str] | tuple[()]


class _ExportError(FwfmError):
    """A SavedModel that does not load, or does not answer."""


# On Vertex AI, TFX passes the blessing on only from a subclass of its own executor.
class Executor(base.BatchExecutor, StockExecutor):
    def Do(self, inputs: Artifacts, outputs: Artifacts, properties: Properties) -> None:
        config, (blessing,) = base.config_of(properties), outputs["blessing"]
        (examples,), (candidate,) = inputs["examples"], inputs["model"]
        source = Source.of(examples.uri)
        baseline, note = _choose_baseline(inputs, source)
        models = {"candidate": candidate, **({"baseline": baseline} if baseline else {})}
        paths = {role: ModelArtifact(model.uri).saved_model for role, model in models.items()}
        try:
            rows = self._score(config, paths, examples, records.EVAL)
            tested = [
                self._score(config, {"candidate": paths["candidate"]}, own, records.TEST)
                for own in inputs.get("test_examples", [])
            ]
        except _ExportError as error:
            _record(config, blessing, models, [f"export: {error}"], {}, note)
            return
        if len(rows) != source.rows[records.EVAL]:
            raise RuntimeError(f"scored {len(rows):,} of {source.rows[records.EVAL]:,} rows")
        slices = _slices(config, rows)
        _write_evaluation(outputs["evaluation"][0].uri, slices)
        metrics = dict(slices[()].metrics)
        for test_rows in tested:
            test_metrics = _scores(config, test_rows).metrics
            metrics |= {f"test_{name}": value for name, value in test_metrics.items()}
            note += f"; on the test rows: {_describe(config, test_metrics)}"
        _record(config, blessing, models, list(_judge(config, slices)), metrics, note)

    def _score(
        self, config: Config, models: Mapping[str, str], examples: Artifact, split: str
    ) -> pd.DataFrame:
        score = functools.partial(_score_shards, config, models)
        bundles = records.bundles(examples.uri, split)
        return pd.concat(self.spread(score, bundles), ignore_index=True)


class Evaluator(base.BeamComponent):
    """Applies the model gates, and writes the outputs `evaluation` and `blessing`.

    Args:
        config: the run's configuration.
        examples: ExampleGen's output.
        model: the candidate.
        baseline_model: optionally, the served model, with which the candidate is compared.
        previous_model: optionally, the baseline to use if the served model may have been trained
            on the evaluation rows.
        test_examples: optionally, rows whose metrics are reported but used by no gate.
    """

    SPEC_CLASS = base.make_spec(
        {"examples": Examples, "model": Model},
        {"evaluation": ModelEvaluation, "blessing": ModelBlessing},
        optional={"baseline_model": Model, "previous_model": Model, "test_examples": Examples},
    )
    EXECUTOR_SPEC = BeamExecutorSpec(Executor)
    SETTINGS: ClassVar = {"pipeline": {"gates": {"model", "sigmas"}}}


def _choose_baseline(inputs: Artifacts, source: Source) -> tuple[Artifact | None, str]:
    """Returns a model that can read these rows and was not trained on them, or else a reason."""
    own, note = ModelArtifact(inputs["model"][0].uri).lineage().columns, ""
    for model in (*inputs.get("baseline_model", ()), *inputs.get("previous_model", ())):
        lineage = ModelArtifact(model.uri).lineage()
        if leak := source.find_leak(lineage.trained_files):
            note = f"which may have trained on these rows of {os.path.basename(leak[0].path)}"
        elif any(own.get(name, kind) != kind for name, kind in lineage.columns.items()):
            note = "which reads a column as another type"
        else:
            return model, ""
    return None, note and f"; not compared with the served model, {note}"


def _score_shards(config: Config, models: Mapping[str, str], shards: list[str]) -> pd.DataFrame:
    """Each model's scores under `("scores", role)`, and the columns that the gates need."""
    data, types = config.data, records.example_columns(config)
    names = [data.label, data.weight, data.group]
    names += [limits.field for limits in config.pipeline.gates.model.slices]
    columns = {name: types[name] for name in names if name}
    rows = pd.concat(batch.to_pandas() for batch in records.read(shards, columns))
    scores = pd.DataFrame({role: _predict(role, path, shards) for role, path in models.items()})
    return pd.concat({"columns": rows.reset_index(drop=True), "scores": scores}, axis=1)


def _predict(role: str, saved_model: str, shards: list[str]) -> np.ndarray:
    batches = [batch.numpy() for batch in records.read_serialized(shards)]
    try:
        with serving.SessionModel(saved_model) as session:
            answers = [session.run("serving_default", {"inputs": batch}) for batch in batches]
    except (tf.errors.OpError, OSError, RuntimeError) as error:
        cause = " ".join(str(error).split())
        raise _ExportError(f"the {role} does not load and answer: {cause:.300}") from None
    scores = np.concatenate([answer["outputs"][:, 0] for answer in answers])
    if strays := np.sum(~np.isfinite(scores)):
        raise _ExportError(f"the {role} gives {strays:,} scores that are not numbers")
    return scores.astype(np.float64)


def _scores(config: Config, rows: pd.DataFrame) -> Scores:
    data, columns, scores = config.data, rows["columns"], rows["scores"]
    return Scores(
        task=config.task,
        labels=columns[data.label].to_numpy(np.float64),
        weights=columns[data.weight].to_numpy(np.float64) if data.weight else np.ones(len(rows)),
        groups=columns[data.group].to_numpy() if data.group else None,
        **{role: scores[role].to_numpy() for role in scores},
    )


def _slices(config: Config, rows: pd.DataFrame) -> dict[SliceKey, Scores]:
    whole = _scores(config, rows)
    slices: dict[SliceKey, Scores] = {(): whole}
    for limits in config.pipeline.gates.model.slices:
        for value, scores in whole.slices(rows["columns"][limits.field], limits.min_rows):
            slices[limits.field, value] = scores
    return slices


def _judge(config: Config, slices: Mapping[SliceKey, Scores]) -> Iterator[str]:
    gates = config.pipeline.gates
    yield from check_model(slices[()], gates)
    for limits in gates.model.slices:
        for key, scores in slices.items():
            if key and key[0] == limits.field and len(scores.labels) >= limits.min_rows:
                for reason in check_limits(scores, limits, gates.sigmas):
                    yield f"{reason} (where {key[0]!r} is {key[1]!r})"


def _write_evaluation(uri: str, slices: Mapping[SliceKey, Scores]) -> None:
    """Writes the metrics in the form that `tfma.load_eval_result` reads."""
    run = config_pb2.EvalRun(version=tfma.VERSION_STRING)
    files.write_bytes(
        os.path.join(uri, "eval_config.json"), json_format.MessageToJson(run).encode()
    )
    with tf.io.TFRecordWriter(os.path.join(uri, "metrics.tfrecord")) as writer:
        for key, scores in slices.items():
            record = metrics_for_slice_pb2.MetricsForSlice()
            if key:
                record.slice_key.single_slice_keys.add(column=key[0], bytes_value=key[1].encode())
            for name, value in scores.metrics.items():
                entry = record.metric_keys_and_values.add()
                entry.key.name, entry.value.double_value.value = name, value
            writer.write(record.SerializeToString())


def _record(
    config: Config,
    blessing: Artifact,
    models: Mapping[str, Artifact],
    reasons: list[str],
    metrics: Mapping[str, float],
    note: str,
) -> None:
    """Records the verdict as TFX's Evaluator does, so that standard components can read it."""
    files.write_bytes(os.path.join(blessing.uri, "NOT_BLESSED" if reasons else "BLESSED"), b"")
    blessing.set_int_custom_property("blessed", int(not reasons))
    blessing.set_string_custom_property("blessing_message", "\n".join(reasons))
    for role, model in models.items():
        key = "current_model" if role == "candidate" else "baseline_model"
        blessing.set_string_custom_property(key, model.uri)
        blessing.set_int_custom_property(f"{key}_id", model.id)
    blessing.set_string_custom_property(history.METRICS, json.dumps(metrics))
    verdict = "not blessed" if reasons else "blessed"
    summary = ": ".join(filter(None, (verdict, _describe(config, metrics)))) + note
    blessing.set_string_custom_property(SUMMARY, summary)


def _describe(config: Config, metrics: Mapping[str, float]) -> str:
    return ", ".join(
        f"{metric_title(name)} {metrics[name]:.4f}"
        + (f" (baseline {metrics[key]:.4f})" if (key := f"baseline_{name}") in metrics else "")
        for name in config.task.metric_names[:2]
        if name in metrics
    )
