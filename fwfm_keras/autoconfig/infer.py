"""Infers a configuration from the data."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from fwfm_keras.autoconfig.bookkeeping import find_deliveries, find_weight
from fwfm_keras.autoconfig.draft import Advice, Draft
from fwfm_keras.autoconfig.guess import choose_reading
from fwfm_keras.autoconfig.label import LabelReader, with_column_names
from fwfm_keras.autoconfig.leaks import check_leak, find_ratios
from fwfm_keras.autoconfig.readings.base import Reading
from fwfm_keras.autoconfig.readings.lists import are_grouped_digits
from fwfm_keras.autoconfig.readings.quantities import NumberStyle
from fwfm_keras.autoconfig.resolution import refine_quantities
from fwfm_keras.autoconfig.split import choose_split, given_column
from fwfm_keras.autoconfig.survey import Survey, survey
from fwfm_keras.autoconfig.target_stats import choose_statistics
from fwfm_keras.autoconfig.trial import Trial
from fwfm_keras.data import ReadOptions, column_names, find_files
from fwfm_keras.data.batches import memory_chunks
from fwfm_keras.data.columns import Chunk
from fwfm_keras.data.formats import file_chunks
from fwfm_keras.data.header import NoHeader
from fwfm_keras.data.limits import MAX_FIELDS
from fwfm_keras.data.sparse import ROLES
from fwfm_keras.errors import InputError

_FEWEST_ROWS_FOR_A_TRIAL = 500


def infer(
    data: Any,
    label: str,
    *,
    task: str | None = None,
    positive_label: str | None = None,
    time: str | None = None,
    group: str | None = None,
    weight: str | None = None,
    options: ReadOptions | None = None,
    target_stats: bool = True,
) -> Draft:
    """Reads the data once, and chooses a field for each column or a reason to leave it out.

    Args:
        data: a file, folder or glob, a list of those, or anything that `fk.data.to_batches` takes.
        label: the label's column. For a file with no header, give its position counted from 0, or
            any name if only one column is binary.
        task: "binary" or "regression". By default it is regression if the label is a number that
            has many values.
        positive_label: the label that means a click, if that is not 1, true or yes.
        time: the column that says when each row happened, or "" for none. By default it is found.
        group: the column of requests or sessions, or "" for none. By default it is found.
        weight: the column of sample weights, or "" for none. By default it is found.
        options: how to read a text file.
        target_stats: whether to add the target statistics that lower the loss in held-out rows.

    Returns:
        A `Draft`. Its `fields` are ready for `FieldEncoder`, and `to_yaml` gives a configuration.

    Example:
        >>> log = fk.data.generate_clicks(1000, num_fields=2).assign(version="v1")
        >>> draft = fk.config.infer(log, "click")
        >>> list(draft.fields), draft.left_out
        (['site', 'ad'], {'version': 'the same in every row'})
    """
    options = (options or ReadOptions()).model_copy(update={"label": label})
    source, options, chunks = _open(data, options)
    reader = LabelReader(source, options, task, positive_label)
    log = survey(reader.read(chunks))
    if not log.rows:
        raise InputError(f"{source} has no rows.")
    targets = log.columns.pop(reader.name)
    task, labels = reader.finish(targets.sample.cast(pa.float64()).to_numpy())
    if len(targets.values) < 2:
        raise InputError(f"{source}: the label {reader.name!r} is the same in every row.")

    style = NumberStyle(options.decimal, reader.first.delimiter)
    style = style.learned(filter(are_grouped_digits, log.columns.values()))
    readings = {name: choose_reading(one, labels, log, style) for name, one in log.columns.items()}
    roles = {ROLES[name]: name for name in readings if reader.first.has_entries and name in ROLES}
    group = roles.get("group") if group is None else group
    split = choose_split(log, readings, labels, time, group, source)
    unused = {name: f"the {role} of a row" for role, name in roles.items()} | split.unused
    if weight is None:
        weight = roles.get("weight") or find_weight(log, labels)
    if weight := given_column(weight or "", log, source):
        unused[weight] = "the weight of a row"
    # The split reads the time with its field's format, so that field must stay.
    others = {name: reading for name, reading in readings.items() if name != split.time}
    readings |= _without_leaks(log, others, labels, task == "binary")
    readings |= {name: Reading(None, reason) for name, reason in unused.items()}
    for name in find_deliveries(log, readings, labels, split.time):
        readings[name] = Reading(None, "it only tells rows from their copies, as a batch's id does")

    statistics: list[Advice] = []
    if len(labels) >= _FEWEST_ROWS_FOR_A_TRIAL:
        trial = Trial(log, readings, labels, task == "binary", split)
        readings |= refine_quantities(log, readings, trial)
        if target_stats and task == "binary":
            statistics = choose_statistics(log, readings, trial, reader.name)

    advice = [
        Advice(name, *readings[name][:2], len(column.values), column.blanks / log.rows)
        for name, column in log.columns.items()
    ]
    options = options.model_copy(update={"label": reader.name})
    draft = Draft(
        advice,
        log.rows,
        options,
        task,
        positive_label,
        split.time,
        split.group,
        weight,
        statistics[: max(MAX_FIELDS - sum(bool(one.field) for one in advice), 0)],
    )
    if not draft.fields:
        reasons = "".join(f"\n  {one.name!r}: {one.reason}" for one in advice[:20])
        raise InputError(f"{source} has no column to train on.{reasons}")
    if len(draft.fields) > MAX_FIELDS:
        raise InputError(f"{source} has more useful columns than the limit of {MAX_FIELDS:,}.")
    return draft


def _open(data: Any, options: ReadOptions) -> tuple[str, ReadOptions, Iterator[Chunk]]:
    """Returns a name for the data, the options that read it, and its rows."""
    items = data if isinstance(data, list | tuple) else [data]
    paths = [os.fspath(item) for item in items if isinstance(item, str | os.PathLike)]
    if not paths:
        return "The data", options, memory_chunks(data, None)
    try:
        names = column_names(paths[0], options)
    except NoHeader as error:
        options = with_column_names(paths[0], error.width, options)
        names = column_names(paths[0], options)
    files = dict.fromkeys(file for path in paths for file in find_files(path))
    chunks = (chunk for file in files for chunk in file_chunks(file, names, options))
    return ", ".join(paths), options, chunks


def _without_leaks(
    log: Survey, readings: dict[str, Reading], labels: np.ndarray, is_binary: bool
) -> dict[str, Reading]:
    numbers = {name: one.numbers for name, one in readings.items() if one.numbers is not None}
    ratios, checked = find_ratios(numbers, labels), dict(readings)
    for name in [name for name, one in readings.items() if one.field]:
        verdict = ratios.get(name) or check_leak(
            log.columns[name], numbers.get(name), labels, is_binary
        )
        if verdict and verdict.is_leak:
            checked[name] = Reading(None, verdict.reason)
        elif verdict:
            checked[name] = readings[name]._replace(reason=verdict.reason)
    return checked
