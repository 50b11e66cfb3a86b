"""The whole configuration, and reading it from a file."""

import dataclasses
import io
import os
import posixpath
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic

from fwfm_keras import tasks
from fwfm_keras.config.data import DataConfig
from fwfm_keras.config.labels import LabelConfig
from fwfm_keras.config.model import ModelConfig
from fwfm_keras.config.pipeline import PipelineConfig
from fwfm_keras.config.problems import explained
from fwfm_keras.config.prune import PruneConfig
from fwfm_keras.config.section import Section
from fwfm_keras.config.serving import ServingConfig
from fwfm_keras.config.train import TrainConfig
from fwfm_keras.config.yaml_text import parse_yaml
from fwfm_keras.data import ColumnType
from fwfm_keras.data.columns import list_names
from fwfm_keras.data.limits import MAX_CONFIG_BYTES, MAX_FIELDS
from fwfm_keras.errors import InputError
from fwfm_keras.fields import Field, Timestamp
from fwfm_keras.fields.inputs import input_columns
from fwfm_keras.fields.targets import statistics
from fwfm_keras.store import files
from fwfm_keras.store.files import Location

FORMAT_VERSION = 1

_PATH_KEYS = {
    "data": {"train", "validation", "test"},
    "serving": {"catalog"},
    "pipeline": {"root", "metadata"},
    "pipeline.score": {"files"},
}


class Config(Section):
    """Holds all the settings of a run. Make one with `load` or `parse`.

    Attributes:
        name: the model's name, which is also the name of its default folder.
        data: the files and the roles of their columns.
        fields: the input fields, by name. Most kinds read the column of that name.
        model: the preset, its arguments and the task.
        train: the settings of the training procedure.
        prune: the pruning settings, for DeepFwFM.
        serving: the settings of the export and of the model folder.
        pipeline: the settings that only `fwfm-tfx` uses.

    Example:
        >>> data = {"train": "logs/", "label": "click"}
        >>> fk.config.Config(name="ads", data=data, fields={"site": fk.Categorical()}).task.name
        'binary'
    """

    format_version: pydantic.PositiveInt = FORMAT_VERSION
    name: str
    data: DataConfig
    fields: Annotated[dict[str, Field], pydantic.Field(min_length=1, max_length=MAX_FIELDS)]
    model: ModelConfig = pydantic.Field(default_factory=ModelConfig)
    train: TrainConfig = pydantic.Field(default_factory=TrainConfig)
    prune: PruneConfig | None = None
    serving: ServingConfig = pydantic.Field(default_factory=ServingConfig)
    pipeline: PipelineConfig = pydantic.Field(default_factory=PipelineConfig)

    @property
    def task(self) -> tasks.Task:
        """The task that `model.task` names."""
        return tasks.get(self.model.task)

    @property
    def columns(self) -> dict[str, ColumnType]:
        """The columns that the fields read, and how each is read."""
        return input_columns(self.fields)

    @property
    def refits(self) -> bool:
        """Whether `fwfm train` ends by learning from the validation rows too."""
        return self.data.validation is None if self.train.refit is None else self.train.refit

    @property
    def clock(self) -> Timestamp:
        """The declaration that reads `data.time`: that of a timestamp field, if one reads it."""
        for name, field in self.fields.items():
            if isinstance(field, Timestamp) and field.reads(name) == (self.data.time,):
                return field
        return Timestamp()

    @property
    def may_have_rates(self) -> bool:
        """Whether only the log itself can show if its labels are rates. See `data.find_rates`."""
        data = self.data
        is_open = not data.rates and not any(map(data.positive_label_of, data.labels))
        has_weight = bool(data.weight) and data.weight not in self.columns
        return is_open and has_weight and "rates" in self.task.data_settings

    def for_label(self, name: str) -> Self:
        """Returns the settings of one label, as if it were the only one.

        They describe that label's rows among the batches of the whole configuration, which are
        those in which it is not NaN. So they have no `given`, and cannot read the log themselves.
        """
        data = self.data
        if name not in data.labels:
            raise InputError(f"{name!r} is not a label. They are {list_names([*data.labels])}.")
        own = {
            "label": name,
            "labels": {name: LabelConfig()},
            "positive_label": data.positive_label_of(name),
            # Every click is kept, and the other labels are learned from the clicks.
            "keep_negatives": data.keep_negatives if name == data.label else 1.0,
        }
        return self.model_copy(update={"data": data.model_copy(update=own)})

    @pydantic.model_validator(mode="before")
    @classmethod
    def _check_version(cls, settings: Any) -> Any:
        # First, because a newer file's keys would otherwise be reported as typing mistakes.
        if not isinstance(settings, Mapping):
            return settings
        version = str(settings.get("format_version"))
        if version.isdecimal() and int(version) > FORMAT_VERSION:
            raise ValueError(
                f"this configuration has format version {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade fwfm-keras"
            )
        # A section whose every line is commented out reads as null.
        return {
            key: value
            for key, value in settings.items()
            if value is not None or key not in cls.model_fields
        }

    @pydantic.field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if not re.fullmatch(r"\w[^/\\\x00-\x1f]{0,79}", name):
            raise ValueError(
                f"{name!r} cannot name a folder: start with a letter or a digit, "
                "use no slashes, and keep to 80 characters"
            )
        return name

    @pydantic.field_validator("fields")
    @classmethod
    def _name_label(cls, fields: dict[str, Field], info: pydantic.ValidationInfo) -> Any:
        if "data" not in info.data:  # It has an error of its own.
            return fields
        label, named = info.data["data"].label, dict(fields)
        for name, field in statistics(fields).items():
            if field.label not in (None, label):
                raise ValueError(f"{name!r} counts `data.label`, so remove its own `label`")
            named[name] = dataclasses.replace(field, label=label)
        return named

    @pydantic.model_validator(mode="after")
    def _check_roles(self) -> Self:
        data, columns = self.data, self.columns
        for name, label in data.labels.items():
            if name in self.fields or name in columns:
                raise ValueError(f"the label {name!r} cannot also be a field, or a part of one")
            if self.task.name != "binary" and label != LabelConfig():
                raise ValueError(f"the settings of the label {name!r} need the binary task")
        if data.counts_rows and data.weighted_by in columns:
            raise ValueError(
                f"the trials {data.weighted_by!r} cannot also be a field, because they are not "
                "known when a row is scored"
            )
        if self.task.name != "binary" and (names := list(statistics(self.fields))):
            raise ValueError(f"the field {names[0]!r} counts clicks, so it needs the binary task")
        if data.weight in columns and columns[data.weight] != "number":
            raise ValueError(f"the weight {data.weight!r} is a number, but its field holds tokens")
        if data.group in columns and columns[data.group] == "number":
            raise ValueError(f"the group {data.group!r} is a token, but its field holds numbers")
        for role, column in (("group", data.group), ("time", data.time)):
            if columns.get(column or "", "token") not in ("token", "number"):
                raise ValueError(f"the {role} {column!r} is one value, but its field holds lists")
        if all(field.is_bias for field in self.fields.values()):
            raise ValueError("every field is a bias field, so none is left to score a row by")
        changed = data.model_dump(exclude_defaults=True).keys() - set(self.task.data_settings)
        for other in tasks.TASKS.values():
            if keys := [key for key in other.data_settings if key in changed]:
                raise ValueError(f"`data.{keys[0]}` needs the {other.name} task")
        if strays := sorted(self.pipeline.gates.model.labels.keys() - [*data.labels][1:]):
            raise ValueError(
                f"`pipeline.gates.model.labels` names {strays[0]!r}, which is not one of the "
                "labels after the first"
            )
        if self.train.recency and not data.time:
            raise ValueError("`train.recency` needs `data.time`")
        if (self.train.folds or 1) > 1 and self.train.distribute:
            raise ValueError("`train.folds` needs one device, so remove `train.distribute`")
        if self.prune and self.model.preset != "DeepFwFM":
            raise ValueError(f"`prune` needs the preset DeepFwFM, not {self.model.preset}")
        return self


