"""A custom StatisticsGen on TFDV's generators, and a custom SchemaGen on the declared fields."""

import functools
import os
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow_data_validation as tfdv
from google.protobuf import text_format
from tensorflow_data_validation.statistics import stats_impl
from tensorflow_metadata.proto.v0 import schema_pb2, statistics_pb2
from tfx.dsl.components.base.base_executor import BaseExecutor
from tfx.dsl.components.base.executor_spec import BeamExecutorSpec, ExecutorClassSpec
from tfx.types import artifact_utils
from tfx.types.standard_artifacts import Examples, ExampleStatistics, Schema

from fwfm_keras import FieldEncoder
from fwfm_keras.config import Config
from fwfm_keras.data import Columns, VectorColumn
from fwfm_keras.fields.inputs import watched
from fwfm_keras.store import files
from fwfm_keras.training.counted import frequencies
from tfx_pipeline.components import base, records
from tfx_pipeline.components.base import Artifacts, Properties
from tfx_pipeline.gates.described import quantiles_among
from tfx_pipeline.state.history import SUMMARY

# Earlier days were described when they were the newest.
SPLITS = (records.TRAIN, records.EVAL)
# So many components of a vector are also described one by one, under names with this separator.
_COMPONENTS, _OF = 8, "\0"


class StatisticsExecutor(base.BatchExecutor):
    def Do(self, inputs: Artifacts, outputs: Artifacts, properties: Properties) -> None:
        (examples,), (statistics,) = inputs["examples"], outputs["statistics"]
        config = base.config_of(properties)
        columns, weight = records.example_columns(config), frequencies(config)
        tasks = [(split, own) for split in SPLITS for own in records.bundles(examples.uri, split)]
        accumulate = functools.partial(_accumulate_shards, columns, weight)
        results = self.spread(accumulate, [shards for _, shards in tasks])
        generators = _generators(weight)
        totals: dict[str, list[Any]] = {}
        for (split, _), partials in zip(tasks, results, strict=True):
            if split in totals:
                pairs = zip(generators, totals[split], partials, strict=True)
                partials = [generator.merge_accumulators(both) for generator, *both in pairs]
            totals[split] = partials
        for split, total in totals.items():
            found = _extract(total, weight)
            files.write_bytes(_path(statistics.uri, split), found.SerializeToString())
        statistics.span = examples.span
        statistics.split_names = artifact_utils.encode_split_names(list(SPLITS))
        statistics.set_string_custom_property(SUMMARY, f"{len(columns)} columns")


class StatisticsGen(base.BeamComponent):
    """Computes TFDV statistics of the training and evaluation rows, in the output `statistics`.

    Args:
        config: the run's configuration.
        examples: ExampleGen's output.
    """

    SPEC_CLASS = base.make_spec({"examples": Examples}, {"statistics": ExampleStatistics})
    EXECUTOR_SPEC = BeamExecutorSpec(StatisticsExecutor)


class SchemaExecutor(BaseExecutor):
    def Do(self, inputs: Artifacts, outputs: Artifacts, properties: Properties) -> None:
        text = text_format.MessageToString(declared_schema(base.config_of(properties)))
        files.write_bytes(os.path.join(outputs["schema"][0].uri, "schema.pbtxt"), text.encode())


class SchemaGen(base.Component):
    """Writes the output `schema` from the declared fields.

    A schema that was inferred from today's rows would accept whatever is wrong with them.

    Args:
        config: the run's configuration.
    """

    SPEC_CLASS = base.make_spec({}, {"schema": Schema})
    EXECUTOR_SPEC = ExecutorClassSpec(SchemaExecutor)


