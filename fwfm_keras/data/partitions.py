"""Hive partitions: folders such as `country=us`, which give a column to the files in them."""

import os
from collections.abc import Collection, Sequence
from pathlib import PurePath
from typing import NamedTuple
from urllib.parse import unquote

from fwfm_keras.data.columns import find_columns, simplify
from fwfm_keras.store import files

_BLANK = "__HIVE_DEFAULT_PARTITION__"


def partition_values(path: str) -> dict[str, str | None]:
    """Returns the name and the value of each `name=value` folder that the file is in."""
    folders = PurePath(path if files.is_url(path) else os.path.abspath(path)).parts[:-1]
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
    return {
        unquote(name): None if text == _BLANK else unquote(text) for name, text in pairs if name
    }


class Wanted(NamedTuple):
    """The columns to read from a file.

    Attributes:
        names: their names, or None for all the columns.
        partitions: the columns that the file's folders give. The file need not have these.
    """

    names: Collection[str] | None
    partitions: Collection[str] = ()

    def in_file(self, header: Sequence[str]) -> list[str] | None:
        """Returns the names that the file must supply. Its own column wins over a folder's."""
        if self.names is None:
            return None
        from_folders = set(map(simplify, self.partitions)) - set(map(simplify, header))
        return [name for name in self.names if simplify(name) not in from_folders]

    def find(self, header: Sequence[str], path: str) -> dict[str, int]:
        """Finds each column's position. It finds at least one, so that the rows can be counted."""
        return find_columns(header, self.in_file(header), path) or dict.fromkeys(header[:1], 0)
