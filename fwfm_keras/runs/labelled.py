"""Reads labelled rows for an export, in the way that its training rows were read."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa

from fwfm_keras.config import Config, parse
from fwfm_keras.data import ClickLog, Columns, ReadOptions, column_names, find_files
from fwfm_keras.data.batches import memory_chunks, to_batch
from fwfm_keras.data.columns import simplify
from fwfm_keras.errors import InputError
from fwfm_keras.fields.targets import statistics
from fwfm_keras.layers import Scale
from fwfm_keras.serving import Served
from fwfm_keras.serving.served import UnknownLayersError

_OPTIONAL = {"weight": "each row counts once", "group": "each row stands alone", "time": ""}


class Labelled:
    """A file, folder or glob, or a table in memory, with the roles of its columns.

    Attributes:
        config: the export's name, fields and task, with the roles under `data`.
        files: the files, if the rows are not in memory.
        notes: a sentence for each configured column that the rows lack.
    """

    def __init__(
        self,
        served: Served,
        data: Any,
        options: ReadOptions | None = None,
        task: str | None = None,
        **roles: str | None,
    ) -> None:
        """`roles` replace keys of the `data` section. None keeps one, and "" removes it."""
        self._data = data
        self.files = find_files(data) if isinstance(data, str | os.PathLike) else []
        stored = served.metadata["config"] or {"name": "model", "data": {}}
        given = {key: value or None for key, value in roles.items() if value is not None}
        keys = (*ReadOptions.model_fields, *_OPTIONAL, "positive_label")
        settings = {key: value for key, value in stored["data"].items() if key in keys}
        settings |= (options.model_dump(exclude_unset=True) if options else {}) | given
        if not settings.get("label"):
            raise InputError(
                f"{served.path} was exported without a configuration. "
                "Give --label (in Python, `label=`)."
            )

        self.notes = []
        if optional := [key for key in _OPTIONAL if settings.get(key) and key not in given]:
            names = set(map(simplify, self._column_names(settings)))
            for key in (key for key in optional if simplify(settings[key]) not in names):
                column = settings.pop(key)
                if effect := _OPTIONAL[key]:
                    self.notes.append(f"The rows have no {key} column {column!r}, so {effect}.")
        if settings.get("time") in given.values():  # such as `--group day`
            settings["time"] = None
        # The labels may have another name here than they had in training.
        fields = served.encoder.fields
        renamed = {name: replace(own, label=None) for name, own in statistics(fields).items()}
        self.config: Config = parse(
            {
                "name": stored["name"],
                "data": {**settings, "train": "unused"},
                "fields": fields | renamed,
                "model": {"preset": "LR", "task": task or task_of(served) or "binary"},
            }
        )

    def batches(self, columns: Columns) -> Iterator[pa.RecordBatch]:
        """Yields these columns and those that have a role. The label is a number."""
        log, data = ClickLog(self.config), self.config.data
        roles = (data.label, data.weight, data.group, data.time)
        log.columns = {**columns} | {
            name: log.columns[name]
            for name in filter(None, roles)
            if name == data.label or name not in columns
        }
        return log.labelled(self._data) if self.files else self._from_memory(log.columns)

    def _from_memory(self, columns: Columns) -> Iterator[pa.RecordBatch]:
        label = self.config.data.label
        labels = self.config.task.label_reader(self.config.data.positive_label, None)
        for chunk in memory_chunks(self._data, columns):
            batch = to_batch(chunk, columns)
            yield batch.set_column(list(columns).index(label), label, chunk.convert(label, labels))

    def _column_names(self, settings: Mapping[str, Any]) -> list[str]:
        if not self.files:
            return list(map(str, getattr(self._data, "column_names", self._data)))
        options = {key: settings[key] for key in ReadOptions.model_fields if key in settings}
        return column_names(self._data, ReadOptions(**options))


def task_of(served: Served) -> str | None:
    """Returns the name of an export's task, if its configuration or its last layer shows it."""
    if config := served.metadata["config"]:
        return config["model"]["task"]
    with contextlib.suppress(UnknownLayersError):
        if any(isinstance(layer, Scale) for layer in served.model.layers[-1:]):
            return "regression"
    return None