def load(path: Location) -> Config:
    """Reads and checks a YAML configuration.

    Args:
        path: the file's path or URL. Relative paths in the file start from the file's own folder.

    Returns:
        The configuration, with absolute paths.

    Example:
        >>> with open("ads.yaml", "w") as file:
        ...     print("name: ads", "data: {train: logs/, label: click}", sep="\\n", file=file)
        ...     print("fields: {site: {kind: categorical}}", file=file)
        >>> fk.config.load("ads.yaml").data.label
        'click'
    """
    try:
        with io.BufferedReader(files.reading(path)) as file:
            text = file.read(MAX_CONFIG_BYTES + 1)
        if len(text) > MAX_CONFIG_BYTES:
            raise InputError(f"too large for a configuration (over {MAX_CONFIG_BYTES:,} bytes).")
        return parse(parse_yaml(text), os.path.dirname(path))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def parse(settings: Any, folder: Location = ".") -> Config:
    """Checks settings that are given as a dict, and makes their paths absolute.

    Args:
        settings: the keys and values that a YAML configuration would have.
        folder: the path or URL from which relative paths start.

    Example:
        >>> data = {"train": "logs", "label": "click"}
        >>> settings = {"name": "ads", "data": data, "fields": {"site": {"kind": "categorical"}}}
        >>> fk.config.parse(settings, "gs://bucket/ads").data.train
        'gs://bucket/ads/logs'
    """
    if not isinstance(settings, Mapping):
        raise InputError("a configuration needs the keys `name`, `data` and `fields`.")
    try:
        return Config.model_validate(map_paths(settings, lambda path: _absolute(path, folder)))
    except pydantic.ValidationError as error:
        raise InputError(explained(error, Config)) from None


def map_paths(settings: Mapping[str, Any], change: Callable[[Any], Any], place: str = "") -> Any:
    """Returns a copy of the settings, with `change` applied to each path or list of paths."""
    anchored = dict(settings)
    for key, value in settings.items():
        inner = f"{place}.{key}".lstrip(".")
        if key in _PATH_KEYS.get(place, ()):
            anchored[key] = change(value)
        elif inner in _PATH_KEYS and isinstance(value, Mapping):
            anchored[key] = map_paths(value, change, inner)
    return anchored


def _absolute(path: Any, folder: Location) -> Any:
    if isinstance(path, list | tuple):
        return [_absolute(each, folder) for each in path]
    if not isinstance(path, str | Path) or path == "" or files.is_url(path):
        return path
    path = os.path.expanduser(path)
    if files.is_url(folder) and not os.path.isabs(path):
        scheme, _, place = os.fspath(folder).partition("://")
        return f"{scheme}://{posixpath.normpath(posixpath.join(place, path))}"
    # The folder's links are followed first, or `..` would lead somewhere else than in a shell.
    return os.path.normpath(Path(folder).resolve() / path)
