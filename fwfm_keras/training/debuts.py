"""Finds the ids that were new at some time in a log, which show what the next new ids will be like.

New ads may get a little trial traffic each, or as much as they earn. The average new row is then
very different, and only the times can tell the two apart.
"""

from collections.abc import Callable, Iterable

import numpy as np

from fwfm_keras.fields import FIRST_ID, FieldEncoder, Fitted
from fwfm_keras.fields.vocabulary import WithVocabulary

# A row's age is the fraction of the rows that are later. An id is new for this long after its
# first row. One whose first row is older than `_OLDEST` may have been there before the log began.
_NEW_FOR, _OLDEST = 0.05, 0.8
_FEWEST_NEW_IDS = 30

# Each call starts a pass over the rows, in pieces of their ids and their ages.
Passes = Callable[[], Iterable[tuple[np.ndarray, np.ndarray]]]


def has_vocabulary(field: Fitted) -> bool:
    """Whether a value can be out of the field's vocabulary. A hashed field has none."""
    return isinstance(field, WithVocabulary) and field.names_values


def new_fractions(encoder: FieldEncoder, passes: Passes) -> dict[str, np.ndarray]:
    """Returns, for each id of each vocabulary, the fraction of its rows in which it was new.

    Lists are left out, and so is a field in which too few ids were ever new.
    """
    slots, sizes = encoder.slots, np.repeat(encoder.layout.sizes, encoder.layout.lengths)
    fields = {
        own.name: slots[own.name][0]
        for own in filter(has_vocabulary, encoder.fitted)
        if len(slots[own.name]) == 1
    }
    first_ages = {name: np.zeros(sizes[slot]) for name, slot in fields.items()}
    for ids, ages in passes():
        for name, slot in fields.items():
            np.maximum.at(first_ages[name], ids[:, slot], ages)
    # With a few coarse times, even the earliest rows have a low age.
    oldest = min([_OLDEST, *(own.max() for own in first_ages.values())])

    counts = {
        name: np.zeros((len(own), 2), np.int32)
        for name, own in first_ages.items()
        if np.sum(own[FIRST_ID:] < oldest) >= _FEWEST_NEW_IDS
    }
    for ids, ages in passes() if counts else ():
        for name, own in counts.items():
            column = ids[:, fields[name]]
            first = first_ages[name].take(column)
            is_new = (first < oldest) & (ages >= first - _NEW_FOR) & (column >= FIRST_ID)
            np.add.at(own.reshape(-1), 2 * column + is_new, np.int32(1))
    return {name: own[:, 1] / np.maximum(own.sum(axis=1), 1) for name, own in counts.items()}
