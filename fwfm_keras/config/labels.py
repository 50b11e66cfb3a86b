"""`data.labels`: the columns that one model predicts, and which rows count for each."""

import difflib
from collections.abc import Mapping
from typing import Annotated, Any

import pydantic

from fwfm_keras.config.section import Section

# YAML reads `positive_label: 2` as a number.
PositiveLabel = Annotated[str, pydantic.Field(coerce_numbers_to_str=True)] | None


class LabelConfig(Section):
    """Describes one of the labels under `data.labels`.

    Attributes:
        given: an earlier label. This label is then learned only from the rows in which that one is
            positive, and its score is a conditional probability, such as P(conversion | click).
        positive_label: the value that is positive in this column. The default is
            `data.positive_label`.

    Example:
        >>> fk.config.LabelConfig(given="click").given
        'click'
    """

    given: str | None = None
    positive_label: PositiveLabel = None

    @pydantic.model_validator(mode="before")
    @classmethod
    def _check_keys(cls, settings: Any) -> Any:
        if isinstance(settings, Mapping) and "task" in settings:
            raise ValueError(
                "all the labels of a model have one task, which is `model.task`. "
                "Train a separate model for a label of another task"
            )
        return {} if settings is None else settings  # as YAML reads a bare `click:`


def with_both_keys(data: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the settings of a `data` section with `label` and `labels`, of which it needs one."""
    label, labels = data.get("label"), data.get("labels")
    if labels is None:
        return {**data, "labels": {label: {}} if isinstance(label, str) else {}}
    if isinstance(labels, list | tuple) and all(isinstance(name, str) for name in labels):
        labels = dict.fromkeys(labels)
    if not isinstance(labels, Mapping) or not labels:
        raise ValueError("`labels` needs names, such as {click: {}, conversion: {given: click}}")
    if label is None:
        label = next(iter(labels))
    # A stored configuration has both keys.
    elif not isinstance(label, str) or label not in labels:
        raise ValueError(
            f"give `label` or `labels`, not both: make {label!r} the first of `labels`"
        )
    return {**data, "label": label, "labels": {label: labels[label], **labels}}


def conditions(labels: Mapping[str, LabelConfig], name: str) -> list[str]:
    """Returns the labels that must be positive for a row to count for `name`, nearest first."""
    chain = [name]
    while (given := labels[chain[-1]].given) is not None:
        if given not in labels:
            close = difflib.get_close_matches(given, labels.keys() - {chain[-1]}, 1)
            advice = f"Did you mean {close[0]!r}?" if close else "Add it there"
            raise ValueError(
                f"{chain[-1]!r} is given {given!r}, which is not in `labels`. {advice}"
            )
        if given in chain:
            circle = " given ".join(map(repr, [*chain[chain.index(given) :], given]))
            raise ValueError(f"a label cannot depend on itself, as in {circle}")
        chain.append(given)
    return chain[1:]
