"""Works out what a log predicts: the task, the trials, and which label follows which."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fwfm_keras import tasks
from fwfm_keras.autoconfig.label import LabelReader
from fwfm_keras.autoconfig.readings.quantities import NumberStyle
from fwfm_keras.autoconfig.split import given_column
from fwfm_keras.autoconfig.survey import Column, Survey
from fwfm_keras.autoconfig.totals import Totals, are_rates, find_totals, given_totals
from fwfm_keras.data.columns import BadCell
from fwfm_keras.data.labels import are_blank, meaning, with_blanks
from fwfm_keras.errors import InputError

# A real log has some conversions that follow no click, as when a user only saw the ad.
_LEAST_FOLLOWING = 0.8


class Outcome(NamedTuple):
    """The primary label's task, its value in each sampled row, and its totals if it has any."""

    task: str
    labels: np.ndarray
    totals: Totals | None = None


class Later(NamedTuple):
    """A label after the first: its settings, their reason, and its sample with NaN for a blank."""

    settings: dict[str, str]
    reason: str
    sample: np.ndarray

    @property
    def labels(self) -> np.ndarray:
        """The sample with 0 for a blank."""
        return np.nan_to_num(self.sample)


def primary_outcome(
    log: Survey, reader: LabelReader, style: NumberStyle, trials: str | None, weight: str | None
) -> Outcome:
    """Takes the primary label out of the survey's columns, and returns what it means."""
    targets, name = log.columns.pop(reader.name), reader.name
    numbers, totals = targets.sample.cast(pa.float64()).to_numpy(), None
    if trials or (reader.may_be_totals and weight and are_rates(numbers)):
        column = log.columns[str(given_column(trials or weight or "", log, reader.source))]
        totals = given_totals(column, name, numbers, style)
    elif reader.may_be_totals and trials is None and not weight:
        totals = find_totals(log, name, numbers, style)
    outcome = (
        Outcome("binary", totals.rates, totals) if totals else Outcome(*reader.finish(numbers))
    )
    if len(targets.values) < 2 and not (totals and totals.clicks.any()):
        raise InputError(f"{reader.source}: the label {name!r} is the same in every row.")
    return outcome


def later_labels(
    log: Survey, names: Sequence[str], reader: LabelReader, style: NumberStyle, outcome: Outcome
) -> dict[str, Later]:
    """Takes the other labels out of the survey's columns. The more frequent ones come first."""
    totals, samples, settings = outcome.totals, {}, {}
    for name in names:
        column = log.columns.pop(str(given_column(name, log, reader.source)))
        task = tasks.get("regression" if totals else outcome.task)
        samples[column.name], settings[column.name] = _read(column, task, reader, style)
    if outcome.task != "binary":
        return {name: Later({}, "", own) for name, own in samples.items()}
    sizes = {reader.name: totals.clicks if totals else outcome.labels}
    sizes |= {name: np.nan_to_num(own) for name, own in samples.items()}
    if totals and totals.are_rates:  # Rates of different trials can only be compared with 0.
        sizes = {name: (own > 0).astype(np.float64) for name, own in sizes.items()}
    found, earlier = {}, {reader.name: sizes[reader.name]}
    for name in sorted(samples, key=lambda name: -sizes[name].sum()):
        given, reason = _condition(sizes[name], earlier, are_totals=bool(totals))
        if totals and totals.are_rates:
            given, reason = _with_denominator(given, reason, samples[name], reader.name, totals)
        found[name] = Later(given | settings[name], reason, samples[name])
        earlier[name] = sizes[name]
    return found


def _read(
    column: Column, task: tasks.Task, reader: LabelReader, style: NumberStyle
) -> tuple[np.ndarray, dict[str, str]]:
    """Checks all the values of a label, and returns its sample and the settings that read it."""
    positive, settings = reader.positive, {}
    if positive and meaning(positive) not in map(meaning, column.values[:10].to_pylist()):
        positive = settings["positive_label"] = "1"
    read = task.label_reader(None if settings else positive, style.decimal)
    try:
        values = with_blanks(read, column.values, are_blank(column.values))
    except BadCell as error:
        raise InputError(
            f"{reader.source}, column {column.name!r}: all the labels of a model need the same "
            f"task as {reader.name!r}, but {error}"
        ) from None
    if len(np.unique(values[~np.isnan(values)])) < 2:
        raise InputError(
            f"{reader.source}: the label {column.name!r} is the same wherever it is not blank. "
            "A blank means that it is unknown, so write 0 where nothing happened."
        )
    sample = with_blanks(read, column.sample, are_blank(column.sample))
    return sample.astype(np.float64), settings


def _with_denominator(
    given: dict[str, str], reason: str, rates: np.ndarray, primary: str, totals: Totals
) -> tuple[dict[str, str], str]:
    """Says what a later rate is a fraction of, and drops a `given` that the numbers contradict."""
    of_all = f"a rate out of all the trials in {totals.column}"
    if not given:
        return given, f"read as {of_all}"
    if totals.is_rate_of_trials(rates):
        return {}, f"its values show {of_all}, so its score is not conditional on {primary}"
    return given, (
        f"read as a rate out of the positives of {given['given']}; remove `given` if it is {of_all}"
    )


def _condition(
    own: np.ndarray, earlier: Mapping[str, np.ndarray], are_totals: bool
) -> tuple[dict[str, str], str]:
    """Returns `given` as the rarest earlier label that this one follows, with the reason."""
    if not own.any():  # It is too rare for the sample, as only a late step of a funnel is.
        return {"given": next(iter(earlier))}, "it is rare, so it is taken to follow that label"
    for name, other in reversed(list(earlier.items())):
        following = np.minimum(own, other).sum() / own.sum()
        # Any label seems to follow one that is positive in nearly every row.
        by_chance = 0 if are_totals else other.mean()
        if following >= max(_LEAST_FOLLOWING, (1 + by_chance) / 2):
            strays = f"; {1 - following:.1%} of its positives are elsewhere, and do not count"
            return {
                "given": name
            }, f"learned where {name} is positive{strays * bool(following < 1)}"
    return {}, "learned from all the rows, because it follows no earlier label"
