"""Lets an interrupted run resume from its last complete epoch."""

import json
import os
from typing import Any

import numpy as np

from fwfm_keras.store import files


class Checkpoint:
    """One file that is replaced atomically. `key` identifies the run that may resume from it."""

    def __init__(self, folder: files.Location, key: str) -> None:
        self.path, self.key = os.path.join(folder, "checkpoint.npz"), key

    def write(self, state: dict[str, Any], arrays: list[np.ndarray]) -> None:
        with files.writing(self.path) as file:
            np.savez(file, *arrays, key=self.key, state=json.dumps(state))

    def read(self) -> tuple[dict[str, Any], list[np.ndarray]] | None:
        if not files.exists(self.path):
            return None
        with files.local_source(self.path) as path, np.load(path) as stored:
            if stored["key"] != self.key:
                return None
            arrays = [stored[f"arr_{n}"] for n in range(len(stored) - 2)]
            return json.loads(str(stored["state"])), arrays
