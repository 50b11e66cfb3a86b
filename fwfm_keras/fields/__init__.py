"""Fields declare how columns become ids, and the encoder applies them."""

from fwfm_keras.fields.base import (
    FIRST_ID,
    MISSING,
    UNSEEN,
    ColumnKind,
    Encoded,
    Field,
    Fitted,
    Kind,
    Part,
)
from fwfm_keras.fields.counting import count_keys, count_table
from fwfm_keras.fields.encoder import FieldEncoder
from fwfm_keras.fields.kinds.bucketized import Bucketized
from fwfm_keras.fields.kinds.categorical import Categorical
from fwfm_keras.fields.kinds.cross import Cross
from fwfm_keras.fields.kinds.hashed import Hashed
from fwfm_keras.fields.kinds.multi_categorical import MultiCategorical
from fwfm_keras.fields.kinds.numeric import Numeric
from fwfm_keras.fields.kinds.spline import Spline
from fwfm_keras.fields.kinds.target_stats import TargetStats
from fwfm_keras.fields.kinds.timestamp import Timestamp
from fwfm_keras.fields.kinds.vector import Vector
from fwfm_keras.fields.tally import merge_counts

__all__ = [
    "FIRST_ID",
    "MISSING",
    "UNSEEN",
    "Bucketized",
    "Categorical",
    "ColumnKind",
    "Cross",
    "Encoded",
    "Field",
    "FieldEncoder",
    "Fitted",
    "Hashed",
    "Kind",
    "MultiCategorical",
    "Numeric",
    "Part",
    "Spline",
    "TargetStats",
    "Timestamp",
    "Vector",
    "count_keys",
    "count_table",
    "merge_counts",
]