def declared_schema(config: Config) -> schema_pb2.Schema:
    schema = schema_pb2.Schema()
    for name, kind in records.example_columns(config).items():
        feature_type = schema_pb2.FLOAT if records.dtype_of(kind).is_floating else schema_pb2.BYTES
        feature = schema.feature.add(name=name, type=feature_type)
        if size := kind.size if isinstance(kind, VectorColumn) else 1:
            feature.value_count.max = size
        if name in (config.data.label, config.data.weighted_by):
            feature.presence.min_fraction = 1
    return schema


def read_statistics(uri: str, split: str) -> statistics_pb2.DatasetFeatureStatisticsList:
    content = files.read_bytes(_path(uri, split))
    return statistics_pb2.DatasetFeatureStatisticsList.FromString(content)


def describe(
    batches: Iterable[pa.RecordBatch], weight: str | None = None
) -> statistics_pb2.DatasetFeatureStatisticsList:
    """Returns the statistics of a few rows, in this process."""
    return _extract(_accumulate(batches, weight), weight)


def unseen_shares(config: Config, encoder: FieldEncoder, rows: pa.Table) -> dict[str, float]:
    """Returns the out-of-vocabulary fraction of each field that the configuration still has."""
    shared = {name for name, field in config.fields.items() if encoder.fields.get(name) == field}
    shared &= set(watched(config.fields))
    needed = {column for name in shared for column in config.fields[name].reads(name)}
    types = config.columns
    columns = {
        name: rows[name] if name in needed and types[name] == kind else pa.nulls(len(rows))
        for name, kind in encoder.columns.items()
    }
    shares = encoder.for_serving().coverage(pa.table(columns))["unseen"]
    return {name: float(share) for name, share in shares.items() if name in shared}


def _path(uri: str, split: str) -> str:
    return os.path.join(uri, f"Split-{split}", "FeatureStats.pb")


def _generators(weight: str | None) -> list[Any]:
    options = tfdv.StatsOptions(
        num_rank_histogram_buckets=100, num_quantiles_histogram_buckets=100, weight_feature=weight
    )
    return stats_impl.get_generators(options, in_memory=True)


def _accumulate_shards(columns: Columns, weight: str | None, shards: list[str]) -> list[Any]:
    return _accumulate(records.read(shards, columns), weight)


def _accumulate(batches: Iterable[pa.RecordBatch], weight: str | None) -> list[Any]:
    generators = _generators(weight)
    partials = [generator.create_accumulator() for generator in generators]
    for batch in map(records.as_features, map(_with_components, batches)):
        pairs = zip(generators, partials, strict=True)
        partials = [generator.add_input(partial, batch) for generator, partial in pairs]
    return [generator.compact(own) for generator, own in zip(generators, partials, strict=True)]


def _with_components(batch: pa.RecordBatch) -> pa.RecordBatch:
    """TFDV pools all of a vector's numbers, and the pool would hide a change in some components."""
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        if pa.types.is_list(column.type):
            lengths = pc.list_value_length(column).to_numpy()
            numbers = np.append(column.flatten().to_numpy(), np.float32(np.nan))
            for n in range(_COMPONENTS):  # evenly spaced, from the first to the last
                places = lengths.cumsum() - lengths + (lengths - 1) * n // (_COMPONENTS - 1)
                component = numbers[np.where(lengths, places, -1)]
                batch = batch.append_column(f"{name}{_OF}{n}", pa.array(component))
    return batch


def _extract(totals: list[Any], weight: str | None) -> statistics_pb2.DatasetFeatureStatisticsList:
    """Finishes the statistics. The quantiles of components become their vector's `custom_stats`."""
    found = stats_impl.extract_statistics_output(totals, _generators(weight))
    for split in found.datasets:
        features = {feature.path.step[0]: feature for feature in split.features}
        for key in sorted(key for key in features if _OF in key):
            (name, _, n), numbers = key.rpartition(_OF), features[key].num_stats
            histograms = (numbers.weighted_numeric_stats if weight else numbers).histograms
            features[name].custom_stats.add(name=f"part {n}", histogram=quantiles_among(histograms))
            split.features.remove(features[key])
    return found
