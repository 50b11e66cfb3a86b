"""Where each input file's rows are in ExampleGen's artifact."""

import os
from collections.abc import Collection
from typing import Self

import pydantic

from fwfm_keras.data.seen import RowSample
from fwfm_keras.store.documents import Document
from tfx_pipeline.state.source import File

_FILE_NAME = "contents.json"


class Piece(pydantic.BaseModel):
    """Some rows of one file that went to one split, and the shards that hold them.

    Attributes:
        is_mixed: whether the rows have more than one label.
    """

    file: File
    split: str
    rows: int
    is_mixed: bool
    shards: list[str]
    sample: RowSample


class Contents(Document):
    """The pieces of an Examples artifact, from which the gates judge each file on its own."""

    pieces: list[Piece]

    @classmethod
    def of(cls, examples_uri: str) -> Self:
        return cls.read(os.path.join(examples_uri, _FILE_NAME))

    def save(self, examples_uri: str) -> None:
        self.write(os.path.join(examples_uri, _FILE_NAME))

    def pieces_of(self, files: Collection[File]) -> list[Piece]:
        paths = {file.path for file in files}
        return [piece for piece in self.pieces if piece.file.path in paths and piece.file in files]

    def rows(self, files: Collection[File]) -> int:
        return sum(piece.rows for piece in self.pieces_of(files))

    def shards(self, files: Collection[File]) -> list[str]:
        return [shard for piece in self.pieces_of(files) for shard in piece.shards]
