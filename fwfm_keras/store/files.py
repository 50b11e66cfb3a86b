"""Files at a path or a URL. Arrow's file systems reach `gs://`, `s3://` and `hdfs://`.

A URL is used as it is written: it has no query string, and `%20` is not decoded. Never pass one
through `Path`, which turns its two slashes into one.
"""

import contextlib
import errno
import fnmatch
import functools
import glob
import hashlib
import json
import os
import posixpath
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow.fs import FileInfo, FileSelector, FileSystem, FileType, LocalFileSystem

from fwfm_keras.errors import InputError

Location = str | os.PathLike[str]

_BLOCK_BYTES = 1 << 20


def is_url(location: Location) -> bool:
    return "://" in os.fspath(location)


def local_path(location: Location) -> Path | None:
    """Returns the path on this machine, for a `file://` URL too, or None for a remote location."""
    if not is_url(location):
        return Path(location)
    root, path = _split(location)
    if not root.startswith("file:"):
        return None
    if root not in ("file://", "file://localhost"):
        raise InputError(f"{location}: a file URL needs three slashes, as in file:///data/logs.")
    return Path("/", path)


def name(location: Location) -> str:
    return os.path.basename(os.fspath(location).rstrip("/"))


def info(location: Location) -> FileInfo:
    """Returns the `type`, `size` and `mtime_ns` of a file or folder, which need not exist."""
    system, path = _resolve(location)
    return system.get_file_info(path)


def exists(location: Location) -> bool:
    path = local_path(location)
    return os.path.exists(path) if path else info(location).type != FileType.NotFound


def is_folder(location: Location) -> bool:
    path = local_path(location)
    return os.path.isdir(path) if path else info(location).type == FileType.Directory


def entries(folder: Location) -> dict[str, bool]:
    """Maps each location in a folder, in order, to whether it is a folder too."""
    if not is_folder(folder):
        return {}
    if local := local_path(folder):
        found = {entry.name: entry.is_dir() for entry in os.scandir(local)}
    else:
        system, path = _resolve(folder)
        # Arrow's client for Google Cloud Storage lists a subfolder only if it has a marker object,
        # which most writers leave out. There, we find subfolders from the paths of their files.
        deep, found = system.type_name.endswith("gcs"), {}
        for entry in system.get_file_info(FileSelector(path, allow_not_found=True, recursive=deep)):
            first, _, rest = posixpath.relpath(f"/{entry.path}", f"/{path}").partition("/")
            found[first] = bool(rest) or entry.type == FileType.Directory
    return {os.path.join(folder, key): found[key] for key in sorted(found) if key != "."}


def children(folder: Location) -> list[str]:
    return list(entries(folder))


def match(pattern: str) -> list[str]:
    """Returns the files and folders that match a glob. `**` stands for any number of folders."""
    if not is_url(pattern):
        return glob.glob(pattern, recursive=True)
    root, path = _split(pattern)
    return list(_expand(f"{root}/", [part for part in path.split("/") if part]))


def reading(location: Location) -> Any:
    """Opens a binary file that can seek."""
    if local := local_path(location):
        return open(local, "rb", buffering=0)
    system, path = _resolve(location)
    return system.open_input_file(path)


@contextlib.contextmanager
def writing(location: Location) -> Iterator[Any]:
    """Opens a binary file that appears, or replaces the old one, only when the block ends."""
    with local_target(location) as path:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
        try:
            with draft.open("wb") as file:
                yield file
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def read_bytes(location: Location) -> bytes:
    with reading(location) as file:
        return file.read()


def write_bytes(location: Location, content: bytes) -> None:
    with writing(location) as file:
        file.write(content)


def copy(source: Location, target: Location, last: str = "") -> None:
    """Copies a file or a folder. The file named `last` in the folder is copied after the others."""
    local = local_path(target)
    if is_folder(source):
        if local:
            local.mkdir(parents=True, exist_ok=True)
        for child in sorted(children(source), key=lambda child: name(child) == last):
            copy(child, os.path.join(target, name(child)))
        return
    system, path = _resolve(target)
    with (
        reading(source) as old,
        writing(local) if local else system.open_output_stream(path, compression=None) as new,
    ):
        shutil.copyfileobj(old, new, _BLOCK_BYTES)


