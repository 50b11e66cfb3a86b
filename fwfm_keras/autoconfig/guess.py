"""Chooses the reading of a column that fits its values and predicts the label best."""

import numpy as np

from fwfm_keras.autoconfig import names
from fwfm_keras.autoconfig.names import is_named
from fwfm_keras.autoconfig.readings import lists, quantities, times, vectors
from fwfm_keras.autoconfig.readings.base import FEW, Reading
from fwfm_keras.autoconfig.readings.quantities import NumberStyle
from fwfm_keras.autoconfig.survey import Column, Survey
from fwfm_keras.fields import Categorical, Hashed

_MOST_IDS = 1_000_000
# Above this, the distinct values of a column might not fit in memory while they are counted.
_MOST_COUNTED_ROWS = 30_000_000


def choose_reading(
    column: Column, labels: np.ndarray, log: Survey, style: NumberStyle, are_totals: bool
) -> Reading:
    """Tries the readings from the one that is hardest to fit by chance. Any column fits as ids."""
    if column.problem:
        return Reading(None, column.problem)
    if column.vector_sizes:
        return vectors.as_vector(column)
    if len(column.values) + bool(column.blanks) < 2:
        return Reading(None, "the same in every row" if len(column.values) else "always blank")
    if is_named(column.name, names.STORED_INDEX):
        return Reading(None, "named like the index of a DataFrame")
    if are_totals and is_named(column.name, names.ENTITY) and log.is_row_id(column):
        return Reading(Categorical(), "each value has one row, which sums up its trials")
    if column.has_entries:
        return lists.as_entries(column) or _as_ids(column, None, log)
    if not column.has_lists and (reading := times.as_time(column, log)):
        return reading
    if lists.are_grouped_digits(column):
        numbers = quantities.read_numbers(column, style)
        if numbers is not None:
            quantity = quantities.as_quantity(column, numbers, labels, log)
            return quantity or _as_ids(column, numbers, log)
        if reading := quantities.as_spoilt_quantity(column, style, labels, log):
            return reading
    return lists.as_list(column, labels) or _as_ids(column, None, log)


def _as_ids(column: Column, numbers: np.ndarray | None, log: Survey) -> Reading:
    if log.is_row_id(column):
        return Reading(None, "like a row id, its values hardly ever repeat", numbers)
    if column.has_large_floats:
        return Reading(None, "ids, but as floats too large to tell one from the next", numbers)
    if not column.is_counted and log.rows > _MOST_COUNTED_ROWS:
        return Reading(Hashed(_MOST_IDS), "too many values for a vocabulary", numbers)
    if not column.is_counted:
        # Hashing would give each rare value a vector of its own, and those overfit.
        return Reading(Categorical(max_size=_MOST_IDS), "its most frequent values get ids", numbers)
    if numbers is None:
        return Reading(Categorical())
    is_few = len(column.values) <= FEW
    reason = "few numbers, each learned by itself" if is_few else "numbers that look like ids"
    return Reading(Categorical(), reason, numbers)
