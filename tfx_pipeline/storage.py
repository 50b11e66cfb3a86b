"""Files at any path or URL that TensorFlow's file systems reach."""

import contextlib
import hashlib
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import pydantic
import tensorflow as tf

from fwfm_keras.store import documents

gfile = tf.io.gfile

FORMAT_VERSION = 1


class Document(pydantic.BaseModel):
    """A record that later runs read back, as JSON with a format version."""

    def write(self, path: str) -> None:
        content = {"format_version": FORMAT_VERSION, **self.model_dump(mode="json")}
        write_bytes(path, json.dumps(content).encode())

    @classmethod
    def read(cls, path: str) -> Self:
        with (
            local_source(path) as local,
            documents.reading(local, "a record of the pipeline", FORMAT_VERSION) as content,
        ):
            return cls.model_validate(content)


def digest(*values: object) -> str:
    """A short name for some JSON values."""
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:32]


def is_url(path: str) -> bool:
    return "://" in path


def read_bytes(path: str) -> bytes:
    with gfile.GFile(path, "rb") as file:
        return file.read()


def write_bytes(path: str, content: bytes) -> None:
    gfile.makedirs(os.path.dirname(path))
    with gfile.GFile(path, "wb") as file:
        file.write(content)


def children(folder: str) -> list[str]:
    """The paths in a folder, in order. A glob would misread brackets in the folder's name."""
    names = gfile.listdir(folder) if gfile.isdir(folder) else []
    return sorted(os.path.join(folder, name.rstrip("/")) for name in names)


def copy(source: str, target: str) -> None:
    """Copies a file or a folder."""
    if gfile.isdir(source):
        for child in children(source):
            copy(child, os.path.join(target, os.path.basename(child)))
    else:
        gfile.makedirs(os.path.dirname(target))
        gfile.copy(source, target, overwrite=True)


def remove(folder: str) -> None:
    if gfile.exists(folder):
        gfile.rmtree(folder)


@contextlib.contextmanager
def local_source(path: str) -> Iterator[Path]:
    """A file or folder on the local disk, downloaded if need be."""
    with _stand_in(path) as local:
        if is_url(path):
            copy(path, str(local))
        yield local


@contextlib.contextmanager
def local_target(path: str) -> Iterator[Path]:
    """A local place for a file or folder, which is uploaded afterwards if need be."""
    with _stand_in(path) as local:
        local.parent.mkdir(parents=True, exist_ok=True)
        yield local
        if is_url(path) and local.exists():
            copy(str(local), path)


@contextlib.contextmanager
def _stand_in(path: str) -> Iterator[Path]:
    if not is_url(path):
        yield Path(path)
        return
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder, os.path.basename(path))
