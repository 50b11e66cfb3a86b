"""A SavedModel that the gates consult, whoever made it."""

import functools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from fwfm_keras import FieldEncoder
from fwfm_keras.config import DataConfig
from fwfm_keras.data import Columns
from fwfm_keras.data.seen import Seen
from fwfm_keras.serving import served
from fwfm_keras.serving.scorer import UNNAMED
from fwfm_keras.store import ModelStore, files
from fwfm_keras.store.documents import reading
from fwfm_keras.store.files import Location
from fwfm_keras.store.model_store import SAVED_MODEL
from fwfm_keras.training.scoring import metric_key
from tfx_pipeline.state.lineage import PipelineLineage

# These say where the rows are, and not what is done with them.
_LOCATIONS = {"data.train", "data.validation", "data.test"}


@dataclass(frozen=True)
class Version:
    """Reads what a SavedModel records about itself. Any of the records may be missing."""

    path: str

    @classmethod
    def all_in(cls, folder: Location) -> Iterator[Self]:
        """Yields a model folder's versions, starting with the served one."""
        return (cls(str(path)) for path in ModelStore(folder).versions().values())

    @property
    def identity(self) -> str:
        """A text that changes if the version is deleted and another gets its number."""
        return f"{self.path} {files.info(os.path.join(self.path, SAVED_MODEL)).mtime_ns}"

    @functools.cached_property
    def lineage(self) -> PipelineLineage | None:
        return PipelineLineage.of(self.path)

    @functools.cached_property
    def seen(self) -> Seen | None:
        return Seen.of(self.path)

    @functools.cached_property
    def metadata(self) -> dict[str, Any]:
        if not files.exists(path := self._extra(served.METADATA)):
            return {}
        with reading(path, "an export's metadata", served.FORMAT_VERSION) as document:
            return document

    @functools.cached_property
    def columns(self) -> Columns:
        """The columns that it reads, or none if another program exported it."""
        return self.encoder().columns if files.exists(self._extra(served.ENCODER)) else {}

    @functools.cached_property
    def has_bias(self) -> bool:
        return bool(self.columns and self.encoder().layout.bias)

    @functools.cached_property
    def labels(self) -> dict[str, str | None]:
        """Each label that it predicts, with the label that this one is given."""
        if config := self.metadata.get("config"):
            return {name: own.get("given") for name, own in _labels(config["data"]).items()}
        return dict.fromkeys(self.metadata.get("labels") or [UNNAMED])

    def names_for(self, data: DataConfig) -> dict[str, str]:
        """Returns its own name for each of these labels that it predicts for the same rows."""
        own = self.labels
        if len(own) == 1 and (len(data.labels) == 1 or UNNAMED in own):
            return {data.label: next(iter(own))}  # The column may have been renamed.
        if not self.metadata.get("config"):  # Only a configuration records what a label is given.
            return {name: name for name in data.labels if name in own}
        shared = (name for name in data.labels if name in own)
        return {name: name for name in shared if own[name] == data.labels[name].given}

    def metrics(self, label: str) -> dict[str, float | None]:
        """Returns the validation metrics of one of its labels."""
        prefix = metric_key("", label, list(self.labels))
        found = self.metadata.get("metrics", {}).items()
        return {key.removeprefix(prefix): value for key, value in found if key.startswith(prefix)}

    def encoder(self) -> FieldEncoder:
        with files.local_source(self._extra(served.ENCODER)) as local:
            return FieldEncoder.load(local)

    def is_copy_of(self, other: Self) -> bool:
        return bool(self.lineage and other.lineage and self.lineage.id == other.lineage.id)

    def continues(self, other: Self) -> bool:
        """Whether this is a warm start that follows a pipeline's model, with the same settings."""
        is_warm = self.lineage and self.lineage.base and other.lineage
        return bool(is_warm) and other.settings_changed_in(self) == []

    def settings_changed_in(self, later: Self) -> list[str] | None:
        """Names the training settings that differ, or returns None if they were not recorded."""
        before, now = self.metadata.get("config"), later.metadata.get("config")
        if not (before and now):
            return None
        old, new = before["fields"], now["fields"]
        changes = [f"`fields.{name}` was removed" for name in old if name not in new]
        changes += [f"`fields.{name}` was added" for name in new if name not in old]
        changes += [
            f"`fields.{name}` was changed"
            for name in new
            if name in old and any(_differences(old[name], new[name]))
        ]
        tune = now["pipeline"]["tune"]
        usual = [f"{section}.{key}" for section in ("model", "train") for key in now[section]]
        tuned = (tune["space"] or usual) if tune else ()
        for section in ("data", "model", "train", "prune"):
            changes += [
                f"`{section}.{key}` was changed"
                for key in _differences(before.get(section) or {}, now[section] or {})
                if f"{section}.{key}" not in {*_LOCATIONS, *tuned}
            ]
        # The key is absent from a configuration with one plain label.
        if ("labels" in before["data"]) != ("labels" in now["data"]):
            changes.append("`data.labels` was changed")
        if bool(before.get("prune")) != bool(now["prune"]):
            changes.append("`prune` was changed")
        return changes

    def _extra(self, name: str) -> str:
        return os.path.join(self.path, served.EXTRAS, name)


def _labels(data: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return data.get("labels") or {data["label"]: {}}


def _differences(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """A key that only one side has belongs to another release, so it is no change."""
    return [key for key in new if key in old and old[key] != new[key]]
