"""A custom Evaluator with exact metrics. It scores raw examples as TF Serving will."""

import contextlib
import functools
import itertools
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
from tfx.dsl.components.base.base_driver import BaseDriver
from tfx.dsl.components.base.executor_spec import BeamExecutorSpec
from tfx.orchestration.portable.data_types import ExecutionInfo
from tfx.proto.orchestration.driver_output_pb2 import DriverOutput
from tfx.types import Artifact
from tfx.types.standard_artifacts import Examples, Model, ModelBlessing, ModelEvaluation

from fwfm_keras import InputError
from fwfm_keras.analysis.text import metric_title
from fwfm_keras.config import Config
from fwfm_keras.data import Columns
from fwfm_keras.json_text import to_json
from fwfm_keras.store import files
from tfx_pipeline.components import base, example_gen, records
from tfx_pipeline.components.base import Artifacts, Properties
from tfx_pipeline.components.predicting import ExportError, as_read, predictor
from tfx_pipeline.gates.baseline import comparable_rows
from tfx_pipeline.gates.model import Scores, check_limits, check_model
from tfx_pipeline.state import history
from tfx_pipeline.state.history import SUMMARY
from tfx_pipeline.state.model_artifact import ModelArtifact
from tfx_pipeline.state.source import Source
from tfx_pipeline.state.version import Version

# A slice's column and value, or nothing for all the rows.
SliceKey = tuple[str, str] | tuple[()]
# The column that marks the earlier days' held-out rows, which only help to compare two models.
_EARLIER = ("marks", "earlier")


class Driver(BaseDriver):
    """Puts the served model into the cache's key, because anyone may have replaced it."""

    def run(self, execution_info: ExecutionInfo) -> DriverOutput:
        baselines = _baselines(execution_info.input_dict, execution_info.exec_properties)
        output = DriverOutput()
        output.exec_properties["served"].string_value = baselines[0].identity if baselines else ""
        return output


# On Vertex AI, TFX passes the blessing on only from a subclass of its own executor.
class Executor(base.BatchExecutor, StockExecutor):
    def Do(self, inputs: Artifacts, outputs: Artifacts, properties: Properties) -> None:
        config, (blessing,) = base.config_of(properties), outputs["blessing"]
        (examples,), (model,) = inputs["examples"], inputs["model"]
        candidate, baselines = ModelArtifact(model.uri).version, _baselines(inputs, properties)
        blessing.set_string_custom_property("current_model", model.uri)
        blessing.set_int_custom_property("current_model_id", model.id)
        if properties.get("output"):
            served = baselines[0].identity if baselines else ""
            blessing.set_string_custom_property(history.COMPARED_WITH, served)
        try:
            rows, notes = self._evaluate(config, examples.uri, candidate, baselines)
            tested = [
                self._score(
                    config, {"candidate": candidate}, records.bundles(own.uri, records.TEST)
                )
                for own in inputs.get("test_examples", [])
            ]
        except ExportError as error:
            _record(config, blessing, [f"export: the candidate {error}"], {}, [])
            return
        slices = _slices(config, rows[~rows[_EARLIER]].reset_index(drop=True))
        _write_evaluation(outputs["evaluation"][0].uri, slices)
        is_routine = bool(baselines) and candidate.continues(baselines[0])
        metrics, reasons = dict(slices[()].metrics), list(_judge(config, slices, rows, is_routine))
        if any(reason.startswith("max_regression") for reason in reasons):
            reasons += [f"note: {note}" for note in notes]
        for test_rows in tested:
            test_metrics = _scores(config, test_rows).metrics
            metrics |= {f"test_{name}": value for name, value in test_metrics.items()}
            notes.append(f"on the test rows: {_describe(config, test_metrics)}")
        _record(config, blessing, reasons, metrics, notes)

    def _evaluate(
        self, config: Config, examples: str, candidate: Version, baselines: list[Version]
    ) -> tuple[pd.DataFrame, list[str]]:
        """Scores the evaluation rows, with the first baseline that works, and returns notes too."""
        source, models, notes = Source.of(examples), {"candidate": candidate}, []
        for baseline in baselines:
            try:
                rows = self._compare(config, examples, models | {"baseline": baseline})
            except ExportError as error:
                notes.append(f"not compared with {baseline.path}, which {error}")
                continue
            hashes, earlier = rows["hashes", "baseline"].to_numpy(), rows[_EARLIER].to_numpy()
            fair = np.zeros(len(rows), bool)
            fair[~earlier], note = comparable_rows(candidate, baseline, source, hashes[~earlier])
            if baseline.seen and fair.any():
                fair[earlier] = baseline.seen.unseen(hashes[earlier])
            rows.loc[~fair, ("scores", "baseline")] = np.nan
            notes += filter(None, [note])
            break
        else:
            rows = self._score(config, models, records.bundles(examples, records.EVAL))
        if (count := sum(~rows[_EARLIER])) != source.rows[records.EVAL]:
            raise RuntimeError(f"scored {count:,} of {source.rows[records.EVAL]:,} rows")
        if config.data.validation and candidate.seen:  # Otherwise the split keeps copies together.
            unseen = candidate.seen.unseen(rows["hashes", "candidate"].to_numpy())
            if not unseen.any():
                raise InputError(f"The rows of {config.data.validation} are training rows too.")
            if not unseen.all():
                notes.append(f"judged on the {unseen.sum():,} rows that are not training rows too")
            rows = rows[unseen].reset_index(drop=True)
        return rows, notes

    def _compare(
        self, config: Config, examples: str, models: Mapping[str, Version]
    ) -> pd.DataFrame:
        """The baseline gets the columns that only it reads, or losing a field would seem free."""
        bundles = records.bundles(examples, records.EVAL, records.EARLIER_EVAL)
        known = records.example_columns(config)
        more = {name: own for name, own in models["baseline"].columns.items() if name not in known}
        if more:
            convert = functools.partial(_with_columns, config, examples, self._get_tmp_dir())
            with contextlib.suppress(InputError):  # The files have lost them too.
                (shards,) = self.spread(convert, [more])
                bundles = [[shard] for shard in shards]
        return self._score(config, models, bundles, more)

    def _score(
        self,
        config: Config,
        models: Mapping[str, Version],
        bundles: list[list[str]],
        more: Columns | None = None,
    ) -> pd.DataFrame:
        score = functools.partial(_score_shards, config, models, more or {})
        return pd.concat(self.spread(score, bundles), ignore_index=True)


