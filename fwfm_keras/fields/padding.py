"""The integer that fills up lists of ids. A list field drops it wherever the list comes from."""

import dataclasses
from collections.abc import Mapping

from fwfm_keras.data import ListColumn
from fwfm_keras.fields.base import Field
from fwfm_keras.fields.kinds.multi_categorical import MultiCategorical


def with_padding(fields: Mapping[str, Field], padding: int | None) -> dict[str, Field]:
    """Gives this padding to each list field that declares none."""
    return {
        name: dataclasses.replace(own, padding=padding)
        if isinstance(own, MultiCategorical) and own.padding is None and padding is not None
        else own
        for name, own in fields.items()
    }


def paddings(fields: Mapping[str, Field], default: int | None = None) -> dict[str, int]:
    """Returns the padding of each column of lists, if all the fields that read it have the same."""
    found: dict[str, set[int | None]] = {}
    for name, own in fields.items():
        if isinstance(own.column_type, ListColumn):
            declared = getattr(own, "padding", None)
            column = found.setdefault(own.reads(name)[0], set())
            column.add(default if declared is None else declared)
    return {name: one for name, (one, *others) in found.items() if one is not None and not others}
