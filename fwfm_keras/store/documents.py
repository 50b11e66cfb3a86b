"""JSON files that carry a format version."""

import contextlib
import json
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from fwfm_keras.errors import InputError


def write_document(path: Path, version: int, content: Mapping[str, Any]) -> None:
    # `float` takes the numbers that NumPy and TensorFlow wrap.
    text = json.dumps({"format_version": version, **content}, ensure_ascii=False, default=float)
    write_whole(path, text)


def write_whole(path: Path, text: str) -> None:
    """Write the file whole or not at all."""
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        draft.write_text(text, encoding="utf-8")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def reading(path: Path, what: str, version: int) -> Iterator[dict[str, Any]]:
    """Give the file's content, and blame the file if the block cannot make sense of it."""
    try:
        document = json.loads(path.read_text(encoding="utf-8"))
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
