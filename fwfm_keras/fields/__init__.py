"""Fields declare how columns become ids; the encoder applies them."""

from fwfm_keras.fields.kinds import (
    Bucketized,
    Categorical,
    Field,
    Hashed,
    MultiCategorical,
    Numeric,
    Timestamp,
)

__all__ = [
    "Bucketized",
    "Categorical",
    "Field",
    "Hashed",
    "MultiCategorical",
    "Numeric",
    "Timestamp",
]
