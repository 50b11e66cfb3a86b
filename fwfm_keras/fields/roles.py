"""What each column is needed for: in serving, only in training, or to recognise a row."""

from collections.abc import Mapping

from fwfm_keras.data import ColumnType
from fwfm_keras.errors import InputError
from fwfm_keras.fields.base import Field
from fwfm_keras.fields.inputs import input_columns
from fwfm_keras.fields.joint import identifying


def serving_columns(fields: Mapping[str, Field]) -> dict[str, ColumnType]:
    """Says how to read each column, without those that only bias fields read."""
    read = {column for name, own in fields.items() if not own.is_bias for column in own.reads(name)}
    return {column: kind for column, kind in input_columns(fields).items() if column in read}


def row_columns(fields: Mapping[str, Field]) -> list[str]:
    """Names the columns by which target statistics know a row, with or without its bias columns."""
    return identifying(serving_columns(fields))


def check_bias_columns(fields: Mapping[str, Field]) -> None:
    """Refuses a combination that would make serving ask for a bias field's column after all."""
    single = {name: own for name, own in fields.items() if not own.is_joint}
    training_only = input_columns(single).keys() - serving_columns(single).keys()
    for name, field in fields.items():
        if not field.is_bias and (found := training_only.intersection(field.reads(name))):
            raise InputError(
                f"The field {name!r} reads {min(found)!r}, which has `bias: true` and so is not "
                "known in serving. Remove it from `of`."
            )
