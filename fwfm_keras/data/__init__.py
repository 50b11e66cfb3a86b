"""Files and tables as typed Arrow batches."""

from fwfm_keras.data.batches import to_batches
from fwfm_keras.data.columns import Columns, ColumnType, ListColumn
from fwfm_keras.data.generate import PLANTED_PAIRS, click_fields, generate_clicks
from fwfm_keras.data.options import ReadOptions
from fwfm_keras.data.tokens import WHOLE_NUMBER

__all__ = [
    "PLANTED_PAIRS",
    "WHOLE_NUMBER",
    "ColumnType",
    "Columns",
    "ListColumn",
    "ReadOptions",
    "click_fields",
    "generate_clicks",
    "to_batches",
]
