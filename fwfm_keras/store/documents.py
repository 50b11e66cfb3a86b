"""JSON files that carry a format version."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from typing import Any, Self

import pydantic

from fwfm_keras.errors import InputError
from fwfm_keras.store import files
from fwfm_keras.store.files import Location

FORMAT_VERSION = 1


class Document(pydantic.BaseModel):
    """A record that later runs read back."""

    def write(self, path: Location) -> None:
        write_document(path, FORMAT_VERSION, self.model_dump(mode="json"))

    @classmethod
    def read(cls, path: Location) -> Self:
        with reading(path, "a record of fwfm-keras", FORMAT_VERSION) as content:
            return cls.model_validate(content)


def write_document(path: Location, version: int, content: Mapping[str, Any]) -> None:
    # `float` converts the numbers of NumPy and TensorFlow.
    text = json.dumps({"format_version": version, **content}, ensure_ascii=False, default=float)
    write_whole(path, text)


def write_whole(path: Location, text: str) -> None:
    """Writes the file completely or not at all."""
    files.write_bytes(path, text.encode())


@contextlib.contextmanager
def reading(path: Location, what: str, version: int) -> Iterator[dict[str, Any]]:
    """Gives the file's content. If the block cannot make sense of it, the error names the file."""
    try:
        document = json.loads(files.read_bytes(path))
        if (found := document["format_version"]) > version:
            raise InputError(
                f"{path} has format version {found}, and this fwfm-keras reads up to {version}. "
                "Upgrade fwfm-keras to open it."
            )
        yield document
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not {what}, or is damaged.") from error
