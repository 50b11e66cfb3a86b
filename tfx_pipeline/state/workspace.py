"""The locations of one pipeline, and the lock that lets one command at a time change them."""

import contextlib
import fcntl
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from fwfm_keras import FwfmError, InputError
from fwfm_keras.config import Config
from fwfm_keras.runs.run import default_output
from fwfm_keras.store.files import Location, is_url, local_path


@dataclass(frozen=True)
class Workspace:
    """The pipeline's `name`, the served `output`, the artifacts' `root`, and the `metadata`."""

    name: str
    output: str
    root: str
    metadata: str

    @classmethod
    def of(cls, config: Config, output: Location | None = None) -> Self:
        output = os.fspath(output or default_output(config))
        output = output.rstrip("/") if is_url(output) else os.path.abspath(output)
        shared = config.pipeline.root
        root = os.path.join(shared, config.name) if shared else f"{output}.tfx"
        metadata = config.pipeline.metadata or os.path.join(
            local_path(root) or root, "metadata.sqlite"
        )
        # Vertex AI allows no other characters, and ML Metadata no more of them.
        name = re.sub("[^a-z0-9]+", "-", f"fwfm {config.name}".lower())[:63].strip("-")
        return cls(name, output, root, metadata)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """The system drops the lock when its process dies, so a killed run leaves none behind."""
        if is_url(self.metadata):
            raise InputError(
                f"ML Metadata is an SQLite file, and cannot be kept under {self.root}. "
                "Set `pipeline.metadata` to a local path."
            )
        os.makedirs(os.path.dirname(self.metadata), exist_ok=True)
        with open(f"{self.metadata}.{self.name}.lock", "w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise FwfmError(
                    f"Another run is using {self.root}. This one changed nothing."
                ) from None
            yield
