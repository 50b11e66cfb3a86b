"""How well the fields covered the validation rows, to compare new rows with."""

from typing import Any, Self

import pydantic

from fwfm_keras.data import reservoir, to_batches
from fwfm_keras.fields import FieldEncoder

SAMPLE_ROWS = 10_000


class Coverage(pydantic.BaseModel, frozen=True):
    """Records how often each field was out-of-vocabulary, blank or cut in some rows.

    It holds no value from the rows.

    Attributes:
        rows: the number of rows that were measured.
        fields: for each field of the layout, the fractions `unseen`, `blank` and `cut`.

    Example:
        >>> encoder = fk.FieldEncoder({"site": fk.Categorical(1)})
        >>> encoder.adapt({"site": ["a", "b"]})
        >>> fk.serving.Coverage.of(encoder, {"site": ["a", "b", "new", ""]}).fields
        {'site': {'blank': 0.25, 'unseen': 0.25, 'cut': 0.0}}
    """

    rows: int
    fields: dict[str, dict[str, float]]

    @classmethod
    def of(cls, encoder: FieldEncoder, data: Any) -> Self:
        """Measures a random sample of rows that the encoder was not adapted to."""
        sample, _ = reservoir(to_batches(data, encoder.columns), SAMPLE_ROWS)
        return cls(rows=len(sample), fields=encoder.coverage(sample).to_dict("index"))
