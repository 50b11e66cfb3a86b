"""What the components share: their settings, and spreading work over Beam."""

import functools
import hashlib
import importlib.metadata
import os
import pickle
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import apache_beam as beam
from tfx.dsl.components.base.base_beam_component import BaseBeamComponent
from tfx.dsl.components.base.base_beam_executor import BaseBeamExecutor
from tfx.dsl.components.base.base_component import BaseComponent
from tfx.dsl.components.base.base_driver import BaseDriver
from tfx.orchestration.portable.data_types import ExecutionInfo
from tfx.proto.orchestration.driver_output_pb2 import DriverOutput
from tfx.types import Artifact, Channel, ComponentSpec
from tfx.types.component_spec import ChannelParameter, ExecutionParameter

import fwfm_keras
from fwfm_keras.config import Config
from fwfm_keras.errors import FwfmError
from fwfm_keras.store import files

Artifacts = Mapping[str, list[Artifact]]
Properties = Mapping[str, Any]


class Component(BaseComponent):
    """A custom component that is made from a configuration and its input channels."""

    # Only these settings reach the executor, so a change in others leaves its cache valid.
    SETTINGS: ClassVar[dict[str, Any]] = {}

    def __init__(self, config: Config, /, **arguments: Any) -> None:
        outputs = {key: Channel(type=own.type) for key, own in self.SPEC_CLASS.OUTPUTS.items()}
        arguments = settings(config, **self.SETTINGS) | arguments
        super().__init__(self.SPEC_CLASS(**arguments, **outputs))


class BeamComponent(Component, BaseBeamComponent):
    """A custom component whose executor receives the pipeline's Beam options."""


def make_spec(
    inputs: Mapping[str, type[Artifact]],
    outputs: Mapping[str, type[Artifact]],
    optional: Mapping[str, type[Artifact]] = {},
    parameters: Sequence[str] = (),
    optional_parameters: Sequence[str] = (),
) -> type[ComponentSpec]:
    """Returns the spec of a `Component`. `optional` inputs may be empty or left out."""

    class Spec(ComponentSpec):
        PARAMETERS: ClassVar = {
            name: ExecutionParameter(type=str, optional=name in optional_parameters)
            for name in ("config", "code", *parameters, *optional_parameters)
        }
        INPUTS: ClassVar = {
            key: ChannelParameter(type=kind, optional=key in optional)
            for key, kind in {**inputs, **optional}.items()
        }
        OUTPUTS: ClassVar = {key: ChannelParameter(type=kind) for key, kind in outputs.items()}

    return Spec


def settings(config: Config, **sections: Any) -> dict[str, str]:
    """Returns the data settings, the named sections, and the code's digest as a cache key."""
    include = {"name": True, "data": True, "fields": True, "model": {"task"}, **sections}
    return {"config": config.model_dump_json(include=include), "code": code_digest()}


def config_of(properties: Properties) -> Config:
    return Config.model_validate_json(properties["config"])


@functools.cache
def code_digest() -> str:
    """Hashes our code, because TFX's cache cannot see a change behind an import path."""
    hasher = hashlib.sha256()
    for package in (Path(fwfm_keras.__file__).parent, Path(__file__).parents[1]):
        for path in sorted(package.rglob("*.py")):
            hasher.update(path.read_bytes())
    libraries = map(importlib.metadata.version, ("keras", "pyarrow", "tensorflow", "tfx"))
    return files.digest(hasher.hexdigest(), *libraries)


class NeverCached(BaseDriver):
    """Turns the cache off, for a component that depends on more than its inputs."""

    def run(self, execution_info: ExecutionInfo) -> DriverOutput:
        output = DriverOutput()
        output.exec_properties["run"].string_value = execution_info.pipeline_run_id
        return output


class BatchExecutor(BaseBeamExecutor):
    """Gives Beam whole files to work on, because Beam has an overhead for each element."""

    def spread(self, function: Callable[[Any], Any], tasks: Sequence[Any]) -> Iterator[Any]:
        """Calls `function` on each task, on any of Beam's runners, and streams the results."""
        for result in self.attempt(function, tasks):
            if isinstance(result, FwfmError):
                raise result
            yield result

    def attempt(self, function: Callable[[Any], Any], tasks: Sequence[Any]) -> Iterator[Any]:
        """As `spread`, but a task that raises `FwfmError` has that error as its result."""
        paths = [os.path.join(self._get_tmp_dir(), f"result-{n}") for n in range(len(tasks))]
        with self._make_beam_pipeline() as pipeline:
            pairs = pipeline | beam.Create(list(zip(tasks, paths, strict=True)))
            _ = pairs | beam.Map(_work, function)
        return (pickle.loads(files.read_bytes(path)) for path in paths)


def _work(pair: tuple[Any, str], function: Callable[[Any], Any]) -> None:
    task, path = pair
    try:
        result = function(task)
    except FwfmError as error:  # A runner would retry the task, and then hide the message.
        result = error
    files.write_bytes(path, pickle.dumps(result))
