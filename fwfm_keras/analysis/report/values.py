"""Describes the value that a field has in a row, for a reader."""

import numpy as np
import pyarrow as pa

from fwfm_keras.analysis.slicing import BLANK
from fwfm_keras.fields import Fitted


def is_in(rows: pa.Table, field: Fitted) -> bool:
    """Whether the rows have a field's columns. They may lack those of a bias field."""
    return set(field.sources) <= set(rows.column_names)


def described(rows: pa.Table, field: Fitted, row: int) -> str:
    """Returns the field's cells in a row, as text."""
    return ", ".join(_text(rows[column][row].as_py()) for column in field.sources)


def _text(cell: str | float | list[float] | None) -> str:
    if isinstance(cell, list):
        known = np.count_nonzero(~np.isnan(np.array(cell, float)))
        return f"{len(cell):,} numbers" if known else BLANK
    if isinstance(cell, float):
        return BLANK if np.isnan(cell) else f"{cell:g}"
    return cell or BLANK
