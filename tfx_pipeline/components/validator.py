"""A custom ExampleValidator that stops the run. The standard one only records what it finds."""

import itertools
import os
from typing import ClassVar

import tensorflow_data_validation as tfdv
from tensorflow_metadata.proto.v0.anomalies_pb2 import Anomalies
from tfx.dsl.components.base.base_executor import BaseExecutor
from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.types import artifact_utils
from tfx.types import standard_artifacts as types

from fwfm_keras.store import files
from tfx_pipeline import gates
from tfx_pipeline.components import base
from tfx_pipeline.components.base import Artifacts, Properties
from tfx_pipeline.components.screening import Fault, Screening
from tfx_pipeline.components.statistics import SPLITS, read_statistics
from tfx_pipeline.state.history import SUMMARY
from tfx_pipeline.state.model_artifact import ModelArtifact
from tfx_pipeline.state.source import Source, can_train_and_evaluate
from tfx_pipeline.state.version import Version

_ADVICE = (
    "If the change is intended, run once with --accept-data. "
    "List fields that change every day in `pipeline.gates.data.ignore`."
)


class Executor(BaseExecutor):
    def Do(self, inputs: Artifacts, outputs: Artifacts, properties: Properties) -> None:
        config, (anomalies,) = base.config_of(properties), outputs["anomalies"]
        examples, statistics = inputs["examples"][0].uri, inputs["statistics"][0].uri
        schema = tfdv.load_schema_text(os.path.join(inputs["schema"][0].uri, "schema.pbtxt"))
        reasons = []
        for split in SPLITS:
            found = tfdv.validate_statistics(read_statistics(statistics, split), schema)
            path = os.path.join(anomalies.uri, f"Split-{split}", "SchemaDiff.pb")
            files.write_bytes(path, found.SerializeToString())
            reasons += _explain(found)

        references = _references(ModelArtifact.given(inputs, "previous_model"))
        witnesses = [reference.version for reference in references]
        if output := properties.get("output"):
            witnesses = list(itertools.islice(Version.all_in(output), 2))
        screening = Screening(config, examples, statistics, references, witnesses)
        _refuse(screening.source, [*reasons, *screening.too_few_rows()], screening.faults())

        anomalies.span = screening.source.newest.span
        anomalies.split_names = artifact_utils.encode_split_names(list(SPLITS))
        compared = ", and the data is like the served model's" * bool(references or witnesses)
        anomalies.set_string_custom_property(SUMMARY, f"the schema holds{compared}")


class ExampleValidator(base.Component):
    """Raises `Refused` if the rows break the schema or fail a data gate.

    It records which files are at fault, and ExampleGen leaves them out of later runs.

    Args:
        config: the run's configuration.
        examples: ExampleGen's output.
        statistics: StatisticsGen's output.
        schema: SchemaGen's output.
        previous_model: optionally, the model with whose data the rows are compared.
        output: optionally, the TF Serving model folder, whose served model scores each new file.
            Without it, `previous_model` does.
    """

    SPEC_CLASS = base.make_spec(
        {"examples": types.Examples, "statistics": types.ExampleStatistics, "schema": types.Schema},
        {"anomalies": types.ExampleAnomalies},
        optional={"previous_model": types.Model},
        optional_parameters=["output"],
    )
    EXECUTOR_SPEC = ExecutorClassSpec(Executor)
    SETTINGS: ClassVar = {"pipeline": {"days": True, "gates": {"data", "sigmas"}}}


def _explain(found: Anomalies) -> list[str]:
    return [f"schema: {name}: {info.description}" for name, info in found.anomaly_info.items()]


def _references(previous: ModelArtifact | None) -> list[ModelArtifact]:
    """Returns the model, and the one that it started from if that has not been deleted."""
    if not previous:
        return []
    earlier = previous.lineage().base
    return [previous, *([ModelArtifact(earlier)] if earlier and files.exists(earlier) else [])]


def _refuse(source: Source, day_reasons: list[str], faults: list[Fault]) -> None:
    """Records the verdicts and raises `Refused`, unless nothing is wrong."""
    for fault in faults:
        for file in fault.files:
            source.reject(file, "refused", fault.original)
    blamed = {file for fault in faults for file in fault.files}
    reasons = [*day_reasons, *(fault.reason for fault in faults)]
    if day_reasons or not can_train_and_evaluate(set(source.newest.files) - blamed):
        source.newest.record("refused")
        can_be_accepted = any(reason.startswith(("max_", "min_")) for reason in reasons)
        raise gates.Refused(reasons, _ADVICE * can_be_accepted)
    if faults:
        raise gates.FilesRefused(reasons)
