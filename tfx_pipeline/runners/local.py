"""Running the pipeline on this machine, a stage at a time."""

import contextlib
import re
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from ml_metadata.proto.metadata_store_pb2 import Artifact, Event, Execution
from tfx.dsl.compiler import compiler, constants
from tfx.orchestration import metadata
from tfx.orchestration.local import runner_utils
from tfx.orchestration.pipeline import Pipeline
from tfx.orchestration.portable import launcher, runtime_parameter_utils

from fwfm_keras import FwfmError, InputError, serving
from fwfm_keras.config import Config
from fwfm_keras.config.pipeline import DataGates
from fwfm_keras.store import files
from fwfm_keras.store.files import Location
from tfx_pipeline.gates import FilesLeftOutWarning, FilesRefused, Refused
from tfx_pipeline.pipeline import create_pipeline
from tfx_pipeline.state import history
from tfx_pipeline.state.source import Source
from tfx_pipeline.state.workspace import Workspace

# A bad file that is still being written is a new file in each attempt.
_MOST_ATTEMPTS = 4


@dataclass(frozen=True)
class Stage:
    """A finished stage, with its output artifacts by key."""

    name: str
    seconds: float
    cached: bool
    outputs: dict[str, Artifact]

    @property
    def summary(self) -> str:
        if scored := self.outputs.get("output_examples"):
            return f"scores are in {scored.uri}"
        return "".join(
            history.text(artifact, history.SUMMARY) for artifact in self.outputs.values()
        )

    @property
    def is_new_version(self) -> bool:
        """Whether this is a Pusher that added a version, and did not find the model served."""
        push = self.outputs.get("pushed_model")
        return bool(push and push.custom_properties[history.IS_NEW].int_value)


def run(
    config: Config,
    output: Location | None = None,
    report: Callable[[Stage], object] = lambda stage: None,
    *,
    accept_data: bool = False,
) -> dict[str, Stage]:
    """Runs the pipeline, and returns its stages by name once the model is served.

    If the data gates refuse only some of the new files, it warns and starts again without them.

    Args:
        config: the run's configuration.
        output: the TF Serving model folder. The default is `saved_models/<name>`.
        report: a function that is called with each finished stage.
        accept_data: whether to skip the comparison with the served model's data.

    Raises:
        Refused: a gate stopped the push.
        FwfmError: bad input, a stage that failed, or another run in progress.
    """
    config = _without_data_gates(config) if accept_data else config
    workspace = Workspace.of(config, output)
    serving.read_catalog(config)
    if files.exists(workspace.output) and not files.is_folder(workspace.output):
        raise InputError(f"{workspace.output} is a file. The output is a folder of versions.")
    pipeline = create_pipeline(config, output)
    with workspace.locked():
        if accept_data:
            Source.pardon(config, workspace.root)
        left_out: list[str] = []
        for attempt in range(1, _MOST_ATTEMPTS + 1):
            try:
                stages = _attempt(config, workspace, pipeline, report)
                break
            except FilesRefused as refusal:
                if attempt == _MOST_ATTEMPTS:
                    raise
                left_out += refusal.reasons
                warnings.warn(f"Going on without these files:\n{refusal}", FilesLeftOutWarning, 2)
    if left_out and not stages["Pusher"].is_new_version:
        raise Refused(left_out)
    return stages


def _attempt(
    config: Config, workspace: Workspace, pipeline: Pipeline, report: Callable[[Stage], object]
) -> dict[str, Stage]:
    stages = {}
    with _recorded(workspace, config.pipeline.keep_runs) as (past, run_id):
        for stage in launch(pipeline, past.store, run_id):
            stages[stage.name] = stage
            report(stage)
        past.record(run_id, "done")
    return stages


def launch(pipeline: Pipeline, store: Any, run_id: str) -> Iterator[Stage]:
    """Runs the stages as `LocalDagRunner` does, but fails if a stage did not run."""
    compiled = compiler.Compiler().compile(pipeline)
    runtime_parameter_utils.substitute_runtime_parameter(
        compiled, {constants.PIPELINE_RUN_ID_PARAMETER_NAME: run_id}
    )
    deployment = runner_utils.extract_local_deployment_config(compiled)
    for node in (wrapper.pipeline_node for wrapper in compiled.nodes):
        name, start = node.node_info.id, time.perf_counter()
        with _explained(name), _without_arguments():
            info = launcher.Launcher(
                pipeline_node=node,
                mlmd_connection=metadata.Metadata(pipeline.metadata_connection_config),
                pipeline_info=compiled.pipeline_info,
                pipeline_runtime_spec=compiled.runtime_spec,
                executor_spec=runner_utils.extract_executor_spec(deployment, name),
                custom_driver_spec=runner_utils.extract_custom_driver_spec(deployment, name),
            ).launch()
        executions = store.get_executions_by_id([info.execution_id] if info.execution_id else [])
        state = executions[0].last_known_state if executions else None
        if state not in (Execution.COMPLETE, Execution.CACHED):
            raise FwfmError(f"{name} did not run, because one of its inputs is missing.")
        if node.outputs.outputs and runner_utils.extract_executor_spec(deployment, name):
            outputs = _outputs(store, info.execution_id)
            yield Stage(name, time.perf_counter() - start, state == Execution.CACHED, outputs)


def _without_data_gates(config: Config) -> Config:
    limits = {name: None for name in DataGates.model_fields if name != "ignore"}
    gates = config.pipeline.gates.model_copy(update={"data": DataGates.model_validate(limits)})
    pipeline = config.pipeline.model_copy(update={"gates": gates})
    return config.model_copy(update={"pipeline": pipeline})


def _outputs(store: Any, execution_id: int) -> dict[str, Artifact]:
    return {
        event.path.steps[0].key: store.get_artifacts_by_id([event.artifact_id])[0]
        for event in store.get_events_by_execution_ids([execution_id])
        if event.type == Event.OUTPUT
    }


@contextlib.contextmanager
def _recorded(workspace: Workspace, keep: int) -> Iterator[tuple[history.History, str]]:
    """Deletes what killed runs left behind, and records the reason if this run fails."""
    with _explained("ML Metadata"):
        past, run_id = history.History(workspace), history.new_run_id()
        past.prune(keep)
    try:
        yield past, run_id
    except FwfmError as error:
        # On a full disk, this fails too, and the first error is the one to tell.
        with contextlib.suppress(Exception):
            past.record(run_id, f"{'refused' if isinstance(error, Refused) else 'failed'}: {error}")
        raise


@contextlib.contextmanager
def _without_arguments() -> Iterator[None]:
    """TFX parses the calling program's arguments as Abseil's flags, and fails on a `-v`."""
    arguments, sys.argv = sys.argv, sys.argv[:1]
    try:
        yield
    finally:
        sys.argv = arguments


@contextlib.contextmanager
def _explained(stage: str) -> Iterator[None]:
    """Turns the many errors of TensorFlow, Beam and SQLite into one that names the stage."""
    try:
        yield
    except FwfmError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split()) or type(error).__name__
        cause = re.sub(r" query: [A-Z]{6} .*", "", cause)  # ML Metadata appends its SQL
        raise FwfmError(f"{stage} failed: {cause:.500}") from error
