"""The result of measuring a version on labelled rows."""

import dataclasses
from typing import Any

from fwfm_keras.analysis.intervals import Estimate

Estimates = dict[str, Estimate]

# The JSON has these only where they apply.
_OPTIONAL = ("trials", "bias", "label", "given", "labels")


@dataclasses.dataclass(frozen=True)
class Baseline:
    """Another version, measured on the same rows.

    Attributes:
        version: its location.
        metrics: its metrics.
        difference: each metric of the model minus the baseline's, with a paired interval.
        learned: the fraction of the rows that it has learned from, or None if that is unknown.
        verdict: "better" or "worse" if the interval shows that the model's loss is lower or higher
            than the baseline's, and otherwise "unclear". It is "unfair" if either of the two has
            learned from the rows.
    """

    version: str
    metrics: Estimates
    difference: Estimates
    learned: float | None
    verdict: str


@dataclasses.dataclass(frozen=True)
class Slice:
    """The rows that have one value, or one range of values, in a column.

    Attributes:
        column: the column's name.
        value: the value or the range.
        rows: the number of rows.
        mean_label: their mean label, such as the click-through rate.
        metrics: the model's metrics on them.
        difference: those minus the baseline's, if there is one.
    """

    column: str
    value: str
    rows: int
    mean_label: float
    metrics: Estimates
    difference: Estimates | None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Evaluation:
    """The result of `fk.evaluate`. Each metric is an `Estimate`, with its 95% confidence interval.

    For a model of several labels, it describes the first, and `labels` describes each.

    Attributes:
        version: the location of the version that was measured.
        task: the name of its task.
        files: the files that the rows came from.
        rows: the number of rows that count for the label. For an aggregated log, it is the number
            of trials.
        units: how many independent units the intervals rest on. Each group is one unit, and so is
            a row together with its copies.
        group: the column of groups, if there is one.
        weight: the column of weights, if there is one.
        mean_label: the mean label, such as the click-through rate.
        metrics: the model's metrics.
        learned: the fraction of the rows that it has learned from, or None if that is unknown.
        baseline: the comparison with another version, if one was given.
        slices: the metrics of each slice.
        importance: for each field, how the metrics change when its values are shuffled. The field
            whose shuffling raises the loss most comes first.
        warnings: what a reader must know before trusting the metrics, as sentences.
        trials: the column that counts the trials, if the log is aggregated.
        bias: the bias fields that the scores include.
        label: the label's name, if the model has several.
        given: the label that is 1 in all the rows that count, if there is one.
        labels: an `Evaluation` for each label, if several were measured.
    """

    version: str
    task: str
    files: list[str]
    rows: int
    units: int
    group: str | None
    weight: str | None
    mean_label: float
    metrics: Estimates
    learned: float | None
    baseline: Baseline | None
    slices: list[Slice]
    importance: dict[str, Estimates]
    warnings: list[str]
    trials: str | None = None
    bias: list[str] = dataclasses.field(default_factory=list)
    label: str | None = None
    given: str | None = None
    labels: dict[str, "Evaluation"] = dataclasses.field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """Returns the same as dicts and lists, with the keys that `fwfm evaluate --json` prints."""
        found = _unpacked(dataclasses.asdict(dataclasses.replace(self, labels={})))
        found["labels"] = {name: own.to_dict() for name, own in self.labels.items()}
        return {key: value for key, value in found.items() if value or key not in _OPTIONAL}


def _unpacked(value: Any) -> Any:
    if isinstance(value, Estimate):
        return value._asdict()
    if isinstance(value, dict):
        return {key: _unpacked(item) for key, item in value.items()}
    return list(map(_unpacked, value)) if isinstance(value, list) else value
