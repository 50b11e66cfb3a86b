"""Reads a text file as large blocks of whole lines."""

import io
import itertools
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fwfm_keras.data.limits import MAX_LINE_LENGTH
from fwfm_keras.errors import InputError

BLOCK_LENGTH = 4 * 1024 * 1024


class Block(NamedTuple):
    """Lines of UTF-8 text that each end in a line feed, with the number of the first line."""

    text: bytes
    line: int

    def after(self, position: int) -> "Block":
        return Block(self.text[position:], self.line + self.text.count(b"\n", 0, position))

    def lines(self) -> pa.Array:
        """Returns each line without the white space at its ends."""
        lines = pc.split_pattern(pa.array([self.text], pa.string()), "\n").flatten()
        return pc.ascii_trim_whitespace(lines[:-1])


def first_lines(text: bytes) -> Iterator[str]:
    """Yields up to 100 lines, trimmed, which are enough to recognise a format."""
    return (line.strip().decode() for line in itertools.islice(io.BytesIO(text), 100))


def read_blocks(file: BinaryIO, path: str, encoding: str) -> Iterator[Block]:
    """Decodes a file that has any kind of line ends, and drops its byte-order mark."""
    # Bytes that do not decode are kept as surrogates, so that the error can name their line.
    reader = io.TextIOWrapper(file, encoding, errors="surrogateescape")
    advice = f"not {encoding} text. Save it as UTF-8, or set `data.encoding` (cp1252, utf-16...)."
    line = 1
    try:
        while text := reader.read(BLOCK_LENGTH):
            rest = "" if text.endswith("\n") else reader.readline(MAX_LINE_LENGTH)
            # Files that were joined end to end have a mark at the start of each.
            text = (text + rest).lstrip("\ufeff").replace("\n\ufeff", "\n")
            if len(text) - text.rfind("\n", 0, -1) - 1 >= MAX_LINE_LENGTH:
                line += text.count("\n", 0, -1)
                raise InputError(
                    f"{path}, line {line} is over the limit of {MAX_LINE_LENGTH:,} characters."
                )
            data = text.encode()
            yield Block(data if data.endswith(b"\n") else data + b"\n", line)
            # This is several times as fast as `bytes.count`.
            line += int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
    except UnicodeEncodeError as error:
        line += error.object.count("\n", 0, error.start)
        raise InputError(f"{path}, line {line} is {advice}") from None
    except UnicodeError:
        raise InputError(f"{path} is {advice}") from None
