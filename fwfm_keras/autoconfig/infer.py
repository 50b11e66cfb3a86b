"""Infers a configuration from the data."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fwfm_keras.autoconfig.bookkeeping import find_deliveries, find_weight
from fwfm_keras.autoconfig.draft import Advice, Draft
from fwfm_keras.autoconfig.guess import choose_reading
from fwfm_keras.autoconfig.hints import find_doubtful_blanks, find_hints
from fwfm_keras.autoconfig.label import LabelReader, with_column_names
from fwfm_keras.autoconfig.leaks import by_presence, check_leak, find_ratios
from fwfm_keras.autoconfig.links import as_bias, find_shares
from fwfm_keras.autoconfig.outcomes import Outcome, later_labels, primary_outcome
from fwfm_keras.autoconfig.readings.base import Reading
from fwfm_keras.autoconfig.readings.lists import are_grouped_digits
from fwfm_keras.autoconfig.readings.quantities import NumberStyle
from fwfm_keras.autoconfig.resolution import refine_quantities
from fwfm_keras.autoconfig.split import Split, choose_split, given_column
from fwfm_keras.autoconfig.survey import Survey, survey
from fwfm_keras.autoconfig.target_stats import choose_statistics
from fwfm_keras.autoconfig.trial import Trial
from fwfm_keras.data import ReadOptions, column_names, find_files
from fwfm_keras.data.batches import memory_chunks
from fwfm_keras.data.columns import Chunk, simplify
from fwfm_keras.data.formats import file_chunks
from fwfm_keras.data.header import NoHeader
from fwfm_keras.data.limits import MAX_FIELDS
from fwfm_keras.data.sparse import ROLES
from fwfm_keras.errors import InputError

_FEWEST_ROWS_FOR_A_TRIAL = 500


def infer(
    data: Any,
    label: str | Sequence[str],
    *,
    task: str | None = None,
    positive_label: str | None = None,
    time: str | None = None,
    group: str | None = None,
    weight: str | None = None,
    trials: str | None = None,
    bias: str | Sequence[str] = (),
    options: ReadOptions | None = None,
    target_stats: bool = True,
) -> Draft:
    """Reads the data once, and chooses a field for each column or a reason to leave it out.

    Args:
        data: a file, folder or glob, a list of those, or anything that `fk.data.to_batches` takes.
        label: the label's column. For a file with no header, give its position counted from 0, or
            any name if only one column is binary. Several labels give one model, in which a label
            is `given` the earlier one that it follows.
        task: "binary" or "regression". By default it is regression if the label is a number that
            has many values.
        positive_label: the label that means a click, if that is not 1, true or yes.
        time: the column that says when each row happened, or "" for none. By default it is found.
        group: the column of requests or sessions, or "" for none. By default it is found.
        weight: the column of sample weights, or "" for none. By default it is found.
        trials: the column of impressions in an aggregated log, or "" for none. By default it is
            found, if its name and the label's are the usual ones.
        bias: the columns to make bias fields, such as the position.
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
    first, *more = _as_names(label) or [""]
    _check_choices(task, positive_label, trials, weight, [first, *more])
    options = (options or ReadOptions()).model_copy(update={"label": first})
    source, options, chunks = _open(data, options)
    reader = LabelReader(source, options, task, positive_label, trials or weight)
    log = survey(reader.read(chunks))
    if not log.rows:
        raise InputError(f"{source} has no rows.")
    others = (column for name, column in log.columns.items() if name != reader.name)
    style = NumberStyle(options.decimal, reader.first.delimiter)
    style = style.learned(filter(are_grouped_digits, others))
    outcome = primary_outcome(log, reader, style, trials, weight)
    # In a file with no header, the column at position 3 is named c3.
    more = [f"c{name}" if f"c{name}" in (options.columns or ()) else name for name in more]
    later = later_labels(log, more, reader, style, outcome)
    task, labels, totals = outcome

    readings = {
        name: choose_reading(one, labels, log, style, are_totals=bool(totals))
        for name, one in log.columns.items()
    }
    roles = {ROLES[name]: name for name in readings if reader.first.has_entries and name in ROLES}
    if group is None:  # Totals that are sorted by a column would look like its sessions.
        group = "" if totals else roles.get("group")
    split = choose_split(log, readings, labels, time, group, source)
    unused = {name: f"the {role} of a row" for role, name in roles.items()} | split.unused
    if totals:
        unused[totals.column] = "the number of trials in a row"
        weight = totals.column if totals.are_rates else ""
    elif weight is None:
        weight = roles.get("weight") or find_weight(log, labels)
    if weight := given_column(weight or "", log, source):
        unused.setdefault(weight, "the weight of a row")
    biased = [str(given_column(name, log, source)) for name in filter(None, _as_names(bias))]
    biases = {name: as_bias(log.columns[name], readings[name]) for name in biased}
    if taken := biases.keys() & {weight, split.time, split.group, totals and totals.column}:
        raise InputError(f"The column {taken.pop()!r} has another role, so it cannot be a bias.")
    # The split reads the time with its field's format, so that field must stay.
    suspects = {name: reading for name, reading in readings.items() if name != split.time}
    readings |= _without_leaks(log, suspects, outcome, [own.labels for own in later.values()])
    readings |= {name: Reading(None, reason) for name, reason in unused.items()}
    for name in find_deliveries(log, readings, labels, split.time):
        readings[name] = Reading(None, "it only tells rows from their copies, as a batch's id does")
    readings |= biases
    readings |= find_shares(log, readings)
    refined, statistics = _try_out(log, readings, outcome, split, reader.name, target_stats)
    readings |= refined

    advice = [
        Advice(name, *readings[name][:2], len(column.values), column.blanks / log.rows)
        for name, column in log.columns.items()
    ]
    draft = Draft(
        advice,
        log.rows,
        options.model_copy(update={"label": reader.name}),
        task,
        positive_label,
        split.time,
        split.group,
        weight,
        statistics[: max(MAX_FIELDS - sum(bool(one.field) for one in advice), 0)],
        later,
        trials=totals.column if totals and not totals.are_rates else None,
        rates=bool(totals and totals.are_rates),
        hints=[
            *find_hints(log, readings, reader, outcome),
            *find_doubtful_blanks(later, reader.name, outcome, split.times),
        ],
    )
    if all(field.is_bias for field in draft.fields.values()):
        reasons = "".join(f"\n  {one.name!r}: {one.reason}" for one in advice[:20])
        raise InputError(f"{source} has no column to train on.{reasons}")
    if len(draft.fields) > MAX_FIELDS:
        raise InputError(f"{source} has more useful columns than the limit of {MAX_FIELDS:,}.")
    return draft


