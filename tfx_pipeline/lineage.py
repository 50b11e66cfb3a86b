"""What a model was made from. It travels inside the SavedModel, so a served version can tell."""

import os
from typing import Self

import pydantic

from tfx_pipeline import storage
from tfx_pipeline.source import File, Source


class Lineage(storage.Document):
    """A model's data and ancestry.

    Attributes:
        id: the same in every copy of this model, and in no other model.
        columns: "token" or "number" for each input.
        base: the artifact that training started from.
        inherited_files: the latest files that the models before it trained on.
        unseen: for each field, the share of evaluation rows that its vocabulary did not know.
    """

    id: str
    source: Source
    columns: dict[str, str]
    base: str | None = None
    inherited_files: list[File] = pydantic.Field(default_factory=list)
    unseen: dict[str, float] = pydantic.Field(default_factory=dict)

    @staticmethod
    def path(saved_model: str) -> str:
        return os.path.join(saved_model, "assets.extra", "pipeline.json")

    @classmethod
    def of(cls, saved_model: str) -> Self | None:
        """None for a SavedModel that the pipeline did not make."""
        path = cls.path(saved_model)
        return cls.read(path) if storage.gfile.exists(path) else None

    @property
    def trained_files(self) -> list[File]:
        return list(dict.fromkeys([*self.inherited_files, *self.source.trained_files]))


def versions(output: str) -> dict[int, str]:
    """The paths in a model folder by version, with the one that TF Serving picks first."""
    paths = {os.path.basename(path): path for path in storage.children(output)}
    numbered = {int(name): path for name, path in paths.items() if name.isdecimal()}
    return dict(sorted(numbered.items(), reverse=True))