class Evaluator(base.BeamComponent):
    """Applies the model gates, and writes the outputs `evaluation` and `blessing`.

    Args:
        config: the run's configuration.
        examples: ExampleGen's output.
        model: the candidate.
        output: optionally, the TF Serving model folder. Its served model is the baseline, with
            which the candidate is compared.
        baseline_model: optionally, the baseline to use if there is no `output`.
        previous_model: optionally, the baseline to use if there is no other.
        test_examples: optionally, rows whose metrics are reported but used by no gate.
    """

    SPEC_CLASS = base.make_spec(
        {"examples": Examples, "model": Model},
        {"evaluation": ModelEvaluation, "blessing": ModelBlessing},
        optional={"baseline_model": Model, "previous_model": Model, "test_examples": Examples},
        optional_parameters=["output"],
    )
    EXECUTOR_SPEC = BeamExecutorSpec(Executor)
    DRIVER_CLASS = Driver
    SETTINGS: ClassVar = {"pipeline": {"gates": {"model", "sigmas"}}}


def _baselines(inputs: Artifacts, properties: Properties) -> list[Version]:
    """Returns the served model, and the one to use if that is damaged. Neither is the candidate."""
    if output := properties.get("output"):
        candidate = ModelArtifact(inputs["model"][0].uri).version
        others = (own for own in Version.all_in(output) if not own.is_copy_of(candidate))
        return list(itertools.islice(others, 2))
    models = (*inputs.get("baseline_model", ()), *inputs.get("previous_model", ()))
    return [ModelArtifact(model.uri).version for model in models]


def _with_columns(config: Config, examples: str, folder: str, more: Columns) -> list[str]:
    rows = example_gen.evaluation_rows(config, examples, more)
    return list(example_gen.write_shards(rows, folder))


def _score_shards(
    config: Config, models: Mapping[str, Version], more: Columns, shards: list[str]
) -> pd.DataFrame:
    """Returns the gates' `columns`, and each model's `scores` and `hashes` of the rows."""
    data, columns, tables = config.data, {**more, **records.example_columns(config)}, []
    names = {data.label, data.weight, data.group}
    names |= {limits.field for limits in config.pipeline.gates.model.slices}
    with contextlib.ExitStack() as stack:
        loaded = {role: stack.enter_context(predictor(own)) for role, own in models.items()}
        batches = ((shard, batch) for shard in shards for batch in records.read([shard], columns))
        for shard, batch in batches:
            table = {("columns", name): batch[name].to_pandas() for name in names if name}
            table[_EARLIER] = np.full(len(batch), records.split_of(shard) == records.EARLIER_EVAL)
            for role, model in models.items():
                table["scores", role] = loaded[role](batch)
                table["hashes", role] = np.zeros(len(batch), np.uint64)
                if seen := model.seen:
                    table["hashes", role] = seen.hashes(as_read(batch, model.columns), data.label)
            tables.append(pd.DataFrame(table))
    return pd.concat(tables)


def _scores(config: Config, rows: pd.DataFrame) -> Scores:
    scores = {role: column.to_numpy() for role, column in rows["scores"].items()}
    return Scores.of(config, rows["columns"], scores["candidate"], scores.get("baseline"))


def _slices(config: Config, rows: pd.DataFrame) -> dict[SliceKey, Scores]:
    whole = _scores(config, rows)
    slices: dict[SliceKey, Scores] = {(): whole}
    for limits in config.pipeline.gates.model.slices:
        for value, scores in whole.slices(rows["columns"][limits.field], limits.min_rows):
            slices[limits.field, value] = scores
    return slices


def _judge(
    config: Config, slices: Mapping[SliceKey, Scores], rows: pd.DataFrame, is_routine: bool
) -> Iterator[str]:
    gates = config.pipeline.gates
    yield from check_model(slices[()], gates, _scores(config, rows), is_routine)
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
    reasons: list[str],
    metrics: Mapping[str, float],
    notes: list[str],
) -> None:
    """Records the verdict as TFX's Evaluator does, so that standard components can read it."""
    files.write_bytes(os.path.join(blessing.uri, "NOT_BLESSED" if reasons else "BLESSED"), b"")
    blessing.set_int_custom_property("blessed", int(not reasons))
    blessing.set_string_custom_property("blessing_message", "\n".join(reasons))
    blessing.set_string_custom_property(history.METRICS, to_json(metrics))
    verdict = "not blessed" if reasons else "blessed"
    summary = ": ".join(filter(None, (verdict, _describe(config, metrics))))
    blessing.set_string_custom_property(SUMMARY, "; ".join([summary, *notes]))


def _describe(config: Config, metrics: Mapping[str, float]) -> str:
    return ", ".join(
        f"{metric_title(name)} {metrics[name]:.4f}"
        + (f" (baseline {metrics[key]:.4f})" if (key := f"baseline_{name}") in metrics else "")
        for name in config.task.metric_names[:2]
        if name in metrics
    )
