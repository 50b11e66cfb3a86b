"""What an encoder has learned, as the JSON of its file."""

import json
from typing import Any, NamedTuple, Self

from fwfm_keras.errors import InputError
from fwfm_keras.fields.base import KINDS, Fitted
from fwfm_keras.fields.folds import CountedRows
from fwfm_keras.fields.migration import FORMAT_VERSION, migrate


class Learned(NamedTuple):
    """An encoder's state.

    Attributes:
        fitted: the fields.
        counted: the rows whose labels are in the target statistics, if it knows them.
        cells_version: the format whose rules convert raw cells. `data.version1` has the old ones.
    """

    fitted: list[Fitted]
    counted: CountedRows | None = None
    cells_version: int = FORMAT_VERSION

    def to_content(self) -> dict[str, Any]:
        fields = [field.model_dump() for field in self.fitted]
        content = {"fields": fields, "cells_version": self.cells_version}
        if self.counted:
            content["counted"] = self.counted.model_dump()
        return content

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **self.to_content()})

    @classmethod
    def of_json(cls, text: str) -> Self:
        document = json.loads(text)
        if document["format_version"] > FORMAT_VERSION:
            raise InputError("A newer fwfm-keras saved this encoder. Upgrade to open it.")
        return cls.of_document(document, "The saved layer")

    @classmethod
    def of_document(cls, document: dict[str, Any], source: object) -> Self:
        """Reads the content of any format version. Errors name the `source`."""
        content = migrate(document)
        fitted = [_restore(entry, source) for entry in content["fields"]]
        counted = CountedRows(**content["counted"]) if "counted" in content else None
        return cls(fitted, counted, content["cells_version"])


def _restore(entry: dict[str, Any], source: object) -> Fitted:
    if (kind := entry["field"]["kind"]) not in KINDS:
        raise InputError(
            f"{source} has a field of the unknown kind {kind!r}. "
            "Import the module that defines this kind first, or upgrade fwfm-keras."
        )
    return KINDS[kind].model_validate(entry)
