"""A custom ExampleGen. The standard ones drop leading zeros, and split the rows differently."""

import dataclasses
import functools
import itertools
import os
import uuid
from collections.abc import Iterable
from typing import ClassVar, NamedTuple

import pyarrow as pa
from tfx.dsl.components.base.base_driver import BaseDriver
from tfx.dsl.components.base.executor_spec import BeamExecutorSpec
from tfx.orchestration.portable.data_types import ExecutionInfo
from tfx.proto.orchestration.driver_output_pb2 import DriverOutput
from tfx.types import Artifact, artifact_utils
from tfx.types.standard_artifacts import Examples

from fwfm_keras import FwfmError, InputError
from fwfm_keras.data import ClickLog, Part
from fwfm_keras.store import files
from tfx_pipeline.components import base, records
from tfx_pipeline.components.base import Artifacts, Properties
from tfx_pipeline.components.records import EVAL, HISTORY, TRAIN
from tfx_pipeline.state.history import SUMMARY
from tfx_pipeline.state.source import Source

# Later stages get a shard each, so even a single reader cuts a large file up.
_SHARD_ROWS = 200_000

Shards = dict[str, int]  # the rows in each file


class _Task(NamedTuple):
    day: str
    split: str
    part: Part


class Driver(BaseDriver):
    """Runs before the cache is asked, and puts the files' digests into its key."""

    def run(self, execution_info: ExecutionInfo) -> DriverOutput:
        output = DriverOutput()
        source = _find_source(execution_info.exec_properties)
        output.exec_properties["source"].string_value = source.model_dump_json()
        return output


class Executor(base.BatchExecutor):
    def Do(self, inputs: Artifacts, outputs: Artifacts, properties: Properties) -> None:
        config, (examples,) = base.config_of(properties), outputs["examples"]
        source = _find_source(properties)
        tasks = _plan(source, config.pipeline.readers)
        convert = functools.partial(_convert, ClickLog(config), self._get_tmp_dir())
        results = dict(zip(tasks, self.attempt(convert, tasks), strict=True))
        results = _drop_unreadable_days(source, results)

        for split in (TRAIN, EVAL, HISTORY) if config.pipeline.days else (TRAIN, EVAL):
            own = [shards for task, shards in results.items() if task.split == split]
            source.rows[split] = add_split(examples, split, own)
        if not (source.rows[TRAIN] and source.rows[EVAL]):
            path = source.newest.files[-1 if source.rows[TRAIN] else 0].path
            raise InputError(f"{path} has too few rows to both train and evaluate on.")
        # Files with no rows look alike, and would be taken for copies of each other.
        with_rows = {task.part.path for task, shards in results.items() if shards}
        for day in source.days:
            day.files = [file for file in day.files if file.path in with_rows]
        source.days = [day for day in source.days if day.files]
        source.save(examples.uri)

        examples.span = source.newest.span
        examples.set_int_custom_property("span", source.newest.span)
        examples.set_string_custom_property("input_fingerprint", source.fingerprint)
        examples.set_string_custom_property("data", source.describe())
        examples.set_string_custom_property(SUMMARY, _summary(source))


class ExampleGen(base.BeamComponent):
    """Converts the files of `config.data` into `tf.Example` splits, in the output `examples`.

    Args:
        config: the run's configuration.
        root: the pipeline's root folder, which holds the verdict on each day.
    """

    SPEC_CLASS = base.make_spec({}, {"examples": Examples}, parameters=["root"])
    EXECUTOR_SPEC = BeamExecutorSpec(Executor)
    DRIVER_CLASS = Driver
    SETTINGS: ClassVar = {"pipeline": {"days": {"window", "pattern"}, "readers": True}}


def write_shards(batches: Iterable[pa.RecordBatch], folder: str) -> Shards:
    """Writes shards under new names, so that a task which Beam retries cannot damage its files."""
    rows = 0

    def shard_number(batch: pa.RecordBatch) -> int:
        nonlocal rows
        rows += len(batch)
        return (rows - len(batch)) // _SHARD_ROWS

    shards = {}
    for _, group in itertools.groupby(batches, shard_number):
        path = os.path.join(folder, uuid.uuid4().hex)
        shards[path] = records.write(path, group)
    return shards


def add_split(examples: Artifact, split: str, results: Iterable[Shards]) -> int:
    """Moves shards into the artifact in order, and returns their number of rows."""
    shards = {path: rows for result in results for path, rows in result.items()}
    folder = os.path.join(examples.uri, f"Split-{split}")
    for number, path in enumerate(shards):
        files.move(path, os.path.join(folder, f"data-{number:06}.gz"))
    if not shards:  # standard components refuse a split with no files
        records.write(os.path.join(folder, "empty.gz"), [])
    names = artifact_utils.decode_split_names(examples.split_names)
    examples.split_names = artifact_utils.encode_split_names([*names, split])
    examples.set_string_custom_property("payload_format", "FORMAT_TF_EXAMPLE")
    examples.set_string_custom_property("file_format", "tfrecords_gzip")
    return sum(shards.values())


def _find_source(properties: Properties) -> Source:
    if "source" in properties:  # Vertex AI runs no drivers
        return Source.model_validate_json(properties["source"])
    return Source.find(base.config_of(properties), properties["root"])


def _plan(source: Source, readers: int) -> list[_Task]:
    tasks = []
    for day in source.days:
        for file in day.files:
            splits = [TRAIN] * (file.held_out < 1) + [EVAL] * (file.held_out > 0)
            for split in splits if day is source.newest else [HISTORY]:
                part = Part(file.path, file.key, stripes=readers)
                stripes = (dataclasses.replace(part, stripe=n) for n in range(readers))
                tasks += [_Task(day.name, split, stripe) for stripe in stripes]
    return tasks


def _convert(log: ClickLog, folder: str, task: _Task) -> Shards:
    batches = log.read_part(task.part, "validation" if task.split == EVAL else "train")
    return write_shards(batches, folder)


def _drop_unreadable_days(
    source: Source, results: dict[_Task, Shards | FwfmError]
) -> dict[_Task, Shards]:
    """Leaves out earlier days that cannot be read, so that they do not fail every later run."""
    for task, result in results.items():
        if isinstance(result, FwfmError):
            if task.split != HISTORY:
                raise result
            source.left_out.setdefault(task.day, f"unreadable: {result}")
    source.days = [day for day in source.days if day.name not in source.left_out]
    return {
        task: result
        for task, result in results.items()
        if task.day not in source.left_out and isinstance(result, dict)
    }


def _summary(source: Source) -> str:
    training = source.rows[TRAIN] + source.rows.get(HISTORY, 0)
    text = f"{source.describe()}: {training:,} rows to train on, {source.rows[EVAL]:,} to evaluate"
    return text + "".join(f"; {day} left out ({why})" for day, why in source.left_out.items())
