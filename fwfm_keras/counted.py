"""Keeps the rows that target statistics have counted out of Keras's validation.

Their labels are in the statistics of the training rows, so a model can learn them. Only the encoder
knows which rows it has counted, and only `fit` knows which rows validate. So the encoder marks
those rows in its result, where the mark survives any slicing, shuffling and saving.
"""

from typing import Any

import keras
import numpy as np

from fwfm_keras.errors import InputError

# A counted row has this value in place of 1, in the first slot of each statistic.
MARK = 1 + 2**-20
# Fewer marks than this come from new rows that happen to repeat the inputs of counted ones.
_LEAST_FRACTION, _FEWEST_ROWS = 0.99, 20

_MESSAGE = (
    "The encoder's target statistics have counted the validation rows, so their labels would leak "
    "into training and the validation metrics would be too good. Split the rows first, and call "
    "`adapt` on the training rows only. If you did so, and the validation rows only repeat the "
    "inputs of training rows, encode them with `encoder.for_serving()`."
)


def refuse_counted(inputs: Any) -> None:
    """Raises `InputError` if these encoded validation rows are marked as counted."""
    if not isinstance(inputs, dict) or "values" not in inputs:
        return
    values = keras.ops.convert_to_numpy(inputs["values"][:4096])
    if len(values) >= _FEWEST_ROWS and np.mean(values == MARK, axis=0).max() >= _LEAST_FRACTION:
        raise InputError(_MESSAGE)
