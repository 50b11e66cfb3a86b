"""Fields declare how columns become ids; the encoder applies them."""

from fwfm_keras.fields.counting import count_keys, count_table
from fwfm_keras.fields.encoder import FieldEncoder
from fwfm_keras.fields.kinds import (
    MISSING,
    UNSEEN,
    Bucketized,
    Categorical,
    Field,
    Hashed,
    MultiCategorical,
    Numeric,
    Timestamp,
)

__all__ = [
    "MISSING",
    "UNSEEN",
    "Bucketized",
    "Categorical",
    "Field",
    "FieldEncoder",
    "Hashed",
    "MultiCategorical",
    "Numeric",
    "Timestamp",
    "count_keys",
    "count_table",
]
