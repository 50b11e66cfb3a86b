"""Lets an interrupted run go on from its last whole epoch."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np


class Checkpoint:
    """One file, replaced whole. `key` names the run, so that another run's file is not used."""

    def __init__(self, folder: str | os.PathLike[str], key: str) -> None:
        self.path, self.key = Path(folder, "checkpoint.npz"), key

    def write(self, state: dict[str, Any], arrays: list[np.ndarray]) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        draft = self.path.with_name("draft.npz")
        np.savez(draft, *arrays, key=self.key, state=json.dumps(state))
        draft.replace(self.path)

    def read(self) -> tuple[dict[str, Any], list[np.ndarray]] | None:
        if not self.path.exists():
            return None
        with np.load(self.path) as stored:
            if stored["key"] != self.key:
                return None
            arrays = [stored[f"arr_{n}"] for n in range(len(stored) - 2)]
            return json.loads(str(stored["state"])), arrays
