"""Makes sure that Keras trains on the rows that target statistics have counted, and only on those.

A statistic keeps a row's label away from that row only if the encoder recognises the row. And the
labels of all counted rows reach the training rows, so none of them can validate. Only the encoder
knows which rows it has counted, and only `fit` knows how they are used. So the encoder marks its
result, where the marks survive any slicing, shuffling and saving.
"""

from typing import Any

import keras
import numpy as np

from fwfm_keras.errors import InputError

# These take the place of 1 in the first slot of each statistic. An export's encoder marks nothing.
COUNTED_MARK, NEW_MARK = 1 + 2**-20, 1 - 2**-20
# A new row that repeats the inputs of a counted one is marked as counted, so a few are normal.
_MOST_COUNTED_IN_VALIDATION, _MOST_NEW_IN_TRAINING = 0.99, 0.01
_FEWEST_ROWS, _SAMPLE_ROWS = 20, 4096

_COUNTED_VALIDATION = (
    "The encoder's target statistics have counted the validation rows, so their labels would leak "
    "into training and the validation metrics would be too good. Split the rows first, and call "
    "`adapt` on the training rows only. If you did so, and the validation rows only repeat the "
    "inputs of training rows, encode them with `encoder.for_serving()`."
)
_NEW_TRAINING = (
    "The encoder's target statistics do not recognise {:.0%} of the training rows. If you changed "
    "a column after `adapt`, these rows would see their own labels. Call `adapt` on exactly the "
    "rows that you train on. If `adapt` has seen none of them, use `encoder.for_serving()`."
)


def check_marks(training: Any, validation: Any) -> None:
    """Raises `InputError` if these encoded rows would let a label leak. Either may be None."""
    if _fraction(validation, COUNTED_MARK) > _MOST_COUNTED_IN_VALIDATION:
        raise InputError(_COUNTED_VALIDATION)
    if (new := _fraction(training, NEW_MARK)) > _MOST_NEW_IN_TRAINING:
        raise InputError(_NEW_TRAINING.format(new))


def _fraction(inputs: Any, mark: float) -> float:
    if not isinstance(inputs, dict) or len(values := inputs.get("values", ())) < _FEWEST_ROWS:
        return 0.0
    values = keras.ops.convert_to_numpy(values[:: max(1, len(values) // _SAMPLE_ROWS)])
    is_statistic = np.isin(values, [COUNTED_MARK, NEW_MARK]).all(axis=0)
    return np.mean(values[:, is_statistic] == mark) if is_statistic.any() else 0.0
