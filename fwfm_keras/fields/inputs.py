"""The columns that a set of fields reads."""

from collections.abc import Mapping, Sequence

from fwfm_keras.data import Columns, ColumnType, ListColumn, VectorColumn
from fwfm_keras.data.columns import list_names
from fwfm_keras.errors import InputError
from fwfm_keras.fields.base import Field, Fitted
from fwfm_keras.fields.sharing import check_shares


def readers(fields: Mapping[str, Field]) -> dict[str, Field]:
    """Returns each column that a field reads on its own, with the field that decides its type."""
    # The later field wins, so those that can do with either type come first.
    by_need = sorted(fields.items(), key=lambda pair: not pair[1].takes_numbers)
    return {own.reads(name)[0]: own for name, own in by_need if not own.is_joint}


def watched(fields: Mapping[str, Field]) -> list[str]:
    """Names the fields whose coverage shows whether a column has gone wrong.

    New combinations of known values are normal, so a joint field counts only if it has a column
    that no other field reads.
    """
    read = readers(fields).keys()
    return [name for name, own in fields.items() if not own.is_joint or set(own.reads(name)) - read]


def input_columns(fields: Mapping[str, Field]) -> dict[str, ColumnType]:
    """Says how to read each column, and refuses fields that do not fit together.

    A column that only a combination has is read as tokens. One that some fields read as numbers
    and others as tokens is read as numbers.
    """
    check_shares(fields)
    types = {column: field.column_type for column, field in readers(fields).items()}
    for name, field in fields.items():
        if field.is_joint:
            _check_combination(name, fields, types)
        else:
            _check_reading(name, field, types[field.reads(name)[0]])
    columns = (column for name, field in fields.items() for column in field.reads(name))
    return {column: types.get(column, "token") for column in columns}


def fitted_columns(fitted: Sequence[Fitted]) -> dict[str, ColumnType]:
    """Returns `input_columns`, with the length that each vector has turned out to have."""
    columns = input_columns({own.name: own.field for own in fitted})
    for own in fitted:
        if own.column_type != own.field.column_type:
            columns[own.sources[0]] = own.column_type
    return columns


def _check_combination(name: str, fields: Mapping[str, Field], types: Columns) -> None:
    for column in fields[name].reads(name):
        if isinstance(types.get(column), ListColumn | VectorColumn):
            raise InputError(
                f"The field {name!r} needs one value in each row, but the column {column!r} "
                "holds lists. Remove it from `of`."
            )
        sources = fields[column].reads(column) if column in fields else (column,)
        if column not in types and column not in sources:
            raise InputError(
                f"The field {name!r} combines columns, but {column!r} is a field, which reads "
                f"{list_names(sources)}. Name only columns in `of`."
            )


def _check_reading(name: str, field: Field, kind: ColumnType) -> None:
    if field.column_type != kind and not (field.takes_numbers and kind == "number"):
        raise InputError(
            f"Two fields read the column {field.reads(name)[0]!r} in different ways: {name!r} as "
            f"{_described(field.column_type)}, and another as {_described(kind)}. An export has "
            "one input for a column, so give each of them its own column."
        )


def _described(kind: ColumnType) -> str:
    if isinstance(kind, ListColumn):
        return f"lists with the separator {kind.separator!r}"
    if isinstance(kind, VectorColumn):
        return f"vectors of {kind.size} numbers" if kind.size else "vectors of any length"
    return {"token": "text", "number": "numbers"}[kind]
