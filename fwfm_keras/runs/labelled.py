"""Reads labelled rows for an export, in the way that its training rows were read."""

import contextlib
import functools
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa

from fwfm_keras.analysis.choosing import chosen
from fwfm_keras.config import Config, parse
from fwfm_keras.data import ClickLog, Columns, ReadOptions, column_names, find_files, find_rates
from fwfm_keras.data.columns import find_columns, simplify
from fwfm_keras.errors import InputError
from fwfm_keras.fields.targets import statistics
from fwfm_keras.layers import Scale
from fwfm_keras.serving import Served
from fwfm_keras.serving.served import UnknownLayersError

# The roles that rows may lack, and what follows if they do.
_OPTIONAL = {
    "weight": "each row counts once",
    "trials": "each row is one trial",
    "group": "each row stands alone",
    "time": "",
}


class Labelled:
    """A file, folder or glob, or a table in memory, with the roles of its columns.

    Attributes:
        config: the export's name, fields and task, with the roles under `data`.
        files: the files, if the rows are not in memory.
        labels: the labels to measure, if the export has several. Otherwise it is empty.
        notes: a sentence for each configured column that the rows lack.
    """

    def __init__(
        self,
        served: Served,
        data: Any,
        options: ReadOptions | None = None,
        task: str | None = None,
        label: str | Mapping[str, str] | None = None,
        **roles: str | None,
    ) -> None:
        """`roles` replace keys of the `data` section. None keeps one, and "" removes it.

        `label` is as for `fk.evaluate`.
        """
        self._data = data
        self.files = find_files(data) if isinstance(data, str | os.PathLike) else []
        self.labels: list[str] = []
        self.notes: list[str] = []
        stored = served.metadata["config"] or {"name": "model", "data": {}}
        given = {key: value or None for key, value in roles.items() if value is not None}
        keys = (*ReadOptions.model_fields, *_OPTIONAL, "positive_label", "rates")
        settings = {key: value for key, value in stored["data"].items() if key in keys}
        overrides = options.model_dump(exclude_unset=True) if options else {}
        settings |= overrides
        self._columns_of = dict(label) if isinstance(label, Mapping) else {}
        for name in self._columns_of:
            chosen(labels_of(served), name, str(served.path))
        picked = (label if isinstance(label, str) else None) or overrides.get("label")
        settings |= {"label": picked} if picked else {}
        self._options = {key: settings[key] for key in ReadOptions.model_fields if key in settings}

        settings["labels"] = self._labels(served, picked)
        settings["label"] = next(iter(settings["labels"]))
        settings = self._with_roles(settings, given) | {"train": "unused"}
        # The labels may have another name here than they had in training.
        fields = served.encoder.fields
        renamed = {name: replace(own, label=None) for name, own in statistics(fields).items()}
        sections = {
            "name": stored["name"],
            "data": settings,
            "fields": fields | renamed,
            "model": {"preset": "LR", "task": task or task_of(served) or "binary"},
        }
        self.config: Config = parse(sections)
        self._reading = find_rates(parse(sections | {"data": self._as_in_rows(settings)}), data)
        if self._reading.data.rates:
            self.config = parse(sections | {"data": settings | {"rates": True}})
        self._allows_blanks = bool(self.labels) and self.config.data.label != served.labels[0]

    def has(self, column: str) -> bool:
        return simplify(self._column_of(column)) in map(simplify, self._column_names)

    def batches(self, columns: Columns) -> Iterator[pa.RecordBatch]:
        """Yields these columns and those that have a role, as `ClickLog` does."""
        log, data = ClickLog(self._reading), self._reading.data
        converted = (*data.labels, data.weighted_by)
        log.columns = {**columns} | {
            name: log.columns[name]
            for name in filter(None, (*converted, data.group, data.time))
            if name in converted or name not in columns
        }
        return map(self._with_labels, log.labelled(self._data, allow_blanks=self._allows_blanks))

    def _column_of(self, label: str) -> str:
        return self._columns_of.get(label, label)

    def _as_in_rows(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Returns a `data` section in which the labels have the names of their columns."""
        labels = {
            self._column_of(name): {**own, "given": self._column_of(own.get("given"))}
            for name, own in settings["labels"].items()
        }
        if len(labels) < len(settings["labels"]):
            raise InputError("Each label needs a column of its own.")
        return settings | {"label": next(iter(labels)), "labels": labels}

    def _with_labels(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Adds each label under the name that the model has for it."""
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        labels = {name: batch[self._column_of(name)] for name in self.config.data.labels}
        return pa.record_batch(columns | labels)

    def _labels(self, served: Served, picked: str | None) -> dict[str, Any]:
        """Returns `data.labels` for these rows, and notes which of them to measure."""
        known = labels_of(served)
        if len(known) == 1:
            [(name, own)] = known.items()
            if not (picked or self._columns_of or served.metadata["config"]):
                raise InputError(
                    f"{served.path} was exported without a configuration. "
                    "Give --label (in Python, `label=`)."
                )
            return {picked or name: own}
        wanted = list(known)
        try:
            if picked:
                chosen(known, picked, str(served.path))
                wanted = [picked]
            self.labels = list(filter(self.has, wanted))
            # This raises the usual error, which lists the columns.
            required = list(self._columns_of.values()) or ([] if self.labels else wanted)
            find_columns(self._column_names, required, self.files[0] if self.files else "The data")
        except InputError as error:
            first = next(iter(known))
            raise InputError(
                f"{error} To read a label from a column of another name, give `--label "
                f"{first}=COLUMN`, and so on for each (in Python, `label={{{first!r}: ...}}`)."
            ) from None
        lacking = (name for name in wanted if name not in self.labels)
        self.notes += [f"The rows have no column {name!r}, so it is left out." for name in lacking]

        # The record of the training rows needs the first label, and each label needs its `given`.
        needed = {served.labels[0], *self.labels}
        for name in reversed(known):
            if name not in needed or not (given := known[name].get("given")):
                continue
            needed.add(given)
            if self.has(name) and not self.has(given):
                known[name] = {**known[name], "given": None}
                self.notes.append(
                    f"Without {given!r}, every row counts for {name!r} unless that is blank. This "
                    f"is right only if {given!r} was 1 in all those rows."
                )
        return {name: own for name, own in known.items() if name in needed and self.has(name)}

    def _with_roles(self, stored: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
        """Replaces the stored roles with the given ones, and drops those that the rows lack."""
        settings = stored | given
        for key in _OPTIONAL:
            if settings.get(key) and key not in given and not self.has(settings[key]):
                column = settings.pop(key)
                is_replaced = key != "group" and (given.get("trials") or given.get("weight"))
                if (effect := _OPTIONAL[key]) and not is_replaced:
                    self.notes.append(f"The rows have no {key} column {column!r}, so {effect}.")
        for key, other in (("trials", "weight"), ("weight", "trials")):
            if given.get(key) and other not in given:
                settings[other] = None
        if "weight" in given or not settings.get("weight"):
            settings["rates"] = False
        if settings.get("trials"):  # Its labels are counts, however the training rows spelled them.
            settings["positive_label"] = given.get("positive_label")
        if settings.get("trials") or given.get("positive_label"):
            labels = settings["labels"].items()
            settings["labels"] = {name: {**own, "positive_label": None} for name, own in labels}
        if settings.get("time") in given.values():  # such as `--group day`
            settings["time"] = None
        return settings

    @functools.cached_property
    def _column_names(self) -> list[str]:
        if not self.files:
            return list(map(str, getattr(self._data, "column_names", self._data)))
        return column_names(self._data, ReadOptions(**self._options))


def labels_of(served: Served) -> dict[str, dict[str, Any]]:
    """Returns an export's labels, each with the settings that its configuration has for it."""
    config = served.metadata["config"]
    stored = config["data"].get("labels", {}) if config else {}
    return {name: stored.get(name, {}) for name in served.labels}


def task_of(served: Served) -> str | None:
    """Returns the name of an export's task, if its configuration or its last layer shows it."""
    if config := served.metadata["config"]:
        return config["model"]["task"]
    with contextlib.suppress(UnknownLayersError):
        if any(isinstance(layer, Scale) for layer in served.model.layers[-1:]):
            return "regression"
    return None
