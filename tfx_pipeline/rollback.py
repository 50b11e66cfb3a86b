"""Serving an earlier version again."""

import os

from fwfm_keras import InputError, serving
from fwfm_keras.config import Config
from tfx_pipeline import history
from tfx_pipeline.lineage import Lineage, versions
from tfx_pipeline.workspace import Location, Workspace


def roll_back(config: Config, output: Location | None = None, to: int | None = None) -> str:
    """Copies an earlier version in as the newest, and says what it did.

    The models in between no longer count as baselines and are never pushed again, and their
    newest days are left out of later windows.

    Args:
        to: the version. By default, the last one before the served model that still stands.
    """
    workspace = Workspace.of(config, output)
    paths = versions(workspace.output)
    if len(paths) < 2:
        raise InputError(f"{workspace.output} has no earlier version to go back to.")
    with workspace.locked():
        past = history.History(workspace)
        models = {history.text(model, history.MODEL_ID): model for model in past.artifacts()}
        lineages = {number: Lineage.of(path) for number, path in paths.items()}
        names = {number: own.id if own else paths[number] for number, own in lineages.items()}
        fallen = {
            name for name, own in models.items() if history.ROLLED_BACK in own.custom_properties
        }
        target = _choose(names, fallen, to)

        restored = lineages[target]
        kept_day = restored and restored.source.newest.verdict_path
        for number, lineage in lineages.items():
            if lineage and number > target and lineage.source.newest.verdict_path != kept_day:
                lineage.source.newest.record("rolled back")
        if restored:
            restored.source.newest.record("passed")
        # Before the copy, so that no crash can leave a bad model as the baseline.
        for name in {names[number] for number in names if number >= target} & models.keys():
            models[name].custom_properties[history.ROLLED_BACK].int_value = 1
            if name == names[target]:
                del models[name].custom_properties[history.ROLLED_BACK]
            past.store.put_artifacts([models[name]])

        version = os.path.basename(serving.publish(paths[target], workspace.output))
        outcome = f"rolled back: version {version} is a copy of version {target}"
        past.record(history.new_run_id(), outcome)
        return outcome


def _choose(names: dict[int, str], fallen: set[str], to: int | None) -> int:
    """`names` gives each version's model, newest first."""
    served = next(iter(names.values()))
    if to is None:
        standing = (number for number, name in names.items() if name not in {served, *fallen})
        if (to := next(standing, None)) is None:
            raise InputError("Each earlier version was rolled back. Name one with `--to`.")
    if to not in names:
        raise InputError(f"There is no version {to}. There are {', '.join(map(str, names))}.")
    if names[to] == served:
        raise InputError(f"The model of version {to} is already being served.")
    return to
