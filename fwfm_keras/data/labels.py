"""Reads binary labels in their usual spellings, and the targets of a regression."""

import contextlib
import reprlib
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fwfm_keras.data.columns import BadCell, refuse
from fwfm_keras.data.numbers import BLANKS, to_numbers
from fwfm_keras.data.tokens import to_tokens

_SPELLINGS = {
    **dict.fromkeys(("true", "t", "yes", "y"), "1"),
    **dict.fromkeys(("false", "f", "no", "n"), "0"),
}
_NEGATIVES = ("0", "-1")
_BLANKS = ("", "nan")
BLANK_LABEL = "the label is blank. Remove the row, or fill it in."


class BinaryLabels:
    """Turns a log's labels into 0 and 1. It remembers the negative class, to refuse a third.

    With `takes_rates`, it also lets a number between 0 and 1 through.
    """

    def __init__(self, positive: str | None = None, takes_rates: bool = False) -> None:
        self._named, self._takes_rates = positive, takes_rates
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

    def or_rates(self) -> "BinaryLabels":
        """Returns a new reader that takes rates too, unless the positive class has a name."""
        return BinaryLabels(self._named, takes_rates=self._named is None)

    def _classify(self, token: str) -> float:
        label, shown = meaning(token), reprlib.repr(token)
        if label in _BLANKS:
            raise ValueError(BLANK_LABEL)
        if label == self._positive:
            return True
        if self._takes_rates and is_rate(label):
            return float(label)
        if self._named is None and label not in _NEGATIVES:
            raise ValueError(
                f"the label {shown} is not 0/1, -1/1, true/false or yes/no. If there are two "
                "classes, name the positive one in `data.positive_label`. If it counts clicks, "
                "name the impressions in `data.trials`, or in `data.weight` if it is a rate. To "
                "predict a quantity, set `model.task: regression`."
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
    refuse(pc.is_nan(numbers), values, BLANK_LABEL)
    return numbers


def are_blank(cells: pa.Array) -> np.ndarray:
    """Finds the cells of a token or number column that hold no label, such as `NULL`."""
    if pa.types.is_floating(cells.type):
        return np.isnan(cells)
    return np.asarray(pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(cells)), pa.array(BLANKS)))


def with_blanks(
    reader: Callable[[pa.Array], pa.Array], cells: pa.Array, skipped: np.ndarray
) -> np.ndarray:
    """Reads the labels in the cells that are not `skipped`, and gives NaN for those that are."""
    rows, labels = np.flatnonzero(~skipped), np.full(len(cells), np.nan, np.float32)
    try:
        labels[rows] = reader(cells.take(rows))
    except BadCell as error:
        raise BadCell(int(rows[error.row]), str(error)) from None
    return labels


def is_rate(token: str) -> bool:
    """Says whether a label is a number between 0 and 1, and is neither of them."""
    with contextlib.suppress(ValueError):
        return 0 < float(meaning(token)) < 1
    return False


def meaning(token: str) -> str:
    """Returns one spelling for each class. `Yes`, `+1` and `1.00` are all `1`."""
    text = token.strip().casefold()
    with contextlib.suppress(ValueError):
        return f"{float(text.replace(',', '.').replace('−', '-')) + 0:.17g}"  # noqa: RUF001
    return _SPELLINGS.get(text, text)
