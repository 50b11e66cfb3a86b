"""The result of inference, and the commented configuration file that is written from it."""

import dataclasses
import inspect
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import pydantic
import yaml

from fwfm_keras import tasks
from fwfm_keras.autoconfig.outcomes import Later
from fwfm_keras.autoconfig.survey import MOST_DISTINCT
from fwfm_keras.data import ReadOptions
from fwfm_keras.fields import Field, MultiCategorical, Timestamp
from fwfm_keras.models import FwFM

_TAG = "tag:yaml.org,2002:"
# So many statistics leave less for the embeddings to learn, and each one slows every step.
_MANY_STATISTICS, _SMALLER_DIMENSION = 6, 8
_ROLES = {
    "time": "the rows that are held out are the latest ones",
    "group": "the rows of a group are held out together",
    "weight": "how much each row counts",
    "trials": "each row sums up this many trials",
    "rates": "the label is a rate, and the weight counts its trials",
}


@dataclasses.dataclass(frozen=True)
class Advice:
    """The field that suits one column, or None if it is better left out, with the reason.

    A target statistic has no column of its own, so its `distinct` and `blank_rate` are 0.
    """

    name: str
    field: Field | None
    reason: str
    distinct: int = 0
    blank_rate: float = 0.0

    @property
    def cardinality(self) -> str:
        is_exact = self.distinct <= MOST_DISTINCT
        return f"{self.distinct:,}" if is_exact else f"over {MOST_DISTINCT:,}"


@dataclasses.dataclass(frozen=True)
class Draft:
    """Holds the result of `infer`, and writes it as a configuration.

    Attributes:
        columns: the advice on every column except the labels. Each has a `name`, a `field` or
            None, a `reason`, the number of `distinct` values and a `blank_rate`.
        rows: the number of rows that were read.
        options: how to read the file, which includes the name of the label.
        task: the name of the task.
        positive_label: the label that means a click, if one was given.
        time: the column that says when each row happened, or None.
        group: the column of requests or sessions, or None.
        weight: the column of row weights, or None.
        added: the advice on the target statistics, in the form of `columns`.
        later_labels: each label after the first, with its `settings` and their `reason`.
        trials: the column of trials, if the labels are counts.
        rates: whether the labels are rates, whose trials are in `weight`.
        hints: a sentence for each option that the data suggests.

    Example:
        >>> draft = fk.config.infer({"click": [0, 1, 1], "site": ["a", "b", "a"]}, "click")
        >>> print(draft.to_yaml("ads", "clicks.csv"))  # doctest: +ELLIPSIS
        format_version: 1
        name: ads
        ...
        fields:
          site: {kind: categorical}  # 2 distinct, 0% blank
        ...
    """

    columns: Sequence[Advice]
    rows: int
    options: ReadOptions
    task: str
    positive_label: str | None
    time: str | None = None
    group: str | None = None
    weight: str | None = None
    added: Sequence[Advice] = ()
    later_labels: Mapping[str, Later] = dataclasses.field(default_factory=dict)
    trials: str | None = None
    rates: bool = False
    hints: Sequence[str] = ()

    @property
    def fields(self) -> dict[str, Field]:
        """The declarations of the useful columns, in the form that `FieldEncoder` takes."""
        return {one.name: one.field for one in self.columns if one.field}

    @property
    def target_stats(self) -> dict[str, Field]:
        """The declarations to add to `fields`. With them, `adapt` needs the label's column too."""
        return {one.name: one.field for one in self.added if one.field}

    @property
    def left_out(self) -> dict[str, str]:
        """The other columns, each with the reason why it was left out."""
        return {one.name: one.reason for one in self.columns if not one.field}

    @property
    def model_bytes(self) -> int:
        """The estimated size of the default model's embedding tables. Rare values reduce it."""
        # Each id has an embedding and a linear weight, all in float32.
        default = inspect.signature(FwFM).parameters["embedding_dim"].default
        id_bytes = 4 * (self._model().get("embedding_dim", default) + 1)
        used = [*self.columns, *self.added]
        return id_bytes * sum(one.field.estimate_size(one.distinct) for one in used if one.field)

    def to_yaml(self, name: str, train: str | Sequence[str], validation: str | None = None) -> str:
        """Returns the text of a commented configuration file.

        Args:
            name: the model's name.
            train: the path of the training rows, or several. A path is written as it is given.
            validation: the path of the validation rows, if they are separate.
        """
        data = {
            "train": train if isinstance(train, str) else list(train),
            "validation": validation,
            **self.options.model_dump(exclude_defaults=True),
            "positive_label": self.positive_label,
        }
        if self.later_labels:
            del data["label"]
        data = {key: value for key, value in data.items() if value is not None}
        lines = [_dump({"format_version": 1, "name": name}), "", _dump({"data": data})]
        lines += self._label_lines() if self.later_labels else []
        for key, purpose in _ROLES.items():
            if column := getattr(self, key):
                lines += [f"{_entry(key, column, False)}  # {purpose}"]
        if validation is None:
            lines += ["  # validation: valid.csv  # without it, a tenth of the rows is held out"]
        all_follow = all("given" in own.settings for own in self.later_labels.values())
        if "keep_negatives" in tasks.get(self.task).data_settings and all_follow:
            lines += ["  # keep_negatives: 0.1    # train on this fraction of the non-clicks"]
        lines += ["", "fields:"]
        for one in self.columns:
            if one.field:
                facts = f"{one.cardinality} distinct, {one.blank_rate:.0%} blank; {one.reason}"
                facts = facts if one.distinct else one.reason  # Vectors are not counted.
                entry = _entry(one.name, _settings(one.field), None)
                lines += [f"{entry}  # {_comment(facts.rstrip('; '))}"]
        for one in self.added:
            if one.field:
                lines += [
                    f"{_entry(one.name, _settings(one.field), None)}  # {_comment(one.reason)}"
                ]
        for column, reason in self.left_out.items():
            lines += [f"  # Left out: {_comment(f'{column}: {reason}')}."]
        lines += ["", _dump({"model": self._model()}, None) + "  # `fwfm compare` tries the others"]
        return "\n".join([*lines, "train: {seed: 0}", ""])

    def _model(self) -> dict[str, Any]:
        model = _preset(self.fields)
        if len(self.added) >= _MANY_STATISTICS:
            model["embedding_dim"] = _SMALLER_DIMENSION
        return model if self.task == "binary" else model | {"task": self.task}

    def _label_lines(self) -> list[str]:
        def entry(name: str, settings: Mapping[str, str]) -> str:
            return textwrap.indent(_entry(name, _OneLine(settings), None), "  ")

        lines = ["  labels:", entry(str(self.options.label), {})]
        for name, (settings, reason, _) in self.later_labels.items():
            lines += [entry(name, settings) + (reason and f"  # {_comment(reason)}")]
        return lines


