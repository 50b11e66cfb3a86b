"""Brings an encoder's file from an earlier format version to the present one."""

from typing import Any

FORMAT_VERSION = 2


def migrate(document: dict[str, Any]) -> dict[str, Any]:
    """Returns the content in the present format. It gives the same ids as it always did.

    Version 1 compared tokens byte for byte, and read times and lists as they were written.
    `rules_version` makes a field go on doing so. `cells_version` does the same for the conversion
    of cells, which `data.version1` describes.
    """
    if document["format_version"] > 1:
        return document
    fields = [entry | {"rules_version": 1} for entry in document["fields"]]
    for entry in fields:
        if entry["field"]["kind"] == "multi_categorical":
            entry["field"] = entry["field"] | {"keep": "first"}
    return {"fields": fields, "cells_version": 1}
