"""The record of how a version was made."""

import os
from typing import ClassVar, Self

import pydantic

from fwfm_keras.store import files
from fwfm_keras.store.documents import FORMAT_VERSION, Document, reading
from fwfm_keras.store.files import Location

PIPELINE_FILE = "assets.extra/pipeline.json"


class DataFile(pydantic.BaseModel, frozen=True):
    """An input file. `digest` is a hash of its content, or at a URL of its size and time."""

    path: str
    size: int
    digest: str

    @classmethod
    def at(cls, path: str, **more: object) -> Self:
        size = files.info(path).size
        return cls(path=path, size=size, digest=files.file_digest(path, size), **more)


class Record(Document):
    """A document that is stored inside a version, at the place `FILE`."""

    FILE: ClassVar[str]

    @classmethod
    def of(cls, version: Location) -> Self | None:
        """Returns a version's record, or None if it has none."""
        path = os.path.join(version, cls.FILE)
        return cls.read(path) if files.exists(path) else None


class Lineage(Record):
    """Records what made a version, from which data, and from which earlier model.

    Attributes:
        made_by: "train", "pipeline", "export" or "catalog".
        data: the training and validation files. `fk.export` does not know them.
        held_out: the paths of those files that only validated the model.
        base: the location of the model whose weights were the starting point, if there was one.

    Example:
        >>> fk.store.Lineage(made_by="export", base="saved_models/ads/1").base
        'saved_models/ads/1'
    """

    FILE: ClassVar[str] = "assets.extra/lineage.json"

    made_by: str
    data: list[DataFile] = pydantic.Field(default_factory=list)
    held_out: list[str] = pydantic.Field(default_factory=list)
    base: str | None = None

    @classmethod
    def of(cls, version: Location) -> Self | None:
        """Returns a version's lineage, or None if it has no record."""
        if own := super().of(version):
            return own
        if not files.exists(path := os.path.join(version, PIPELINE_FILE)):
            return None
        # The pipeline keeps a fuller record, which its later runs need.
        with reading(path, "a record of the pipeline", FORMAT_VERSION) as record:
            data = [file for day in record["source"]["days"] for file in day["files"]]
            return cls(made_by="pipeline", data=data, base=record["base"])
