"""What ML Metadata remembers: runs, their artifacts, and which models were served."""

import datetime
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import ml_metadata as mlmd
from ml_metadata.proto.metadata_store_pb2 import Artifact, ConnectionConfig

from fwfm_keras.store import files
from tfx_pipeline.state.workspace import Workspace

# Custom properties: of a Model, of a PushedModel, of a ModelBlessing, and of a run's context.
MODEL_ID, ROLLED_BACK = "lineage_id", "rolled_back"
PUSHED_ID, IS_NEW = "pushed_lineage_id", "is_new_version"
METRICS, COMPARED_WITH = "metrics", "compared_with"
OUTCOME = "outcome"
SUMMARY = "summary"  # any artifact's line for people


@dataclass(frozen=True)
class Run:
    """One run or rollback. A run that was killed, or is still going, has no `outcome`."""

    started: datetime.datetime
    outcome: str
    data: str
    results: list[str]
    artifacts: list[Artifact]


class History:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.store = mlmd.MetadataStore(connection_config(workspace))

    def runs(self) -> list[Run]:
        """Returns the runs, oldest first."""
        pipeline = self._pipeline()
        contexts = self.store.get_children_contexts_by_context(pipeline.id) if pipeline else []
        return [self._run(context) for context in sorted(contexts, key=lambda own: own.id)]

    def artifacts(self) -> list[Artifact]:
        pipeline = self._pipeline()
        return self.store.get_artifacts_by_context(pipeline.id) if pipeline else []

    def record(self, run_id: str, outcome: str) -> None:
        """Says how a run ended. A `run_id` that TFX has not seen becomes a run of its own."""
        if not (pipeline := self._pipeline()):
            return
        context = self.store.get_context_by_type_and_name("pipeline_run", run_id)
        if is_new := context is None:
            kind = self.store.get_context_type("pipeline_run")
            context = mlmd.proto.Context(name=run_id, type_id=kind.id)
        context.custom_properties[OUTCOME].string_value = outcome
        (number,) = self.store.put_contexts([context])
        if is_new:
            link = mlmd.proto.metadata_store_pb2.ParentContext(
                parent_id=pipeline.id, child_id=number
            )
            self.store.put_parent_contexts([link])

    def prune(self, keep: int) -> None:
        """Deletes temporary files, and the artifacts of all but the last runs and served models."""
        recent = [run for run in self.runs() if run.artifacts][-keep:]
        kept = [artifact for run in recent for artifact in run.artifacts]
        uris = {artifact.uri for artifact in (*kept, *served_models(self.artifacts())[:keep])}
        for node in files.children(self.workspace.root):
            # TFX gives each node a `.system` folder. No other folder is ours to touch.
            if not files.is_folder(system := os.path.join(node, ".system")):
                continue
            for output in files.children(node):
                for path in files.children(output):
                    if output == system or (
                        os.path.basename(path).isdecimal() and path not in uris
                    ):
                        files.remove(path)

    def _pipeline(self) -> Any:
        return self.store.get_context_by_type_and_name("pipeline", self.workspace.name)

    def _run(self, context: Any) -> Run:
        artifacts = self.store.get_artifacts_by_context(context.id)
        started = datetime.datetime.fromtimestamp(context.create_time_since_epoch / 1000)
        judged = [own for own in artifacts if text(own, METRICS) or text(own, PUSHED_ID)]
        results = [text(own, SUMMARY) for own in sorted(judged, key=lambda own: own.id)]
        data = "".join(text(artifact, "data") for artifact in artifacts)
        return Run(started, text(context, OUTCOME), data, results, artifacts)


def connection_config(workspace: Workspace) -> ConnectionConfig:
    """Returns the SQLite connection, and creates its folder, which SQLite would not do."""
    if not files.is_url(workspace.metadata):
        os.makedirs(os.path.dirname(workspace.metadata), exist_ok=True)
    config = ConnectionConfig()
    config.sqlite.filename_uri = workspace.metadata
    config.sqlite.connection_mode = config.sqlite.READWRITE_OPENCREATE
    return config


def new_run_id() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat()


def text(record: Any, key: str) -> str:
    """Returns a custom property. Indexing a missing one would add it."""
    return record.custom_properties[key].string_value if key in record.custom_properties else ""


def metrics(artifacts: Iterable[Artifact]) -> dict[str, float | None]:
    """Returns the Evaluator's metrics, if its blessing is among the artifacts."""
    return json.loads(next(filter(None, (text(own, METRICS) for own in artifacts)), "{}"))


def served_models(artifacts: Iterable[Artifact]) -> list[Artifact]:
    """Returns the models that were pushed and not rolled back, with the last push first."""
    newest_first = sorted(artifacts, key=lambda artifact: -artifact.id)
    models = {
        text(model, MODEL_ID): model
        for model in newest_first
        if text(model, MODEL_ID) and ROLLED_BACK not in model.custom_properties
    }
    pushed = dict.fromkeys(text(push, PUSHED_ID) for push in newest_first)
    return [models[name] for name in pushed if name in models]
