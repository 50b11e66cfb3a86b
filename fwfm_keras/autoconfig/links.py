"""Chooses the fields that have a part of their own in the model: bias fields and histories."""

import dataclasses
from collections.abc import Mapping

import pyarrow.compute as pc

from fwfm_keras.autoconfig import names
from fwfm_keras.autoconfig.names import is_named, words_of
from fwfm_keras.autoconfig.readings.base import FEW, Reading, fraction
from fwfm_keras.autoconfig.survey import Column, Survey
from fwfm_keras.errors import InputError
from fwfm_keras.fields import Categorical, Hashed, MultiCategorical
from fwfm_keras.fields.base import ColumnKind

MOST_POSITIONS = 200
# The fraction of a list's items that the other field must have too.
_LEAST_COMMON = 0.8


def as_bias(column: Column, reading: Reading) -> Reading:
    """Makes a column a bias field. Each position has an effect of its own, unless they are many."""
    if column.problem or len(column.values) + bool(column.blanks) < 2:
        raise InputError(f"The column {column.name!r} cannot be a bias field: {reading.reason}.")
    is_few = len(column.values) <= MOST_POSITIONS and reading.items is None
    field = Categorical() if is_few or not isinstance(reading.field, ColumnKind) else reading.field
    reason = "a bias field, which only training reads"
    return reading._replace(field=dataclasses.replace(field, bias=True), reason=reason)


def find_shares(log: Survey, readings: Mapping[str, Reading]) -> dict[str, Reading]:
    """Lets each list of another field's tokens, such as earlier ads, share its embeddings."""
    owners = [
        log.columns[name]
        for name, one in readings.items()
        if isinstance(one.field, Categorical | Hashed)
        and not one.field.is_bias
        and len(log.columns[name].values) > FEW
    ]
    found = {}
    for name, one in readings.items():
        if isinstance(one.field, MultiCategorical) and not one.field.is_bias:
            likeness = {owner.name: _likeness(name, one, owner) for owner in owners}
            if any(likeness.values()):
                best = max(likeness, key=likeness.__getitem__)
                field = dataclasses.replace(one.field, share=best)
                reason = f"{one.reason}; its items are values of {best!r}"
                found[name] = one._replace(field=field, reason=reason)
    return found


def _likeness(name: str, reading: Reading, owner: Column) -> float:
    """Returns 0 unless a list's items are the owner's tokens, and then more for a better fit."""
    if reading.items is None or not len(reading.items):
        return 0.0
    if pc.is_in(reading.items, owner.values).true_count < _LEAST_COMMON * len(reading.items):
        return 0.0
    distinct = reading.items.unique()
    covered = pc.is_in(distinct, owner.values).true_count / len(owner.values)
    is_related = bool(_stems(name) & _stems(owner.name))
    # Any two things that are numbered from 1 have tokens in common, so their names must agree too.
    if fraction(distinct, r"^\d{1,7}$") > 0.5 and not is_related:
        is_history = is_named(name, names.HISTORY) and is_named(owner.name, names.ITEM)
        return covered * is_history
    return covered + is_related


def _stems(name: str) -> set[str]:
    return {word.removesuffix("s") for word in words_of(name).split()} - {"id"}
