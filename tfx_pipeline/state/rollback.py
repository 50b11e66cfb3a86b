"""Serving an earlier version again."""

from fwfm_keras import InputError
from fwfm_keras.config import Config
from fwfm_keras.store import ModelStore, checksums, files
from fwfm_keras.store.files import Location
from tfx_pipeline.state import history
from tfx_pipeline.state.lineage import PipelineLineage
from tfx_pipeline.state.workspace import Workspace


def roll_back(config: Config, output: Location | None = None, to: int | None = None) -> str:
    """Copies an earlier version in as the newest, and says what it did.

    The models in between no longer count as baselines and are never pushed again, and their
    newest days and late files are left out of later windows.

    Args:
        to: the version. By default, the newest earlier model that was not rolled back.
    """
    workspace = Workspace.of(config, output)
    store = ModelStore(workspace.output)  # A rollback deletes nothing, so another may follow it.
    paths = store.versions()
    if len(paths) < 2:
        raise InputError(f"{workspace.output} has no earlier version to go back to.")
    with workspace.locked():
        past = history.History(workspace)
        models = {history.text(model, history.MODEL_ID): model for model in past.artifacts()}
        lineages = {number: PipelineLineage.of(path) for number, path in paths.items()}
        names = {number: own.id if own else str(paths[number]) for number, own in lineages.items()}
        fallen = {
            name for name, own in models.items() if history.ROLLED_BACK in own.custom_properties
        }
        target = _choose(names, fallen, to)
        checksums.verify(paths[target])  # First, so that a damaged version changes no record.

        restored = lineages[target]
        for number, lineage in lineages.items():
            if lineage and number > target:
                lineage.source.blame("rolled back", restored.source if restored else None)
        if restored:
            restored.source.accept()
        # Before the copy, so that no crash can leave a bad model as the baseline.
        for name in {names[number] for number in names if number >= target} & models.keys():
            models[name].custom_properties[history.ROLLED_BACK].int_value = 1
            if name == names[target]:
                del models[name].custom_properties[history.ROLLED_BACK]
            past.store.put_artifacts([models[name]])

        version = store.publish(paths[target])
        if files.exists(report := store.report(paths[target])):
            files.copy(report, store.report(version))
        outcome = f"rolled back: version {files.name(version)} is a copy of version {target}"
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
