"""The checksums of a version's files."""

import os
from pathlib import Path

from fwfm_keras.errors import InputError
from fwfm_keras.store import files
from fwfm_keras.store.documents import Document
from fwfm_keras.store.files import Location

FILE = "assets.extra/checksums.json"

# The model and its records. Users may edit the model card, replace the warm-up requests, and add
# files of their own, so those have no checksum.
_COVERED = (
    "saved_model.pb",
    "variables/variables.*",
    "assets/**/*",
    *(f"assets.extra/{name}.json" for name in ("encoder", "lineage", "metadata", "model")),
    "assets.extra/pipeline.json",
)


class _Checksums(Document):
    sha256: dict[str, str]


def write(version: Path) -> None:
    paths = sorted(path for pattern in _COVERED for path in version.glob(pattern) if path.is_file())
    found = {path.relative_to(version).as_posix(): files.sha256(path) for path in paths}
    _Checksums(sha256=found).write(version / FILE)


def verify(version: Location, origin: Location | None = None) -> None:
    """Raises `InputError` if a file has changed. A version without checksums passes.

    The message names `origin`, if `version` is a copy of it.
    """
    if not files.exists(listing := os.path.join(version, FILE)):
        return
    for name, expected in _Checksums.read(listing).sha256.items():
        path = os.path.join(version, name)
        if not (found := files.exists(path)) or files.sha256(path) != expected:
            raise InputError(
                f"{origin or version} is damaged: {name} "
                f"{'does not match its checksum' if found else 'is missing'}. "
                "Restore the file from a copy, or use another version."
            )
