"""A TF Serving model folder: numbered versions that appear whole and are never replaced."""

import contextlib
import os
import re
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path

import tensorflow as tf

from fwfm_keras.errors import FwfmError, InputError

Location = str | os.PathLike[str]

gfile = tf.io.gfile


def publish(source: Location, directory: Location) -> str:
    """Copy a SavedModel into a model folder as its next version, and say where that is.

    Both may be URLs that `tf.io.gfile` knows.
    """
    source, directory = os.fspath(source).rstrip("/"), os.fspath(directory)
    if not gfile.exists(f"{source}/saved_model.pb"):
        raise InputError(f"{source} is not a SavedModel: it has no saved_model.pb.")
    with draft_in(directory) as draft:
        _copy_tree(source, draft)
        return add_version(draft, directory)


def find_version(directory: Location) -> Path:
    """The newest version in a model folder, or the folder itself if it is a version."""
    folder = local(directory)
    if (folder / "saved_model.pb").is_file():
        return folder
    if not (numbers := _version_names(str(folder)) if folder.is_dir() else []):
        raise InputError(f"{folder} holds no exported model. `fwfm train` writes one.")
    return folder / max(numbers, key=int)


def local(location: Location) -> Path:
    if "://" in os.fspath(location):
        raise InputError(f"{location} is not a local folder. `publish` copies to and from URLs.")
    return Path(location)


@contextlib.contextmanager
def plain_path(folder: Location) -> Iterator[Path]:
    """The folder, through a link if TensorFlow would take its path for a glob."""
    if not re.search(r"[*?[]", os.fspath(folder)):
        yield Path(folder)
        return
    with tempfile.TemporaryDirectory() as scratch:
        link = Path(scratch, "model")
        link.symlink_to(Path(folder).resolve())
        yield link


@contextlib.contextmanager
def draft_in(directory: str) -> Iterator[str]:
    """A new folder that TF Serving ignores, as its name is no number. A failure leaves nothing."""
    draft = os.path.join(directory, f".draft-{uuid.uuid4().hex}")
    existed = gfile.exists(directory)
    try:
        gfile.makedirs(draft)
        yield draft
    except tf.errors.OpError as error:
        raise FwfmError(f"Cannot write a model to {directory}: {error.message}") from error
    finally:
        if gfile.exists(draft):
            gfile.rmtree(draft)
            if not existed:
                with contextlib.suppress(OSError):  # another export may be using it by now
                    os.rmdir(directory)


def add_version(draft: str, directory: str) -> str:
    """Rename a finished draft to the next free number."""
    while True:
        number = 1 + max(map(int, _version_names(directory)), default=0)
        version = os.path.join(directory, str(number))
        try:
            gfile.rename(draft, version, overwrite=False)
            return version
        except tf.errors.OpError:
            if not gfile.exists(version):  # else another export took the number first
                raise


def _version_names(directory: str) -> list[str]:
    names = (name.rstrip("/") for name in gfile.listdir(directory))
    return [name for name in names if re.fullmatch("[0-9]+", name)]


def _copy_tree(source: str, target: str) -> None:
    gfile.makedirs(target)
    for name in gfile.listdir(source):
        old, new = (os.path.join(folder, name.rstrip("/")) for folder in (source, target))
        if gfile.isdir(old):
            _copy_tree(old, new)
        else:
            gfile.copy(old, new)
