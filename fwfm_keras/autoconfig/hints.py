"""Points out the options that a log seems to call for, but that only its owner can decide."""

import shlex
from collections.abc import Iterator, Mapping

import numpy as np

from fwfm_keras.autoconfig import names
from fwfm_keras.autoconfig.label import LabelReader
from fwfm_keras.autoconfig.links import MOST_POSITIONS
from fwfm_keras.autoconfig.names import is_named
from fwfm_keras.autoconfig.outcomes import Later, Outcome
from fwfm_keras.autoconfig.readings.base import Reading
from fwfm_keras.autoconfig.survey import Survey
from fwfm_keras.data.blank_labels import doubt_about_blanks


def find_hints(
    log: Survey, readings: Mapping[str, Reading], reader: LabelReader, outcome: Outcome
) -> Iterator[str]:
    """Yields a sentence for each option of `fwfm init` that may suit the log."""
    is_count = is_named(reader.name, f"{names.COUNT}|{names.RATE}")
    if is_count and reader.may_be_totals and not outcome.totals:
        yield (
            f"{reader.name!r} is read as a quantity. If each row sums up some impressions, name "
            "their column with --trials."
        )
    for name, (field, *_) in readings.items():
        distinct = len(log.columns[name].values)
        if field is None:
            is_label = distinct == 2 and is_named(name, names.OUTCOME) and not outcome.totals
            if is_label and outcome.task == "binary":
                yield f"To predict {name!r} too, add --label {shlex.quote(name)}."
        elif is_named(name, names.POSITION) and distinct <= MOST_POSITIONS and not field.is_bias:
            yield (
                f"If {name!r} says where an item was shown, it is not known when items are ranked. "
                f"Then add --bias {shlex.quote(name)}."
            )


def find_doubtful_blanks(
    later: Mapping[str, Later], primary: str, outcome: Outcome, times: np.ndarray | None
) -> Iterator[str]:
    """Yields a sentence for each later label whose blanks may stand for 0."""
    if outcome.task != "binary" or outcome.totals:  # Training checks totals, once it expands them.
        return
    labels = {primary: outcome.labels} | {name: own.labels for name, own in later.items()}
    for name, own in later.items():
        rows = labels[given] > 0 if (given := own.settings.get("given")) else slice(None)
        own_times = None if times is None else times[rows]
        if doubt := doubt_about_blanks(name, own.sample[rows], own_times):
            yield doubt
