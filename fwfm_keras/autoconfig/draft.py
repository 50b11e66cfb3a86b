"""What inference found, and the commented configuration file that says it."""

import dataclasses
import inspect
import re
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from fwfm_keras import tasks
from fwfm_keras.autoconfig.survey import MOST_DISTINCT
from fwfm_keras.data import ReadOptions
from fwfm_keras.fields import Bucketized, Field, Hashed, Timestamp
from fwfm_keras.models import FwFM


@dataclasses.dataclass(frozen=True)
class Advice:
    """One column's field, or None if it is better left out, and why."""

    name: str
    field: Field | None
    reason: str
    distinct: int
    blank_rate: float

    @property
    def cardinality(self) -> str:
        is_exact = self.distinct <= MOST_DISTINCT
        return f"{self.distinct:,}" if is_exact else f"over {MOST_DISTINCT:,}"


@dataclasses.dataclass(frozen=True)
class Draft:
    """The result of `infer`: advice on every column but the label, which `options` names."""

    columns: Sequence[Advice]
    rows: int
    options: ReadOptions
    task: str
    positive_label: str | None

    @property
    def fields(self) -> dict[str, Field]:
        """Ready for `FieldEncoder`."""
        return {one.name: one.field for one in self.columns if one.field}

    @property
    def left_out(self) -> dict[str, str]:
        """The other columns, each with its reason."""
        return {one.name: one.reason for one in self.columns if not one.field}

    @property
    def model_bytes(self) -> int:
        """About the size of the default model's tables. Rare values will make them smaller."""
        width = inspect.signature(FwFM).parameters["embedding_dim"].default + 1
        return 4 * width * sum(_table_rows(one) for one in self.columns if one.field)

    def to_yaml(self, name: str, train: str, validation: str | None = None) -> str:
        """A configuration for the model `name`. The paths are written as they are given."""
        data = {
            "train": train,
            "validation": validation,
            **self.options.model_dump(exclude_defaults=True),
            "positive_label": self.positive_label,
        }
        lines = ["format_version: 1", f"name: {_value(name)}", "", "data:"]
        lines += [f"  {key}: {_value(value)}" for key, value in data.items() if value is not None]
        if validation is None:
            lines += ["  # validation: valid.csv  # without it, a tenth of the rows is held out"]
        if "keep_negatives" in tasks.get(self.task).data_settings:
            lines += ["  # keep_negatives: 0.1    # train on this share of the non-clicks"]
        lines += ["", "fields:"]
        for one in self.columns:
            if one.field:
                facts = f"{one.cardinality} distinct, {one.blank_rate:.0%} blank; {one.reason}"
                field = _value(_settings(one.field))
                lines += [f"  {_value(one.name)}: {field}  # {_comment(facts.rstrip('; '))}"]
        for column, reason in self.left_out.items():
            lines += [f"  # Left out: {_comment(f'{column}: {reason}')}."]
        model = {"preset": "FwFM"} | ({} if self.task == "binary" else {"task": self.task})
        lines += ["", f"model: {_value(model)}  # `fwfm compare` tries the others"]
        return "\n".join([*lines, "train: {seed: 0}", ""])


def _table_rows(advice: Advice) -> int:
    match advice.field:
        case Hashed(buckets) | Bucketized(buckets):
            return buckets
        case Timestamp():
            return 24 + 7
    return advice.distinct


def _settings(field: Field) -> dict[str, Any]:
    """The field's kind, and what differs from that kind's defaults."""
    defaults = dataclasses.asdict(type(field)()) | {"separator": None, "buckets": None}
    given = dataclasses.asdict(field)
    return {"kind": field.kind} | {key: it for key, it in given.items() if it != defaults[key]}


def _value(value: Any) -> str:
    """YAML in which any name stays that name."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key}: {_value(item)}" for key, item in value.items()) + "}"
    if isinstance(value, tuple):
        rows = (", ".join(map(_value, value[at : at + 14])) for at in range(0, len(value), 14))
        return "[" + ",\n    ".join(rows) + "]"
    if not isinstance(value, str):
        return str(value).lower()
    if re.fullmatch(r"[^\W\d][\w./-]*", value) and yaml.safe_load(value) == value:
        return value
    return yaml.safe_dump(value, default_style='"', allow_unicode=True, width=1e9).strip()


def _comment(text: str) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in text)
