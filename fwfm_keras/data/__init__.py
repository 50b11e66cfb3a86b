"""Reads files and tables as typed Arrow batches."""

from fwfm_keras.data.ad_log import generate_ads
from fwfm_keras.data.batches import to_batches
from fwfm_keras.data.click_log import ClickLog, Part
from fwfm_keras.data.columns import Columns, ColumnType, ListColumn, VectorColumn
from fwfm_keras.data.files import find_files
from fwfm_keras.data.generate import PLANTED_PAIRS, click_fields, generate_clicks
from fwfm_keras.data.options import ReadOptions
from fwfm_keras.data.rates import find_rates
from fwfm_keras.data.reader import column_names, read
from fwfm_keras.data.sampling import reservoir
from fwfm_keras.data.splitter import Split
from fwfm_keras.data.tokens import WHOLE_NUMBER

__all__ = [
    "PLANTED_PAIRS",
    "WHOLE_NUMBER",
    "ClickLog",
    "ColumnType",
    "Columns",
    "ListColumn",
    "Part",
    "ReadOptions",
    "Split",
    "VectorColumn",
    "click_fields",
    "column_names",
    "find_files",
    "find_rates",
    "generate_ads",
    "generate_clicks",
    "read",
    "reservoir",
    "to_batches",
]
