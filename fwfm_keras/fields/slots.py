"""Where fitted fields lie in a model's inputs."""

import collections
import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fwfm_keras.errors import InputError
from fwfm_keras.fields.base import FIRST_ID, MISSING, Fitted
from fwfm_keras.fields.vocabulary import WithVocabulary
from fwfm_keras.layout import FieldLayout


def layout_of(fields: Sequence[Fitted], digests: Mapping[str, str] | None = None) -> FieldLayout:
    parts = [part for field in fields for part in field.parts()]
    return FieldLayout(
        {part.name: FIRST_ID + part.size for part in parts},
        {part.name: part.length for part in parts},
        has_values=any(field.has_values for field in fields),
        bias=[part.name for part in parts if part.bias],
        shared={part.name: part.shares for part in parts if part.shares},
        attended={part.name: part.attends for part in parts if part.attends},
        dense=[part.name for part in parts if part.dense],
        digests=digests,
    )


def digests_of(fields: Sequence[Fitted]) -> dict[str, str]:
    """Hashes what each field has learned and trained weights depend on: tokens, edges or scales.

    Saved models hold these hashes, so they must never change.
    """
    digests = {}
    for field in fields:
        meaning: Any = field.tokens if isinstance(field, WithVocabulary) else [*field.vocabulary()]
        if field.is_inherited:
            others = set(Fitted.model_fields)
            meaning = field.model_dump(mode="json", exclude=others, exclude_defaults=True)
        if meaning:
            text = json.dumps(meaning, sort_keys=True)
            digests[field.name] = hashlib.sha256(text.encode()).hexdigest()[:16]
    return digests


def slots_of(fields: Sequence[Fitted]) -> dict[str, np.ndarray]:
    """Returns each field's columns in the matrix of ids."""
    lengths = [sum(part.length for part in field.parts()) for field in fields]
    columns = np.split(np.arange(sum(lengths)), np.cumsum(lengths)[:-1])
    return {field.name: own for field, own in zip(fields, columns, strict=True)}


def keys_of_rows(fields: Sequence[Fitted], layout: FieldLayout) -> list[tuple[str, str | int]]:
    """Does the work of `FieldEncoder.row_keys`."""
    parts = {part.name: (field, part) for field in fields for part in field.parts()}
    with_rows = (parts[name] for name in layout.names if name not in layout.shared)
    return [
        (part.name, label)
        for field, part in with_rows
        for label in (*range(FIRST_ID), *field.labels(part))
    ]


def blank_slots(fields: Sequence[Fitted]) -> tuple[np.ndarray, np.ndarray]:
    """Returns one row of ids and one of values, in which each of the fields is blank."""
    parts = (part for field in fields for part in field.parts())
    is_first = np.concatenate([np.arange(part.length) == 0 for part in parts])
    return MISSING * is_first.astype(np.int32), is_first.astype(np.float32)


def check_names(fields: Sequence[Fitted]) -> None:
    names = collections.Counter(part.name for field in fields for part in field.parts())
    if clashes := [name for name, count in names.items() if count > 1]:
        raise InputError(f"Two fields would be named {clashes[0]!r}. Rename one column.")
