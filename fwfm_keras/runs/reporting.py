"""Writes the report of a training run, or of an export on any labelled rows."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from fwfm_keras import analysis, serving
from fwfm_keras.analysis.report.sample import predict
from fwfm_keras.config import Config
from fwfm_keras.data import Columns, find_files
from fwfm_keras.data.spool import Spool
from fwfm_keras.errors import FwfmError, InputError
from fwfm_keras.fields import Timestamp
from fwfm_keras.fields.inputs import readers
from fwfm_keras.models import heads
from fwfm_keras.runs.baselines import matched_outputs
from fwfm_keras.runs.evaluation import evaluate_rows
from fwfm_keras.runs.judging import judge
from fwfm_keras.runs.labelled import Labelled
from fwfm_keras.runs.scoring import Contender, columns_of
from fwfm_keras.serving import Served
from fwfm_keras.store.files import Location
from fwfm_keras.training import Trained

_LISTED_FILES = 5
_DATES = "Dates of these rows"
_BEFORE_REFIT = (
    "This page describes the model before the refit. The exported version has learned from the "
    "validation rows too, so they cannot measure it."
)


def write_run_report(
    location: Location,
    trained: Trained,
    config: Config,
    rows: Iterable[pa.RecordBatch],
    *,
    version: Location | None = None,
    previous: Location | None = None,
    refit: bool = False,
    paths: Sequence[str] | None = None,
) -> None:
    """Writes the report of a model on its validation rows.

    Args:
        location: the page's path or URL.
        trained: the model, which must not have learned from `rows`.
        config: the run's configuration.
        rows: the validation rows. They are read once.
        version: the version that the run made, if it is known yet.
        previous: the version to compare with.
        refit: whether `version` went on to learn from `rows`.
        paths: the files that `rows` came from, if they are not those that `config` names.
    """
    data, spool = config.data, Spool()
    for batch in rows:
        spool.append(batch)

    def read(*_: object) -> Iterator[pa.RecordBatch]:
        return iter(spool)

    if paths is None:
        patterns = [data.validation] if data.validation else data.train_locations
        paths = sorted({path for pattern in patterns for path in find_files(pattern)})
    encoder = trained.encoder.for_serving()
    labels = list(data.labels) if len(data.labels) > 1 else []
    model = Contender(
        str(version or config.name),
        encoder,
        encoder.columns,
        functools.partial(predict, trained.model, encoder),
        {name: name if labels else next(iter(heads(trained.model))) for name in data.labels},
    )
    try:
        other, notes = (
            _baseline(previous, config, encoder.columns, labels) if previous else (None, [])
        )
        found = judge(config, read, paths, model, other, labels=labels, notes=notes)
    except (FwfmError, OSError) as error:  # A bad old version must not cost the new one its report.
        found = judge(config, read, paths, model, labels=labels)
        warning = f"There is no comparison with {previous}. {error}"
        found = dataclasses.replace(found, warnings=[*found.warnings, warning])
    about = {
        "Version": str(version or ""),
        "Note": _BEFORE_REFIT if refit else "",
        "Trained on": data.source,
        "Validated on": _listed(paths) if data.validation else f"rows held out of {_listed(paths)}",
        _DATES: _dates(config, read()),
    }
    analysis.write_report(
        location,
        trained.model,
        encoder,
        read(),
        config=config,
        history=trained.history,
        evaluation=found,
        about=about,
    )


def write_export_report(
    location: Location, served: Served, rows: Labelled, baseline: Served | None = None
) -> analysis.Evaluation:
    """Writes the report of an export on any labelled rows, and returns its metrics."""
    found = evaluate_rows(served, rows, baseline)
    columns = columns_of(served, rows.has)
    about = {
        "Version": str(served.path),
        "Exported": served.metadata["created"].replace("T", " "),
        "Trained on": _listed(
            [file.path for file in served.lineage.data] if served.lineage else []
        ),
        "Measured on": _listed(rows.files),
        _DATES: _dates(rows.config, rows.batches(columns)),
    }
    analysis.write_report(
        location,
        served.model,
        served.encoder,
        rows.batches(columns),
        config=rows.config,
        history=served.metadata["history"],
        evaluation=found,
        about=about,
    )
    return found


def _baseline(
    version: Location, config: Config, columns: Columns, labels: list[str]
) -> tuple[Contender, list[str]]:
    """Opens a version, if it can score rows that were read for this configuration."""
    served = serving.load(version)
    outputs, notes = matched_outputs(served, config, labels)
    baseline = Contender.of(served, outputs, columns.__contains__)
    for name, kind in baseline.columns.items():
        if columns.get(name) != kind:
            raise InputError(
                f"It has the field {name!r}, which this model lacks or reads in another way. "
                "`fwfm evaluate --baseline` can compare the two."
            )
    return baseline, notes


def _listed(paths: Sequence[str]) -> str:
    if len(paths) <= _LISTED_FILES:
        return ", ".join(paths)
    return f"{len(paths):,} files, from {paths[0]} to {paths[-1]}"


def _dates(config: Config, batches: Iterable[pa.RecordBatch]) -> str:
    """Returns the span of `data.time`, or else of the first timestamp field, or ""."""
    clocks = {c: own for c, own in readers(config.fields).items() if isinstance(own, Timestamp)}
    if (name := config.data.time or next(iter(clocks), None)) is None:
        return ""
    clock = clocks.get(name) or Timestamp()
    first = last = np.nan
    for batch in (batch for batch in batches if name in batch.column_names):
        seconds = clock.seconds(batch[name].cast(pa.string()))
        first = np.fmin.reduce(seconds, initial=first)
        last = np.fmax.reduce(seconds, initial=last)
    return "" if np.isnan(first) else f"{_date(first)} to {_date(last)}, by the column {name}"


def _date(seconds: float) -> str:
    return str(np.datetime64(int(seconds // 60), "m")).replace("T", " ")
