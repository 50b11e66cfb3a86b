"""Long arrays of integers as attributes of a fitted field: bytes in memory, and text in a file."""

import base64
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import pydantic


def packed(numbers: np.ndarray) -> bytes:
    return numbers.astype("<i8", copy=False).tobytes()


def unpacked(content: bytes) -> np.ndarray:
    return np.frombuffer(content, "<i8")


def _to_text(content: bytes) -> str:
    # The high bytes are mostly zero, and compress well once they lie together.
    planes = np.frombuffer(content, np.uint8).reshape(-1, 8).T.tobytes()
    return base64.b64encode(pa.compress(planes, "zstd")).decode()


def _from_text(text: Any) -> Any:
    if not isinstance(text, str):
        return text
    try:
        planes = pa.input_stream(pa.py_buffer(base64.b64decode(text)), "zstd").read()
    except OSError as error:
        raise ValueError(error) from error
    return np.frombuffer(planes, np.uint8).reshape(8, -1).T.tobytes()


def _steps_to_text(content: bytes) -> str:
    return _to_text(packed(np.diff(unpacked(content), prepend=0)))


def _steps_from_text(text: Any) -> Any:
    return packed(unpacked(_from_text(text)).cumsum()) if isinstance(text, str) else text


Integers = Annotated[
    bytes,
    pydantic.Field(repr=False),
    pydantic.BeforeValidator(_from_text),
    pydantic.PlainSerializer(_to_text),
]
# A file holds the steps between these, which are smaller than the numbers.
SortedIntegers = Annotated[
    bytes,
    pydantic.Field(repr=False),
    pydantic.BeforeValidator(_steps_from_text),
    pydantic.PlainSerializer(_steps_to_text),
]
