"""The columns that a set of fields reads."""

from collections.abc import Mapping

from fwfm_keras.data import ColumnType, ListColumn
from fwfm_keras.errors import InputError
from fwfm_keras.fields.base import Field


def readers(fields: Mapping[str, Field]) -> dict[str, Field]:
    """Returns each column that a field reads on its own, with that field."""
    return {own.reads(name)[0]: own for name, own in fields.items() if not own.is_joint}


def watched(fields: Mapping[str, Field]) -> list[str]:
    """Names the fields whose coverage shows whether a column has gone wrong.

    New combinations of known values are normal, so a joint field counts only if it has a column
    that no other field reads.
    """
    read = readers(fields).keys()
    return [name for name, own in fields.items() if not own.is_joint or set(own.reads(name)) - read]


def input_columns(fields: Mapping[str, Field]) -> dict[str, ColumnType]:
    """Says how to read each column. One that only a combination has is read as tokens."""
    types = {column: field.column_type for column, field in readers(fields).items()}
    columns = {}
    for name, field in fields.items():
        for column in field.reads(name):
            columns[column] = types.get(column, "token")
            if not field.is_joint and field.column_type != columns[column]:
                raise InputError(f"Two fields read the column {column!r} in different ways.")
            if field.is_joint and isinstance(columns[column], ListColumn):
                raise InputError(
                    f"The field {name!r} needs one value in each row, but the column {column!r} "
                    "holds lists. Remove it from `of`."
                )
    return columns
