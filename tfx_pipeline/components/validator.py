"""A custom ExampleValidator that stops the run. The standard one only records what it finds."""

import itertools
import os
from collections.abc import Iterator
from typing import ClassVar

import pyarrow as pa
import tensorflow_data_validation as tfdv
from tensorflow_metadata.proto.v0.anomalies_pb2 import Anomalies
from tfx.dsl.components.base.base_executor import BaseExecutor
from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.types import artifact_utils
from tfx.types import standard_artifacts as types

from fwfm_keras import FieldEncoder
from fwfm_keras.config import Config
from fwfm_keras.store import files
from tfx_pipeline import gates
from tfx_pipeline.components import base, records
from tfx_pipeline.components.base import Artifacts, Properties
from tfx_pipeline.components.statistics import SPLITS, read_statistics
from tfx_pipeline.gates.data import check_statistics, check_unseen
from tfx_pipeline.state.history import SUMMARY
from tfx_pipeline.state.model_artifact import ModelArtifact
from tfx_pipeline.state.source import Source

_UNSEEN_BATCHES = 8
_ADVICE = (
    "If the change is intended, run once with --accept-data. "
    "List fields that change every day in `pipeline.gates.data.ignore`."
)


class Executor(BaseExecutor):
    def Do(self, inputs: Artifacts, outputs: Artifacts, properties: Properties) -> None:
        config, (anomalies,) = base.config_of(properties), outputs["anomalies"]
        examples, statistics = inputs["examples"][0].uri, inputs["statistics"][0].uri
        source, previous = Source.of(examples), ModelArtifact.given(inputs, "previous_model")
        schema = tfdv.load_schema_text(os.path.join(inputs["schema"][0].uri, "schema.pbtxt"))

        reasons = list(_check_leaks(source, previous if config.pipeline.days else None))
        for split in SPLITS:
            found = tfdv.validate_statistics(read_statistics(statistics, split), schema)
            path = os.path.join(anomalies.uri, f"Split-{split}", "SchemaDiff.pb")
            files.write_bytes(path, found.SerializeToString())
            reasons += _explain(found)
        summary, advice = "the schema holds", ""
        if previous and source.newest.verdict() != "passed":
            changes = _compare_statistics(config, statistics, previous)
            changes += _compare_unseen(config, examples, previous)
            reasons += changes
            advice = _ADVICE if changes else ""
            summary += ", and the data is like the served model's"
        if reasons:
            source.newest.record("refused")
            raise gates.Refused(reasons, advice)
        anomalies.span = source.newest.span
        anomalies.split_names = artifact_utils.encode_split_names(list(SPLITS))
        anomalies.set_string_custom_property(SUMMARY, summary)


class ExampleValidator(base.Component):
    """Raises `Refused` if the rows break the schema or fail a data gate.

    Args:
        config: the run's configuration.
        examples: ExampleGen's output.
        statistics: StatisticsGen's output.
        schema: SchemaGen's output.
        previous_model: optionally, the model with whose data the rows are compared.
    """

    SPEC_CLASS = base.make_spec(
        {"examples": types.Examples, "statistics": types.ExampleStatistics, "schema": types.Schema},
        {"anomalies": types.ExampleAnomalies},
        optional={"previous_model": types.Model},
    )
    EXECUTOR_SPEC = ExecutorClassSpec(Executor)
    SETTINGS: ClassVar = {"pipeline": {"days": True, "gates": {"data", "sigmas"}}}


def unseen_shares(config: Config, encoder: FieldEncoder, examples_uri: str) -> tuple[dict, int]:
    """Returns each field's out-of-vocabulary fraction in a sample, and the sample's size."""
    shared = {name for name, field in config.fields.items() if encoder.fields.get(name) == field}
    batches = records.read_labelled(records.shards(examples_uri, records.EVAL), config)
    rows = pa.Table.from_batches(itertools.islice(batches, _UNSEEN_BATCHES))
    columns = {
        name: rows[name] if name in shared else pa.nulls(len(rows)) for name in encoder.fields
    }
    shares = encoder.coverage(pa.table(columns))["unseen"]
    return {name: float(share) for name, share in shares.items() if name in shared}, len(rows)


def _explain(found: Anomalies) -> list[str]:
    return [f"schema: {name}: {info.description}" for name, info in found.anomaly_info.items()]


def _check_leaks(source: Source, previous: ModelArtifact | None) -> Iterator[str]:
    inherited = previous.lineage().trained_files if previous else []
    if leak := source.find_leak([*source.trained_files, *inherited]):
        file, trained = leak
        how = "is also trained on" if file.path == trained.path else f"is a copy of {trained.path}"
        yield f"leak: {file.path} {how}, so its rows cannot judge the model"


def _compare_statistics(config: Config, statistics: str, previous: ModelArtifact) -> list[str]:
    reasons: dict[str, str] = {}
    for split in SPLITS:
        now, before = (
            read_statistics(uri, split).datasets[0] for uri in (statistics, previous.statistics)
        )
        for key, reason in check_statistics(config, now, before):
            reasons.setdefault(key, reason + " (in the evaluation rows)" * (split == records.EVAL))
    return list(reasons.values())


def _compare_unseen(config: Config, examples: str, previous: ModelArtifact) -> Iterator[str]:
    lineage = previous.lineage()
    shares, rows = unseen_shares(config, previous.encoder(), examples)
    return check_unseen(config, shares, lineage.unseen, (rows, lineage.source.rows[records.EVAL]))
