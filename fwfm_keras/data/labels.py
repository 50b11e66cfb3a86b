"""Reads binary labels in their usual spellings, and the targets of a regression."""

import contextlib
import reprlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fwfm_keras.data.columns import BadCell, refuse
from fwfm_keras.data.numbers import to_numbers
from fwfm_keras.data.tokens import to_tokens

_SPELLINGS = {
    **dict.fromkeys(("true", "t", "yes", "y"), "1"),
    **dict.fromkeys(("false", "f", "no", "n"), "0"),
}
_NEGATIVES = ("0", "-1")
_BLANKS = ("", "nan")
_BLANK_LABEL = "the label is blank. Remove the row, or fill it in."


class BinaryLabels:
    """Turns a log's labels into 0 and 1. It remembers the negative class, to refuse a third."""

    def __init__(self, positive: str | None = None) -> None:
        self._named = positive
        self._positive = "1" if positive is None else meaning(positive)
        self._negative: str | None = None

    def __call__(self, values: pa.Array) -> pa.Array:
        encoded = to_tokens(values).dictionary_encode()
        classes = []
        for code, token in enumerate(encoded.dictionary.to_pylist()):
            try:
                classes.append(self._classify(token))
            except ValueError as error:
                raise BadCell(pc.index(encoded.indices, code).as_py(), str(error)) from None
        return pa.array(np.array(classes, np.float32)).take(encoded.indices)

    def _classify(self, token: str) -> bool:
        label, shown = meaning(token), reprlib.repr(token)
        if label in _BLANKS:
            raise ValueError(_BLANK_LABEL)
        if label == self._positive:
            return True
        if self._named is None and label not in _NEGATIVES:
            raise ValueError(
                f"the label {shown} is not 0/1, -1/1, true/false or yes/no. If there are two "
                "classes, name the positive one in `data.positive_label`. To predict a quantity, "
                "set `model.task: regression`."
            )
        if self._negative not in (None, label):
            raise ValueError(
                f"the label {shown} is a third class, beside the positive {self._positive!r} "
                f"and the negative {self._negative!r}."
            )
        self._negative = label
        return False


def to_targets(values: pa.Array, decimal: str | None = None) -> pa.Array:
    """Converts the labels of a regression to numbers, and refuses a blank one."""
    numbers = to_numbers(values, decimal)
    refuse(pc.is_nan(numbers), values, _BLANK_LABEL)
    return numbers


def meaning(token: str) -> str:
    """Returns one spelling for each class. `Yes`, `+1` and `1.00` are all `1`."""
    text = token.strip().casefold()
    with contextlib.suppress(ValueError):
        return f"{float(text.replace(',', '.').replace('−', '-')) + 0:.17g}"  # noqa: RUF001
    return _SPELLINGS.get(text, text)
