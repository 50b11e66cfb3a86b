"""Finding and opening files, on the local disk or wherever TensorFlow's file systems reach."""

import bz2
import contextlib
import glob
import gzip
import io
import lzma
import os
import re
import zlib
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from fwfm_keras.errors import InputError

Location = str | os.PathLike[str]

_UNPACKERS = {rb"\x1f\x8b\x08": gzip.open, rb"BZh\d1AY": bz2.open, rb"\xfd7zXZ": lzma.open}


def find_files(pattern: Location) -> list[str]:
    """The files that a path, folder or glob names, in order.

    Folders are searched to any depth. Names in them that start with `.` or `_` are left out,
    as those are marks such as `_SUCCESS`.
    """
    pattern = os.fspath(pattern)
    with _explained(pattern):
        paths = sorted({path for match in _matches(pattern) for path in _files_under(match)})
        if not paths:
            raise InputError(f"{pattern}: no such file, or no files in it.")
    if all(map(_is_empty, paths)):
        raise InputError(f"{pattern} is empty.")
    return paths


@contextlib.contextmanager
def open_file(path: str) -> Iterator[Any]:
    """A file's bytes, unpacked if need be. A failure to read them names the file."""
    with _explained(path), contextlib.ExitStack() as stack:
        raw = _RemoteFile(path) if _is_uri(path) else io.FileIO(path)
        file: Any = stack.enter_context(io.BufferedReader(raw, 1 << 20))
        for magic, unpack in _UNPACKERS.items():
            if re.match(magic, file.peek(8)):
                file = stack.enter_context(unpack(file))  # type: ignore[operator]
        yield file


def _is_uri(path: str) -> bool:
    return "://" in path


def _is_empty(path: str) -> bool:
    with open_file(path) as file:
        return not file.peek(1)


def _gfile() -> Any:
    import tensorflow as tf

    return tf.io.gfile


def _matches(pattern: str) -> list[str]:
    exists, search = (
        (_gfile().exists, _gfile().glob)
        if _is_uri(pattern)
        else (os.path.exists, lambda text: glob.glob(text, recursive=True))
    )
    if exists(pattern):
        return [pattern]
    # Brackets are more often part of a folder's name than a set of characters.
    matches = search(pattern) or search(pattern.replace("[", "[[]"))
    return [path for path in matches if _count_marks(path) <= _count_marks(pattern)]


def _files_under(path: str) -> Iterator[str]:
    is_folder, contents = (
        (_gfile().isdir, _gfile().listdir) if _is_uri(path) else (os.path.isdir, os.listdir)
    )
    if is_folder(path):
        for name in contents(path):
            if not _count_marks(name):
                yield from _files_under(os.path.join(path, name))
    elif _is_uri(path) or os.path.isfile(path):
        yield path
    else:
        raise InputError(f"{path} is a pipe or a broken link. Save the rows to a file first.")


def _count_marks(path: str) -> int:
    return sum(name.startswith((".", "_")) for name in path.split("/"))


@contextlib.contextmanager
def _explained(path: str) -> Iterator[None]:
    try:
        yield
    except (EOFError, zlib.error, lzma.LZMAError, pa.ArrowInvalid) as error:
        raise InputError(f"{path} is damaged or cut short: {error}") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from None
    except Exception as error:
        if not hasattr(error, "error_code"):  # the mark of TensorFlow's errors
            raise
        raise InputError(f"{path} cannot be read: {error}") from None


class _RemoteFile(io.RawIOBase):
    """TensorFlow's file object with the methods that Python's buffers expect."""

    def __init__(self, path: str) -> None:
        self._file = _gfile().GFile(path, "rb")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._file.seek(offset, whence)
        return self._file.tell()
