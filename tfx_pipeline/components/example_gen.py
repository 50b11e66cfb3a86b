"""A custom ExampleGen. The standard ones drop leading zeros, and split the rows differently."""

import dataclasses
import functools
import itertools
import math
import os
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import ClassVar, NamedTuple

import pyarrow as pa
from tfx.dsl.components.base.base_driver import BaseDriver
from tfx.dsl.components.base.executor_spec import BeamExecutorSpec
from tfx.orchestration.portable.data_types import ExecutionInfo
from tfx.proto.orchestration.driver_output_pb2 import DriverOutput
from tfx.types import Artifact, artifact_utils
from tfx.types.standard_artifacts import Examples

from fwfm_keras import FwfmError, InputError
from fwfm_keras.config import Config
from fwfm_keras.data import ClickLog, Columns, Part
from fwfm_keras.data.click_log import Split
from fwfm_keras.data.holdout import Copies, Holdout
from fwfm_keras.store import files
from tfx_pipeline.components import base, records
from tfx_pipeline.components.base import Artifacts, Properties
from tfx_pipeline.components.records import EARLIER_EVAL, EVAL, HISTORY, TRAIN
from tfx_pipeline.components.survey import Survey, observations
from tfx_pipeline.state.contents import Contents, Piece
from tfx_pipeline.state.history import SUMMARY
from tfx_pipeline.state.source import File, Source

# Later stages get a shard each, so even a single reader cuts a large file up.
_SHARD_ROWS = 200_000
# With fewer evaluation rows than this, two models are compared on the last days' too.
_ENOUGH_EVAL_ROWS = 3000
_HOLDOUT = "holdout.json"

Shards = dict[str, int]  # the rows in each file
Holdouts = dict[str, Holdout]  # the rule of each day


class _Task(NamedTuple):
    day: str
    file: File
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
        holdouts, strict = ({}, {}) if config.data.validation else self._plan_splits(config, source)
        if rule := holdouts.get(source.newest.name):
            files.write_bytes(os.path.join(examples.uri, _HOLDOUT), rule.model_dump_json().encode())
            if config.data.time:
                later = math.nextafter(rule.time, math.inf)
                source.held_out_from = rule.time if rule.fraction == 1 else later
        tasks = _plan(source, config.pipeline.readers)
        convert = functools.partial(_convert, config, holdouts, self._get_tmp_dir())
        pieces = _readable(source, dict(zip(tasks, self.attempt(convert, tasks), strict=True)))

        for split in (TRAIN, EVAL, HISTORY) if config.pipeline.days else (TRAIN, EVAL):
            own = [piece for piece in pieces if piece.split == split]
            moved = add_split(examples, split, [shard for piece in own for shard in piece.shards])
            for piece in own:
                piece.shards = [moved[shard] for shard in piece.shards]
            source.rows[split] = sum(piece.rows for piece in own)
        if not (source.rows[TRAIN] and source.rows[EVAL]):
            path = source.newest.files[-1 if source.rows[TRAIN] else 0].path
            raise InputError(f"{path} has too few rows to both train and evaluate on.")
        for label in list(config.data.labels)[1:]:
            counted = (piece.labels[label] for piece in pieces if piece.split == EVAL)
            source.evaluated[label] = sum(observations(config, own) for own in counted)
        if source.rows[EVAL] < _ENOUGH_EVAL_ROWS and not config.data.time:
            days = source.days[-math.ceil(_ENOUGH_EVAL_ROWS / source.rows[EVAL]) : -1]
            wanted = {f for day in days for f in day.files if f.path not in source.left_out}
            convert = functools.partial(_convert, config, strict, self._get_tmp_dir())
            self._add_earlier_eval(examples, convert, [own for own in tasks if own.file in wanted])
        with_rows = {piece.file for piece in pieces}
        for day in source.days:
            day.files = [file for file in day.files if file in with_rows]
        source.days = [day for day in source.days if day.files]
        Contents(pieces=pieces).save(examples.uri)
        source.save(examples.uri)

        examples.span = source.newest.span
        examples.set_int_custom_property("span", source.newest.span)
        examples.set_string_custom_property("input_fingerprint", source.fingerprint)
        examples.set_string_custom_property("data", source.describe())
        examples.set_string_custom_property(SUMMARY, _summary(source))

    def _plan_splits(self, config: Config, source: Source) -> tuple[Holdouts, Holdouts]:
        """The newest day's rule divides every day, but each day has its own repeated rows.

        The rule moves a little from night to night. So there is also a strict rule for each day,
        which holds out only the rows that no night since then has trained on.
        """
        parts = [[Part(file.path, file.key) for file in day.files] for day in source.days]
        # With a time, the served model has learned the earlier days' held-out rows since.
        fewest = _ENOUGH_EVAL_ROWS if config.data.time and config.pipeline.days else 0
        plans = list(self.attempt(functools.partial(ClickLog(config).plan, fewest=fewest), parts))
        if isinstance(newest := plans[-1], FwfmError):
            raise newest
        copies = [plan.copies if isinstance(plan, Holdout) else Copies() for plan in plans]
        rules, strict = {}, {}
        for at, (day, own) in enumerate(zip(source.days, copies, strict=True)):
            last = min(plan.last_unit for plan in plans[at:] if isinstance(plan, Holdout))
            rules[day.name] = newest.model_copy(update={"copies": own})
            strict[day.name] = newest.model_copy(update={"copies": own, "last_unit": last})
        return rules, strict

    def _add_earlier_eval(
        self, examples: Artifact, convert: Callable[[_Task], Piece], tasks: list[_Task]
    ) -> None:
        earlier = [task._replace(split=EARLIER_EVAL) for task in tasks]
        pieces = self.spread(convert, earlier) if earlier else ()
        if shards := [shard for piece in pieces for shard in piece.shards]:
            add_split(examples, EARLIER_EVAL, shards)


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