def move(source: Location, target: Location) -> None:
    """Moves a file within one file system."""
    if local := local_path(target):
        local.parent.mkdir(parents=True, exist_ok=True)
    system, path = _resolve(source)
    system.move(path, _resolve(target)[1])


def remove(location: Location) -> None:
    """Deletes a file or a folder, if it exists."""
    system, path = _resolve(location)
    # Another writer may delete it first, and on an object store a folder may be only a prefix.
    with contextlib.suppress(FileNotFoundError):
        if is_folder(location):
            system.delete_dir(path)
        elif exists(location):
            system.delete_file(path)


def flush(*paths: Path) -> None:
    """Waits until these local files, or these folders' lists of names, are on the disk."""
    for path in paths if os.name == "posix" else ():
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some mounts cannot do it.
                raise
        finally:
            os.close(descriptor)


@contextlib.contextmanager
def local_source(location: Location) -> Iterator[Path]:
    """Gives a file or folder as a local path. A remote one is downloaded for the block."""
    with _stand_in(location) as path:
        if not local_path(location):
            copy(location, path)
        yield path


@contextlib.contextmanager
def local_target(location: Location, last: str = "") -> Iterator[Path]:
    """Gives a local path to write a file or folder to. A remote one is uploaded after the block."""
    with _stand_in(location) as path:
        yield path
        if not local_path(location) and path.exists():
            copy(path, location, last)


def sha256(location: Location, size: int | None = None) -> str:
    """Returns the SHA-256 of a file, or of its first `size` bytes."""
    hasher, size = hashlib.sha256(), info(location).size if size is None else size
    with reading(location) as file:
        while block := file.read(min(size - file.tell(), _BLOCK_BYTES)):
            hasher.update(block)
    return hasher.hexdigest()


def digest(*values: object) -> str:
    """Returns a short hash of JSON values."""
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:32]


def file_digest(location: str, size: int | None = None) -> str:
    """Identifies a file's first `size` bytes. At a URL its time is used, which saves a download."""
    if not is_url(location):
        return sha256(location, size)[:32]
    found = info(location)
    return digest(location, found.size if size is None else size, found.mtime_ns)


@contextlib.contextmanager
def _stand_in(location: Location) -> Iterator[Path]:
    if path := local_path(location):
        yield path
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder, name(location))


def _expand(folder: str, parts: list[str]) -> Iterator[str]:
    if not parts:
        yield from [folder] if exists(folder) else []
    elif not re.search(r"[*?[]", parts[0]):
        yield from _expand(os.path.join(folder, parts[0]), parts[1:])
    elif parts[0] == "**":
        yield from _expand(folder, parts[1:])
        for child, has_children in entries(folder).items():
            yield from _expand(child, parts) if has_children else []
    else:
        for child in children(folder):
            if fnmatch.fnmatchcase(name(child), parts[0]):
                yield from _expand(child, parts[1:]) if parts[1:] else [child]


def _split(url: Location) -> tuple[str, str]:
    """Splits `gs://bucket/a/b` into `gs://bucket` and `a/b`."""
    scheme, _, rest = os.fspath(url).partition("://")
    host, _, path = rest.partition("/")
    return f"{scheme}://{host}", path


def _resolve(location: Location) -> tuple[FileSystem, str]:
    if local := local_path(location):
        return LocalFileSystem(), str(local.absolute())
    root, path = _split(location)
    system, top = _connect(root)
    return system, f"{top.rstrip('/')}/{path}".rstrip("/")


@functools.cache
def _connect(root: str) -> tuple[FileSystem, str]:
    """Returns the file system of a bucket or host, and the path of its top folder."""
    try:
        return FileSystem.from_uri(f"{root}/")
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(
            f"{root} cannot be read or written. Use a path, or a file://, gs://, s3:// or hdfs:// "
            f"URL. Arrow says: {error}"
        ) from None