def _preset(fields: dict[str, Field]) -> dict[str, Any]:
    """Returns the default model, unless there are no pairs of fields for it to learn."""
    [(name, field), *others] = [own for own in fields.items() if not own[1].is_bias]
    if name == "features" and isinstance(field, MultiCategorical) and field.pooling == "sum":
        return {"preset": "FM", "within_lists": True}  # The entries interact, as in libFM.
    return {"preset": "FwFM" if others or isinstance(field, Timestamp) else "LR"}


class _OneLine(dict[str, Any]):
    """Settings that are written as `{key: value}`, even if a value is a list."""


def _settings(field: Field) -> _OneLine:
    """Returns the field's kind, its main settings, and the others that differ from the default."""
    changed = pydantic.TypeAdapter(type(field)).dump_python(field, exclude_defaults=True)
    changed.pop("label", None)  # A configuration has it in `data`.
    return _OneLine({key: getattr(field, key) for key in ("kind", *field.main_settings)} | changed)


class _Dumper(yaml.SafeDumper):
    """Writes a tuple as `[a, b]`, and escapes the characters that an editor would not show."""


_Dumper.add_representer(_OneLine, lambda to, items: to.represent_mapping(_TAG + "map", items, True))
_Dumper.add_representer(tuple, lambda to, items: to.represent_sequence(_TAG + "seq", items, True))
_Dumper.add_representer(
    str, lambda to, text: to.represent_scalar(_TAG + "str", text, "" if text.isprintable() else '"')
)


def _dump(settings: dict[str, Any], flow: bool | None = False) -> str:
    """Returns YAML with no last line end. With `flow=None`, an innermost dict takes one line."""
    style: dict[str, Any] = {"sort_keys": False, "allow_unicode": True, "width": 100}
    return yaml.dump(settings, Dumper=_Dumper, default_flow_style=flow, **style).rstrip("\n")


def _entry(key: str, value: Any, flow: bool | None) -> str:
    """Returns one entry of a section. Dumped inside a section, it is indented by the library."""
    return _dump({"section": {key: value}}, flow).split("\n", 1)[1]


def _comment(text: str) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in text)
