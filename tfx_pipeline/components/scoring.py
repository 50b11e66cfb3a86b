"""Batch scoring: unlabelled examples for the standard BulkInferrer."""

import functools
from collections.abc import Sequence
from typing import ClassVar

from tfx import components
from tfx.dsl.components.base.executor_spec import BeamExecutorSpec
from tfx.proto import bulk_inferrer_pb2
from tfx.types import BaseChannel
from tfx.types.standard_artifacts import Examples

from fwfm_keras import FieldEncoder, data
from fwfm_keras.config import Config
from fwfm_keras.serving.scorer import UNNAMED
from fwfm_keras.serving.signatures import score_keys
from tfx_pipeline.components import base
from tfx_pipeline.components.base import Artifacts, Properties
from tfx_pipeline.components.example_gen import Shards, add_counted, write_shards
from tfx_pipeline.state.history import SUMMARY

SPLIT = "unlabelled"


class Executor(base.BatchExecutor):
    def Do(self, inputs: Artifacts, outputs: Artifacts, properties: Properties) -> None:
        config, (examples,) = base.config_of(properties), outputs["examples"]
        assert config.pipeline.score
        convert = functools.partial(_convert, config, self._get_tmp_dir())
        results = self.spread(convert, data.find_files(config.pipeline.score.files))
        rows = add_counted(examples, SPLIT, results)
        examples.set_string_custom_property(SUMMARY, f"{rows:,} rows to score")


class ScoreExampleGen(base.BeamComponent):
    """Converts the unlabelled files of `pipeline.score.files` into the output `examples`.

    Args:
        config: the run's configuration.
    """

    SPEC_CLASS = base.make_spec({}, {"examples": Examples})
    EXECUTOR_SPEC = BeamExecutorSpec(Executor)
    DRIVER_CLASS = base.NeverCached
    SETTINGS: ClassVar = {"pipeline": {"score"}}


def bulk_inferrer(
    examples: BaseChannel, model: BaseChannel, labels: Sequence[str] = ()
) -> components.BulkInferrer:
    """Returns TFX's BulkInferrer, whose `output_examples` gain the feature `prediction`.

    Args:
        examples: the rows to score.
        model: the Trainer's model.
        labels: the model's labels. If there are several, each score has its label's name instead.
    """
    spec = bulk_inferrer_pb2.OutputExampleSpec()
    columns = spec.output_columns_spec.add().predict_output.output_columns
    for name, key in score_keys(score_names(labels)).items():
        columns.add(output_key=key, output_column=name)
    return components.BulkInferrer(examples, model, output_example_spec=spec)


def score_names(labels: Sequence[str]) -> Sequence[str]:
    return labels if len(labels) > 1 else [UNNAMED]


def _convert(config: Config, folder: str, path: str) -> Shards:
    assert config.pipeline.score
    columns: dict[str, data.ColumnType] = dict.fromkeys(config.pipeline.score.keys, "token")
    columns |= FieldEncoder(config.fields).serving_columns
    return write_shards(data.read(path, columns, config.data), folder)
