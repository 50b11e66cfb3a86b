"""A custom Transform: vocabularies, bucket edges and scales, and a graph that applies them."""

import functools
import os
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import tensorflow as tf
import tensorflow_transform as tft
from tensorflow_transform import impl_helper
from tensorflow_transform.tf_metadata import metadata_io
from tfx.dsl.components.base.executor_spec import BeamExecutorSpec
from tfx.types.standard_artifacts import Examples, Model, TransformGraph

from fwfm_keras import FieldEncoder, fields
from fwfm_keras.config import Config
from fwfm_keras.fields.counting import counted_columns
from fwfm_keras.fields.targets import statistics
from fwfm_keras.store import files
from fwfm_keras.training.counted import frequencies
from tfx_pipeline.components import base, records, warm
from tfx_pipeline.components.base import Artifacts, Properties
from tfx_pipeline.components.statistics import declared_schema
from tfx_pipeline.state.history import SUMMARY
from tfx_pipeline.state.model_artifact import ModelArtifact

# What this executor writes, and what `preprocessing_fn` writes under the standard Transform.
ENCODER, VOCABULARY = "encoder.json", "fwfm_counts"


class Executor(base.BatchExecutor):
    """Counts with Arrow in each worker. `tft.vocabulary` hands Beam every token on its own."""

    def Do(self, inputs: Artifacts, outputs: Artifacts, properties: Properties) -> None:
        config, (graph,) = base.config_of(properties), outputs["transform_graph"]
        bundles = records.bundles(inputs["examples"][0].uri, records.HISTORY, records.TRAIN)
        counts = self.spread(functools.partial(_count, config), bundles)
        earlier = ModelArtifact.given(inputs, "base_model")
        if statistics(config.fields):  # Labels carry over only from a model that training trusts.
            earlier, _ = warm.choose_base(config, earlier, inputs["examples"][0].uri)
        encoder = _from_counts(config, counts, earlier)
        with files.local_target(os.path.join(graph.uri, ENCODER)) as path:
            encoder.save(path)
        _write_graph(config, encoder, graph.uri)
        layout = encoder.layout
        summary = f"{layout.num_rows:,} ids in {layout.num_fields} fields"
        graph.set_string_custom_property(SUMMARY, summary)


class Transform(base.BeamComponent):
    """Builds the encoder, and a tf.Transform graph that applies it, as `transform_graph`.

    Args:
        config: the run's configuration.
        examples: ExampleGen's output.
        base_model: optionally, the model of a warm start. Number fields keep its bucket edges and
            scales, because its weights depend on them. Target statistics go on from its counts.
    """

    SPEC_CLASS = base.make_spec(
        {"examples": Examples}, {"transform_graph": TransformGraph}, optional={"base_model": Model}
    )
    EXECUTOR_SPEC = BeamExecutorSpec(Executor)


def read_encoder(config: Config, uri: str, earlier: ModelArtifact | None = None) -> FieldEncoder:
    """Reads the encoder from this Transform's output, or from the standard Transform's."""
    if files.exists(path := os.path.join(uri, ENCODER)):
        with files.local_source(path) as local:
            return FieldEncoder.load(local)
    lines = tft.TFTransformOutput(uri).vocabulary_by_name(VOCABULARY)
    # Weighted counts are written as floats.
    counts = {key: round(float(count)) for count, key in (line.split(b" ", 1) for line in lines)}
    return _from_counts(config, counts, earlier)


def _from_counts(config: Config, counts: Any, earlier: ModelArtifact | None) -> FieldEncoder:
    base = earlier.training_encoder() if earlier else None
    return FieldEncoder.from_counts(config.fields, counts, base)


def _count(config: Config, shards: list[str]) -> pa.Table:
    types, weight = records.example_columns(config), frequencies(config)
    columns = {name: types[name] for name in counted_columns(config.fields, weight)}
    return fields.count_table(config.fields, records.read(shards, columns), weight)


def _write_graph(config: Config, encoder: FieldEncoder, uri: str) -> None:
    """For `tft.TFTransformOutput`: raw features to `ids`, and `values` if the layout has any."""
    metadata = tft.DatasetMetadata(declared_schema(config))
    metadata_io.write_metadata(metadata, os.path.join(uri, tft.TFTransformOutput.RAW_METADATA_DIR))
    specs = {
        name: tf.SparseTensorSpec((None, None), records.dtype_of(kind))
        for name, kind in encoder.columns.items()
    }

    def encode(features: Mapping[str, tf.SparseTensor]) -> dict[str, tf.Tensor]:
        rules = encoder.rules
        tft.make_and_track_object(lambda: rules.table.table)
        inputs = rules(records.dense_columns(features, encoder.columns))
        named = inputs if isinstance(inputs, dict) else {"ids": inputs}
        return named | {"ids": tf.cast(named["ids"], tf.int64)}  # tf.Transform has no int32

    impl_helper.analyze_in_place(encode, False, None, specs, uri)
