"""A custom Evaluator with exact metrics. It scores raw examples as TF Serving will."""

import contextlib
import functools
import itertools
import os
from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa
from tfx.components.evaluator.executor import Executor as StockExecutor
from tfx.dsl.components.base.base_driver import BaseDriver
from tfx.dsl.components.base.executor_spec import BeamExecutorSpec
from tfx.orchestration.portable.data_types import ExecutionInfo
from tfx.proto.orchestration.driver_output_pb2 import DriverOutput
from tfx.types import Artifact
from tfx.types.standard_artifacts import Examples, Model, ModelBlessing, ModelEvaluation

from fwfm_keras import InputError
from fwfm_keras.config import Config
from fwfm_keras.data import Columns
from fwfm_keras.json_text import to_json
from fwfm_keras.store import files
from fwfm_keras.training.counted import frequencies
from tfx_pipeline.components import base, example_gen, records
from tfx_pipeline.components.base import Artifacts, Properties
from tfx_pipeline.components.predicting import ExportError, as_read, predictor
from tfx_pipeline.components.verdict import EARLIER, Verdict, describe, slice_column
from tfx_pipeline.gates.baseline import comparable_rows
from tfx_pipeline.state import history
from tfx_pipeline.state.contents import Contents
from tfx_pipeline.state.history import SUMMARY
from tfx_pipeline.state.model_artifact import ModelArtifact
from tfx_pipeline.state.source import Source
from tfx_pipeline.state.version import Version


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
        verdict, contents = Verdict(config, rows), Contents.of(examples.uri)
        verdict.write(outputs["evaluation"][0].uri)
        is_routine = bool(baselines) and candidate.continues(baselines[0])
        trained = records.HISTORY, records.TRAIN
        means = {label: contents.mean(label, trained) for label in config.data.labels}
        metrics, reasons = verdict.metrics(), list(verdict.reasons(is_routine, means))
        if any(reason.startswith("max_regression") for reason in reasons):
            reasons += [f"note: {note}" for note in notes]
        notes += verdict.notes()
        for test in (Verdict(config, own) for own in tested):
            metrics |= test.metrics("test_")
            notes.append(f"on the test rows: {describe(config, test.metrics())}")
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
            hashes, earlier = rows["hashes", "baseline"].to_numpy(), rows[EARLIER].to_numpy()
            fair, newest = (
                np.zeros(len(rows), bool),
                (hashes[~earlier], _counts(config, rows)[~earlier]),
            )
            fair[~earlier], note = comparable_rows(candidate, baseline, source, *newest)
            if baseline.seen and fair.any():
                fair[earlier] = baseline.seen.unseen(hashes[earlier])
            rows.loc[~fair, "baseline"] = np.nan
            notes += filter(None, [note])
            break
        else:
            rows = self._score(config, models, records.bundles(examples, records.EVAL))
        pieces = Contents.of(examples).pieces
        expected = sum(piece.examples for piece in pieces if piece.split == records.EVAL)
        if (count := sum(~rows[EARLIER])) != expected:
            raise RuntimeError(f"scored {count:,} of {expected:,} rows")
        if config.data.validation and candidate.seen:  # Otherwise the split keeps copies together.
            unseen = candidate.seen.unseen(rows["hashes", "candidate"].to_numpy())
            if not unseen.any():
                raise InputError(f"The rows of {config.data.validation} are training rows too.")
            if not unseen.all():
                count = round(_counts(config, rows) @ unseen)
                notes.append(f"judged on the {count:,} rows that are not training rows too")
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
    """Returns the rows that `Verdict` takes, with each model's `hashes` of them."""
    data, columns, tables = config.data, {**more, **records.example_columns(config)}, []
    names = {*data.labels, data.weighted_by, data.group}
    names |= {slice_column(config, limits) for limits in config.pipeline.gates.model.slices}
    with contextlib.ExitStack() as stack:
        loaded = {role: stack.enter_context(predictor(own, data)) for role, own in models.items()}
        batches = ((shard, batch) for shard in shards for batch in records.read([shard], columns))
        for shard, batch in batches:
            table = {("columns", name): batch[name].to_pandas() for name in names if name}
            table[EARLIER] = np.full(len(batch), records.split_of(shard) == records.EARLIER_EVAL)
            for role, model in models.items():
                table |= {(role, label): own for label, own in loaded[role](batch).items()}
                table["hashes", role] = _hashes(config, model, batch)
            tables.append(pd.DataFrame(table))
    return pd.concat(tables)


def _hashes(config: Config, model: Version, batch: pa.RecordBatch) -> np.ndarray:
    if not model.seen:
        return np.zeros(len(batch), np.uint64)
    first = next(iter(model.labels))  # Its record has hashed its own first label.
    label = first if first in config.data.labels else config.data.label
    return model.seen.hashes(as_read(batch, model.columns), label)


def _counts(config: Config, rows: pd.DataFrame) -> np.ndarray:
    weight = frequencies(config)
    return rows["columns", weight].to_numpy(np.float64) if weight else np.ones(len(rows))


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
    summary = ": ".join(filter(None, (verdict, describe(config, metrics))))
    blessing.set_string_custom_property(SUMMARY, "; ".join([summary, *notes]))
