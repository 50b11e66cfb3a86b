"""What `fwfm-tfx run --json` prints."""

from collections.abc import Mapping
from typing import Any

from fwfm_keras import FwfmError
from tfx_pipeline.gates import Refused
from tfx_pipeline.runners.local import Stage
from tfx_pipeline.state import history, status


def summarize(
    output: str, stages: Mapping[str, Stage], warnings: list[str], error: FwfmError | None = None
) -> dict[str, Any]:
    """Describes a run from the stages that finished, and the error that stopped it, if any."""
    if isinstance(error, Refused):
        outcome, reasons = "refused", error.reasons
    elif error:
        outcome, reasons = "failed", [str(error)]
    else:
        outcome, reasons = "pushed" if stages["Pusher"].is_new_version else "unchanged", []
    artifacts = (artifact for stage in stages.values() for artifact in stage.outputs.values())
    return {
        "outcome": outcome,
        "reasons": reasons,
        "warnings": warnings,
        "metrics": history.metrics(artifacts),
        "served": status.served_version(output),
        "stages": [
            {"name": own.name, "seconds": own.seconds, "cached": own.cached, "summary": own.summary}
            for own in stages.values()
        ],
    }
