"""Finding and opening files, for reading rows, at a path or a URL."""

import bz2
import contextlib
import gzip
import io
import lzma
import os
import re
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa

from fwfm_keras.errors import InputError
from fwfm_keras.store import files
from fwfm_keras.store.files import Location

_UNPACKERS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b\x08": gzip.open,
    rb"BZh\d1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    # The second form is the frame of metadata that pzstd writes first.
    rb"\x28\xb5\x2f\xfd|\x50\x2a\x4d\x18": lambda file: _unpack_with_arrow(file, "zstd"),
    rb"\x04\x22\x4d\x18": lambda file: _unpack_with_arrow(file, "lz4"),
}


def find_files(pattern: Location) -> list[str]:
    """Returns the files that a path, folder, glob or URL names, in sorted order.

    Folders are searched to any depth. Names in them that start with `.` or `_` are left out,
    because those are markers such as `_SUCCESS`. A partition, such as `_day=1`, is kept.

    Args:
        pattern: a file, a folder or a glob, in which `**` stands for any number of folders.

    Example:
        >>> fk.data.generate_clicks(10).to_csv("monday.csv")
        >>> fk.data.find_files("*.csv")
        ['monday.csv']
    """
    pattern = os.fspath(pattern)
    with _explained(pattern):
        found = (_files_under(match, files.is_folder(match)) for match in _matches(pattern))
        paths = sorted({path for group in found for path in group})
        if not paths:
            raise InputError(f"{pattern}: no such file, or no files in it.")
    if all(map(_is_empty, paths)):
        raise InputError(f"{pattern} is empty.")
    return paths


@contextlib.contextmanager
def open_file(path: str) -> Iterator[Any]:
    """Opens a file and decompresses it if needed. An error in reading it names the file."""
    with _explained(path), contextlib.ExitStack() as stack:
        file: Any = stack.enter_context(io.BufferedReader(files.reading(path), 1 << 20))
        for magic, unpack in _UNPACKERS.items():
            if re.match(magic, file.peek(8)):
                file = stack.enter_context(unpack(file))
        yield file


def is_compressed(path: str) -> bool:
    with files.reading(path) as file:
        start = file.read(8)
    return any(re.match(magic, start) for magic in _UNPACKERS)


def _unpack_with_arrow(file: Any, codec: str) -> Any:
    return io.BufferedReader(pa.CompressedInputStream(file, codec), 1 << 20)


def _is_empty(path: str) -> bool:
    with open_file(path) as file:
        return not file.peek(1)


def _matches(pattern: str) -> list[str]:
    if pattern and files.exists(pattern):
        return [pattern]
    # Brackets are more often part of a folder's name than a set of characters.
    matches = files.match(pattern) or files.match(pattern.replace("[", "[[]"))
    return [path for path in matches if _count_marks(path) <= _count_marks(pattern)]


def _files_under(path: str, is_folder: bool) -> Iterator[str]:
    if is_folder:
        for child, has_children in files.entries(path).items():
            if not _count_marks(files.name(child)):
                yield from _files_under(child, has_children)
    elif not (local := files.local_path(path)) or local.is_file():
        yield path
    else:
        raise InputError(f"{path} is a pipe or a broken link. Save the rows to a file first.")


def _count_marks(path: str) -> int:
    return sum(bool(re.match(r"\.|_[^=]*$", name)) for name in path.split("/"))


@contextlib.contextmanager
def _explained(path: str) -> Iterator[None]:
    try:
        yield
    except (EOFError, zlib.error, lzma.LZMAError, pa.ArrowInvalid) as error:
        raise InputError(f"{path} is damaged or cut short: {error}") from None
    except pa.ArrowNotImplementedError as error:
        advice = "Save the column that has this type as text."
        raise InputError(f"{path} has a type that Arrow cannot read: {error}. {advice}") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from None