def _as_names(names: str | Sequence[str]) -> list[str]:
    return list(map(str, names)) if isinstance(names, list | tuple) else [str(names)]


def _check_choices(
    task: str | None,
    positive: str | None,
    trials: str | None,
    weight: str | None,
    labels: list[str],
) -> None:
    if not all(labels) or len(set(map(simplify, labels))) < len(labels):
        raise InputError("`data.label` needs a column, or several different ones.")
    if trials and (weight or positive or task == "regression"):
        raise InputError(
            "`data.trials` is for counts of clicks, so it cannot go with `data.weight`, "
            "`data.positive_label` or `model.task: regression`."
        )


def _try_out(
    log: Survey,
    readings: dict[str, Reading],
    outcome: Outcome,
    split: Split,
    label: str,
    with_statistics: bool,
) -> tuple[dict[str, Reading], list[Advice]]:
    """Returns the better readings and the target statistics that a trial finds."""
    labels, is_binary = outcome.labels, outcome.task == "binary"
    if outcome.totals:
        log, readings, labels, split = outcome.totals.expand(log, readings, split)
    if len(labels) < _FEWEST_ROWS_FOR_A_TRIAL:
        return {}, []
    trial = Trial(log, readings, labels, is_binary, split)
    for name, reading in readings.items():
        if reading.field and reading.field.is_bias:  # It counts in the trial, but is no candidate.
            trial.effects.pop(name, None)
    refined = refine_quantities(log, readings, trial)
    if not (with_statistics and is_binary):
        return refined, []
    return refined, choose_statistics(log, readings | refined, trial, label)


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
    log: Survey, readings: dict[str, Reading], outcome: Outcome, later: list[np.ndarray]
) -> dict[str, Reading]:
    numbers = {name: one.numbers for name, one in readings.items() if one.numbers is not None}
    ratios, checked = find_ratios(numbers, outcome.labels), dict(readings)
    for name in [name for name, one in readings.items() if one.field]:
        column, own = log.columns[name], numbers.get(name)
        if outcome.totals:
            verdicts = [outcome.totals.check_leak(column, own)]
            verdicts += [by_presence(column, labels, is_binary=False) for labels in later]
        else:
            is_binary = outcome.task == "binary"
            verdicts = [check_leak(column, own, one, is_binary) for one in (outcome.labels, *later)]
        # A rare label makes many a column suspect, so only a sure verdict on it counts.
        leaks = (verdict for verdict in verdicts if verdict and verdict.is_leak)
        verdict = ratios.get(name) or next(leaks, verdicts[0])
        if verdict and verdict.is_leak:
            checked[name] = Reading(None, verdict.reason)
        elif verdict:
            checked[name] = readings[name]._replace(reason=verdict.reason)
    return checked
