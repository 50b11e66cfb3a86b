"""Where each input file's rows are in ExampleGen's artifact."""

import os
from collections.abc import Collection
from typing import Self

import pydantic

from fwfm_keras.data.seen import RowSample
from fwfm_keras.store.documents import Document
from fwfm_keras.training.moments import Moments
from tfx_pipeline.state.source import File

_FILE_NAME = "contents.json"


class Piece(pydantic.BaseModel):
    """Some rows of one file that went to one split, and the shards that hold them.

    Attributes:
        rows: the number of rows, or of trials if the log is aggregated.
        examples: the number of `tf.Example`s.
        is_mixed: whether the rows differ in their first label.
        has_converted: whether each row has a positive in some later label.
        labels: each label's sums, over the rows that count for it.
        lengths: the lengths that the vectors of each such column have.
    """

    file: File
    split: str
    rows: int
    examples: int
    is_mixed: bool
    has_converted: bool
    labels: dict[str, Moments]
    lengths: dict[str, list[int]]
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

    def mean(self, label: str, splits: Collection[str]) -> float:
        """Returns a label's mean in some splits, or 0 if no row counts for it."""
        sums = [piece.labels[label] for piece in self.pieces if piece.split in splits]
        return Moments(*map(sum, zip(*sums, strict=True))).mean

    def has_updates(self, files: Collection[File]) -> bool:
        """Whether one of the files has only conversions, as if it brought those that came late."""
        by_file = (self.pieces_of([file]) for file in files)
        return any(own and all(piece.has_converted for piece in own) for own in by_file)

    def shards(self, files: Collection[File]) -> list[str]:
        return [shard for piece in self.pieces_of(files) for shard in piece.shards]
