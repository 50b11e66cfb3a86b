"""The encoder's file: JSON, so that any token survives and loading runs no code."""

import os
from collections.abc import Sequence
from pathlib import Path

from fwfm_keras.fields.counting import FITTED
from fwfm_keras.fields.fitted import Fitted
from fwfm_keras.store.documents import reading, write_document

FORMAT_VERSION = 1


def write(fields: Sequence[Fitted], path: str | os.PathLike[str]) -> None:
    write_document(Path(path), FORMAT_VERSION, {"fields": [field.model_dump() for field in fields]})


def read(path: str | os.PathLike[str]) -> list[Fitted]:
    with reading(Path(path), "an encoder", FORMAT_VERSION) as document:
        return [
            FITTED[entry["field"]["kind"]].model_validate(entry) for entry in document["fields"]
        ]
