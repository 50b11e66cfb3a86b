"""Decides which of a baseline's outputs to compare with each label."""

from collections.abc import Sequence

from fwfm_keras.config import Config
from fwfm_keras.errors import InputError
from fwfm_keras.runs.labelled import labels_of, task_of
from fwfm_keras.serving import Served


def matched_outputs(
    baseline: Served, config: Config, labels: Sequence[str], trained_as: str | None = None
) -> tuple[dict[str, str], list[str]]:
    """Returns the baseline's output for each label that it predicts, and notes on the others.

    Args:
        baseline: the version to compare with.
        config: the task and the labels of the rows.
        labels: the labels to measure, if the model has several.
        trained_as: what a model's only label was called in training, if the rows rename it.
    """
    if (task := task_of(baseline)) not in (None, config.model.task):
        raise InputError(
            f"The baseline {baseline.path} has the task {task!r}, so it cannot be compared on "
            f"the task {config.model.task!r}."
        )
    theirs, wanted, notes = labels_of(baseline), labels or [config.data.label], []
    outputs = {label: label for label in config.data.labels if label in theirs}
    if len(theirs) == 1 and not (labels and baseline.metadata["config"]):
        # Two models of one label may well spell it differently, and some exports do not name it.
        outputs = {wanted[0]: baseline.labels[0]}
        if len(wanted) > 1:
            notes.append(f"The baseline does not name its label. It is taken to be {wanted[0]!r}.")
    elif not outputs and trained_as in theirs:
        outputs = {wanted[0]: trained_as}

    if lacking := [label for label in wanted if label not in outputs]:
        problem = (
            f"The baseline {baseline.path} predicts {_listed(list(theirs))}, so it cannot be "
            f"compared on {_listed(lacking)}."
        )
        if len(lacking) == len(wanted):
            raise InputError(problem)
        notes.append(problem)
    for label in (label for label in wanted if label in outputs):
        given, own = theirs[outputs[label]].get("given"), config.data.labels[label].given
        if given not in (None, own):
            notes.append(
                f"The baseline predicts {label!r} for the rows where {given!r} is 1, so the "
                "comparison is fair only if that holds for all the rows that count here."
            )
    return outputs, notes


def _listed(names: Sequence[str]) -> str:
    return " and ".join(map(repr, names))
