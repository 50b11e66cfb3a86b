"""What `fwfm train --warm-start` starts from, and which rows it still has to learn."""

import os
from typing import NamedTuple

from fwfm_keras.config import Config
from fwfm_keras.data import ClickLog
from fwfm_keras.data.seen import Seen, sample_rows
from fwfm_keras.errors import InputError
from fwfm_keras.store import Lineage, ModelStore
from fwfm_keras.store.lineage import DataFile
from fwfm_keras.training import Trained

# A model has learned its rows for as long as was good for it, so more epochs on them overfit.
MOST_RELEARNED = 0.1


class Start(NamedTuple):
    """The rows of a run, the model and the version that it continues, and what to tell the user."""

    log: ClickLog
    base: Trained | None = None
    version: str | None = None
    note: str = ""


def continued(config: Config, log: ClickLog, store: ModelStore, data: list[DataFile]) -> Start:
    """Starts from the folder's training state, on those of the `data` files that are new to it."""
    base, version = _last_trained(store)
    lineage, seen = Lineage.of(version), Seen.of(version)
    if not (lineage and seen and set(seen.columns) <= log.columns.keys()):
        return Start(log, base, version)
    learned = {file.digest for file in lineage.data if file.path not in lineage.held_out}
    paths = {part.path for part in log.parts("train")}
    new = [file.path for file in data if file.path in paths and file.digest not in learned]
    if not new:  # Then the user can only want more epochs on the same rows.
        return Start(log, base, version)
    narrowed = config.data.model_copy(update={"train": tuple(new)})
    new_log = ClickLog(config.model_copy(update={"data": narrowed}))
    rows = sample_rows(new_log.batches("train"), seen.columns, config.data.label)
    if seen.fraction_of(rows) > MOST_RELEARNED:
        note = (
            f"Training from scratch, because {version} has learned many rows of the new or changed "
            "files already, and would overfit them. Put new rows in new files to start from it."
        )
        return Start(log, note=note)
    left_out = len(paths) - len(new)
    note = f"Leaving out {left_out:,} of {len(paths):,} files, which {version} has learned."
    return Start(new_log, base, version, note if left_out else "")


def _last_trained(store: ModelStore) -> tuple[Trained, str]:
    """Returns the newest training state, and the location of the version that it belongs to."""
    if not store.training_state():
        raise InputError(f"{store.location} has no model from `fwfm train` to start from.")
    with store.locked():  # Otherwise another run could replace the state while we read it.
        state = str(store.training_state())
        return Trained.load(state), os.path.join(store.location, os.path.basename(state))