def add_split(examples: Artifact, split: str, shards: Iterable[str]) -> dict[str, str]:
    """Moves shards into the artifact in order, and returns their new locations."""
    folder = os.path.join(examples.uri, f"Split-{split}")
    moved = {path: os.path.join(folder, f"data-{n:06}.gz") for n, path in enumerate(shards)}
    for path, target in moved.items():
        files.move(path, target)
    if not moved:  # standard components refuse a split with no files
        records.write(os.path.join(folder, "empty.gz"), [])
    names = artifact_utils.decode_split_names(examples.split_names)
    examples.split_names = artifact_utils.encode_split_names([*names, split])
    examples.set_string_custom_property("payload_format", "FORMAT_TF_EXAMPLE")
    examples.set_string_custom_property("file_format", "tfrecords_gzip")
    return moved


def add_counted(examples: Artifact, split: str, results: Iterable[Shards]) -> int:
    """As `add_split`, for the results of `write_shards`. Returns their number of rows."""
    shards = {path: rows for result in results for path, rows in result.items()}
    add_split(examples, split, shards)
    return sum(shards.values())


def evaluation_rows(config: Config, examples_uri: str, more: Columns) -> Iterator[pa.RecordBatch]:
    """Reads the evaluation rows from the input files again, with some more of their columns."""
    log, path = ClickLog(config), os.path.join(examples_uri, _HOLDOUT)
    log.columns = {**more, **log.columns}
    holdout = Holdout.model_validate_json(files.read_bytes(path)) if files.exists(path) else None
    for file in Source.of(examples_uri).newest.files:
        if file.held_out:
            yield from log.read_part(Part(file.path, file.key), "validation", holdout)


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
                tasks += [_Task(day.name, file, split, stripe) for stripe in stripes]
    return tasks


def _convert(config: Config, holdouts: Holdouts, folder: str, task: _Task) -> Piece:
    split: Split = "train" if task.split in (TRAIN, HISTORY) else "validation"
    batches = filter(len, ClickLog(config).read_part(task.part, split, holdouts.get(task.day)))
    survey = Survey(config)
    return survey.piece(task.file, task.split, write_shards(map(survey.note, batches), folder))


def _readable(source: Source, results: dict[_Task, Piece | FwfmError]) -> list[Piece]:
    """Leaves out earlier files that cannot be read, so that they do not fail every later run."""
    for task, result in results.items():
        if isinstance(result, FwfmError):
            if task.split != HISTORY:
                raise result
            source.left_out.setdefault(task.file.path, f"unreadable: {result}")
    pieces = (result for result in results.values() if isinstance(result, Piece))
    return [piece for piece in pieces if piece.rows and piece.file.path not in source.left_out]


def _summary(source: Source) -> str:
    training = source.rows[TRAIN] + source.rows.get(HISTORY, 0)
    text = f"{source.describe()}: {training:,} rows to train on, {source.rows[EVAL]:,} to evaluate"
    return text + "".join(f"; {day} left out ({why})" for day, why in source.left_out.items())
