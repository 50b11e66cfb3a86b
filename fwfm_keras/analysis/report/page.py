"""Collects the parts of the report and writes the page."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
import keras
import matplotlib.style
import pandas as pd

from fwfm_keras.analysis import text
from fwfm_keras.analysis.diagnosis import diagnose
from fwfm_keras.analysis.evaluation import Estimates, Evaluation
from fwfm_keras.analysis.intervals import Estimate
from fwfm_keras.analysis.pairs import ranked_pairs
from fwfm_keras.analysis.plots import draw_heat_maps
from fwfm_keras.analysis.report import charts
from fwfm_keras.analysis.report.insights import (
    INFORMATION,
    STRENGTH,
    explained_rows,
    importance,
    pair_tables,
)
from fwfm_keras.analysis.report.sample import Sample, draw_sample
from fwfm_keras.analysis.report.slices import slices
from fwfm_keras.config import Config
from fwfm_keras.errors import InputError
from fwfm_keras.fields import FieldEncoder
from fwfm_keras.store import files
from fwfm_keras.store.documents import write_whole
from fwfm_keras.store.model_store import SAVED_MODEL, as_given


@matplotlib.style.context(charts.STYLE)
def write_report(
    path: str | os.PathLike[str],
    model: keras.Model,
    encoder: FieldEncoder,
    rows: Any,
    *,
    config: Config | None = None,
    label: str | None = None,
    task: str = "binary",
    history: Any = None,
    metrics: Mapping[str, float] | None = None,
    evaluation: Evaluation | None = None,
    about: Mapping[str, str] | None = None,
) -> Path | str:
    """Writes a report on a model as one HTML page that needs no network and runs no script.

    The page has metrics with confidence intervals, learning curves, calibration, field importance,
    field-pair heat maps, explained rows, slices and out-of-vocabulary rates. It shows values from
    `rows`, so protect it as you do the data.

    Args:
        path: The file or URL to write. Its name must end in `.html`.
        model: A trained model.
        encoder: The encoder that the model was trained with.
        rows: Held-out rows with numeric labels, in any form that the encoder accepts. They are read
            once, and a random sample of at most 30,000 is scored.
        config: The run's configuration, which gives the label, task, weight and group.
        label: The name of the label column, if there is no configuration.
        task: The name of the task, if there is no configuration.
        history: A list with one dict of metrics for each validation, or Keras's `History.history`.
        metrics: The metrics of all the rows. By default, the page shows those of the sample.
        evaluation: What `fk.evaluate` found on the rows. It takes the place of `metrics`, and adds
            intervals, warnings and the comparison with a baseline.
        about: Facts to list at the top of the page, such as the version and the files, by title.

    Returns:
        The path of the page.

    Example:
        >>> rows = {"site": ["a", "b", "a", "b"], "click": [1, 0, 0, 0]}
        >>> encoder = fk.FieldEncoder({"site": fk.Categorical()})
        >>> _ = encoder.adapt(rows)
        >>> model = fk.models.LR(encoder.layout)
        >>> write_report("report.html", model, encoder, rows, label="click").name
        'report.html'
    """
    path, weight, group = _checked(path), None, None
    if config:
        label, task = config.data.label, config.model.task
        weight, group = config.data.weight, config.data.group
    if label is None:
        raise InputError("A report needs `label`, the name of the label column, or `config`.")
    sample = draw_sample(model, encoder, rows, task, label, weight, group)
    tables = pair_tables(model, encoder.layout, sample)
    fields = tables[INFORMATION].index
    by_slice = slices(sample, encoder, fields)
    estimates = evaluation.metrics if evaluation else _estimates(sample, metrics)
    values = {key: estimate.value for key, estimate in estimates.items()}
    page = _template().render(
        name=config.name if config else model.name,
        model=model,
        layout=encoder.layout,
        label=label,
        weighted=bool(weight),
        sample=sample,
        about={title: fact for title, fact in (about or {}).items() if fact},
        evaluation=evaluation,
        warnings=evaluation.warnings if evaluation else diagnose(values, task),
        metrics={key: estimates[key] for key in text.shown_metrics(sample.task, estimates)},
        measured=sample.total if metrics or evaluation else len(sample.labels),
        importance=importance(model, encoder, sample, fields),
        curves=charts.learning_curves(history, sample.task.loss_metric) if history else [],
        calibration=charts.calibration(sample),
        pairs=_pair_section(tables) if len(fields) > 1 else None,
        shown_fields=list(fields),
        explained=explained_rows(model, encoder, sample),
        slices=by_slice,
        worst_slices=sorted(by_slice, key=lambda row: -abs(row["gap"])),
        coverage=encoder.coverage(sample.rows).assign(ids=encoder.layout.sizes),
    )
    write_whole(path, page)
    return path


def _estimates(sample: Sample, metrics: Mapping[str, float] | None) -> Estimates:
    if metrics:
        return {key: Estimate(value) for key, value in metrics.items()}
    return sample.outcomes.measure(sample.scores).estimates


def _checked(path: files.Location) -> Path | str:
    """Returns the path, if a report there would neither overwrite data nor be deployed."""
    if not os.fspath(path).lower().endswith((".html", ".htm")) or files.is_folder(path):
        raise InputError(f"A report is a file whose name ends in .html, and {path} is not.")
    local = files.local_path(path)
    parts = os.fspath(local.resolve() if local else path).split("/")
    folders = ("/".join(parts[:end]) for end in range(1 if local else 3, len(parts)))
    if any(files.exists(f"{folder}/{SAVED_MODEL}") for folder in folders):
        raise InputError(
            f"{path} is inside a SavedModel, which is copied to servers. A report shows rows of "
            "your data, so write it somewhere else."
        )
    return as_given(path)


def _pair_section(tables: Mapping[str, pd.DataFrame]) -> dict[str, Any]:
    order = ranked_pairs(tables.get(STRENGTH, tables[INFORMATION])).index
    values = pd.DataFrame({title: ranked_pairs(table) for title, table in tables.items()}, order)
    return {
        "maps": [draw_heat_maps({title: table}) for title, table in tables.items()],
        "ranked": values,
        "has_strength": STRENGTH in tables,
    }


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = (text.number, text.interval, text.change, text.shorten, text.metric_title)
    environment.filters |= {own.__name__: own for own in (*filters, text.rows_of, text.verdict)}
    return environment.get_template("page.html")
