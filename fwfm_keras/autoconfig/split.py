"""Chooses `data.time` and `data.group`, which decide the rows that are held out."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fwfm_keras.autoconfig import names
from fwfm_keras.autoconfig.event_time import find_time
from fwfm_keras.autoconfig.groups import find_groups
from fwfm_keras.autoconfig.names import is_named
from fwfm_keras.autoconfig.readings.base import Reading
from fwfm_keras.autoconfig.survey import Survey
from fwfm_keras.data.columns import find_columns
from fwfm_keras.errors import InputError
from fwfm_keras.fields import Categorical, Hashed, Timestamp


class Split(NamedTuple):
    """The two columns, and the reasons why some columns are of no use in the held-out rows.

    Attributes:
        times: the time of each sampled row, if there is a time column.
    """

    time: str | None
    group: str | None
    unused: dict[str, str]
    times: np.ndarray | None


def choose_split(
    log: Survey,
    readings: Mapping[str, Reading],
    labels: np.ndarray,
    time: str | None,
    group: str | None,
    source: str,
) -> Split:
    """Finds the time and the group, unless they are given. An empty name stands for none."""
    columns, fields = log.columns, {name: one.field for name, one in readings.items()}
    time = time and given_column(time, log, source)
    seconds, numbers = {}, {}
    for name, (field, _, read, _) in readings.items():
        if read is not None and isinstance(field, Timestamp):
            seconds[name] = read
        elif read is not None and (name == time or is_named(name, names.TIME)):
            numbers[name] = columns[name].plain_numbers
    time = find_time(log, seconds, numbers, labels) if time is None else time or None
    if time and time not in seconds and np.isnan(numbers.get(time, np.nan)).mean() > 0.5:
        found = readings[time].reason or "text"
        raise InputError(f"`data.time` needs times or plain numbers. Column {time!r}: {found}.")

    ids = [name for name, field in fields.items() if isinstance(field, Categorical | Hashed)]
    groups = []
    if group != "":
        others = [columns[name] for name in ids if name != time]
        groups = find_groups(log, others, seconds.get(time or ""))
    group = next(iter(groups), None) if group is None else given_column(group, log, source)
    if group and group == time:
        raise InputError("`data.time` and `data.group` must be different columns.")

    reasons = dict.fromkeys(groups, "like a session, each value has a few rows and then is gone")
    if group:
        reasons[group] = "the group, whose rows are held out together"
    if time and time not in seconds:
        reasons[time] = "the time, whose later values training will not have seen"
    return Split(time, group, reasons, (numbers | seconds).get(time or ""))


def given_column(name: str, log: Survey, source: str) -> str | None:
    """Finds the column that the user named. An empty name stands for none."""
    header = list(log.columns)
    return (
        header[find_columns(header, [name], f"Beside the label, {source}")[name]] if name else None
    )
