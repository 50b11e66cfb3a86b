"""What `fwfm-tfx status` prints."""

import os
from collections.abc import Iterator
from typing import Any

from fwfm_keras.config import Config
from fwfm_keras.store import Lineage, ModelStore, files
from fwfm_keras.store.files import Location
from tfx_pipeline.state import history
from tfx_pipeline.state.lineage import PipelineLineage
from tfx_pipeline.state.workspace import Workspace

_FILES_SHOWN = 3


def describe(config: Config, output: Location | None = None, last: int = 20) -> str:
    """Describes the last runs, and then the served version."""
    workspace = Workspace.of(config, output)
    lines = [line for run in _runs(workspace, last) for line in _run_lines(run)]
    lines = lines or [f"No runs yet in {workspace.root}."]
    return "\n".join([*lines, "", *_served_lines(workspace.output)])


def summarize(config: Config, output: Location | None = None, last: int = 20) -> dict[str, Any]:
    """Returns the facts of `describe` for a program."""
    workspace = Workspace.of(config, output)
    runs = [
        {
            "started": run.started.astimezone().isoformat(timespec="seconds"),
            "data": run.data,
            "outcome": run.outcome.partition(": ")[0] or "unfinished",
            "reasons": run.outcome.partition(": ")[2].splitlines(),
            "results": run.results,
            "metrics": history.metrics(run.artifacts),
        }
        for run in _runs(workspace, last)
    ]
    return {"runs": runs, "served": served_version(workspace.output)}


def served_version(output: str) -> dict[str, Any] | None:
    """Returns the served version's number, location and data, or None if there is none."""
    if not (path := ModelStore(output).newest()):
        return None
    lineage, own = Lineage.of(path), PipelineLineage.of(path)
    return {
        "version": int(files.name(path)),
        "path": path,
        "made_by": lineage.made_by if lineage else None,
        "files": [file.model_dump() for file in lineage.data] if lineage else [],
        "left_out": own.source.left_out if own else {},
    }


def _runs(workspace: Workspace, last: int) -> list[history.Run]:
    return history.History(workspace).runs()[-last:] if os.path.exists(workspace.metadata) else []


def _run_lines(run: history.Run) -> Iterator[str]:
    yield f"{run.started:%Y-%m-%d %H:%M:%S}  {run.data}".rstrip()
    outcome = run.outcome or "unfinished: killed, still running, or not started by fwfm-tfx"
    yield from (f"    {line}" for line in (*run.results, *outcome.splitlines()) if line != "done")


def _served_lines(output: str) -> Iterator[str]:
    if not (path := ModelStore(output).newest()):
        yield f"Nothing is served from {output}."
        return
    number = files.name(path)
    if not (lineage := PipelineLineage.of(path)):
        yield f"Serving version {number} of {output}, which the pipeline did not make."
        return
    start = "on top of an earlier model" if lineage.base else "from scratch"
    yield f"Serving version {number} of {output}, trained {start} on:"
    for day in lineage.source.days:
        for file in day.files[:_FILES_SHOWN]:
            use = " (evaluation only)" * (file.held_out == 1)
            yield f"    {file.path}  {file.size:,} bytes  digest {file.digest[:12]}{use}"
        if day.files[_FILES_SHOWN:]:
            yield f"    and {len(day.files) - _FILES_SHOWN} more, listed in {path}/{lineage.FILE}"
    for name, why in lineage.source.left_out.items():
        yield f"    not {name} ({why})"
