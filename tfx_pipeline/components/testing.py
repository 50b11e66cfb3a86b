"""The rows of `data.test`, which the Evaluator reports on and no gate looks at."""

import functools
import os
from typing import ClassVar

from tfx.dsl.components.base.base_driver import BaseDriver
from tfx.dsl.components.base.executor_spec import BeamExecutorSpec
from tfx.orchestration.portable.data_types import ExecutionInfo
from tfx.proto.orchestration.driver_output_pb2 import DriverOutput
from tfx.types.standard_artifacts import Examples

from fwfm_keras import InputError
from fwfm_keras.data import ClickLog, Part
from fwfm_keras.store import files
from tfx_pipeline.components import base
from tfx_pipeline.components.base import Artifacts, Properties
from tfx_pipeline.components.example_gen import Shards, add_counted, write_shards
from tfx_pipeline.components.records import TEST
from tfx_pipeline.state.history import SUMMARY


class Driver(BaseDriver):
    """Puts the files' digests into the cache's key."""

    def run(self, execution_info: ExecutionInfo) -> DriverOutput:
        parts = ClickLog(base.config_of(execution_info.exec_properties)).parts("test")
        digests = (files.file_digest(part.path) for part in parts)
        output = DriverOutput()
        output.exec_properties["files"].string_value = files.digest(*digests)
        return output


class Executor(base.BatchExecutor):
    def Do(self, inputs: Artifacts, outputs: Artifacts, properties: Properties) -> None:
        config, (examples,) = base.config_of(properties), outputs["examples"]
        log = ClickLog(config)
        convert = functools.partial(_convert, log, self._get_tmp_dir())
        results = self.spread(convert, log.parts("test", config.pipeline.readers))
        if not (rows := add_counted(examples, TEST, results)):
            raise InputError(f"{config.data.test} has no rows.")
        name = os.path.basename(str(config.data.test).rstrip("/"))
        examples.set_string_custom_property(SUMMARY, f"{name}: {rows:,} rows to test on")


class TestExampleGen(base.BeamComponent):
    """Converts `data.test` into the output `examples`.

    It is separate from ExampleGen, so that new test rows do not cause training to run again.

    Args:
        config: the run's configuration.
    """

    SPEC_CLASS = base.make_spec({}, {"examples": Examples})
    EXECUTOR_SPEC = BeamExecutorSpec(Executor)
    DRIVER_CLASS = Driver
    SETTINGS: ClassVar = {"pipeline": {"readers": True}}


def _convert(log: ClickLog, folder: str, part: Part) -> Shards:
    return write_shards(log.read_part(part, "test"), folder)
