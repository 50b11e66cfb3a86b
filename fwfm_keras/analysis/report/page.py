"""Gathers the report's parts and writes the page."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
import keras
import pandas as pd

from fwfm_keras.analysis.pairs import correlations, ranked_pairs
from fwfm_keras.analysis.report import charts
from fwfm_keras.analysis.report.insights import INFORMATION, STRENGTH, explained_rows, pair_tables
from fwfm_keras.analysis.report.sample import draw_sample
from fwfm_keras.analysis.report.slices import slices
from fwfm_keras.analysis.text import METRIC_TITLES, shorten
from fwfm_keras.config import Config
from fwfm_keras.errors import InputError
from fwfm_keras.fields import FieldEncoder
from fwfm_keras.store.documents import write_whole

_LISTED = 10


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
) -> Path:
    """Write one HTML page that needs no network and runs no script. It shows values from `rows`.

    Args:
        path: the page's file, ending in `.html`.
        model: a trained model.
        encoder: the encoder that it was trained with.
        rows: held-out rows with numeric labels, in any form that the encoder takes. They are read
            once, and at most 30,000 are scored, chosen at random.
        config: the run's configuration, which gives the label, task, weight and group.
        label: the label's column, where there is no configuration.
        task: the task, where there is no configuration.
        history: a dict of figures for each validation, or Keras's `History.history`.
        metrics: the metrics of all the rows. By default, the page gives the sample's.
    """
    path, weight, group = checked_path(path), None, None
    if config:
        label, task = config.data.label, config.model.task
        weight, group = config.data.weight, config.data.group
    if label is None:
        raise InputError("A report needs `label`, the name of the label's column, or `config`.")
    sample = draw_sample(model, encoder, rows, task, label, weight, group)
    tables = pair_tables(model, encoder.layout, sample)
    fields = tables[INFORMATION].index
    by_slice = slices(sample, encoder, fields)
    figures = metrics or sample.metrics(groups=sample.rows[group] if group else None)
    page = _template().render(
        name=config.name if config else model.name,
        model=model,
        layout=encoder.layout,
        label=label,
        weighted=bool(weight),
        sample=sample,
        metric_titles=METRIC_TITLES,
        metrics={title: figures[key] for key, title in METRIC_TITLES.items() if key in figures},
        measured=sample.total if metrics else len(sample.labels),
        curves=charts.learning_curves(history) if history else [],
        calibration=charts.calibration(sample),
        pairs=_pair_section(tables) if len(fields) > 1 else None,
        shown_fields=list(fields),
        explained=explained_rows(model, encoder, sample),
        slices=by_slice,
        worst_slices=sorted(by_slice, key=lambda row: -abs(row["gap"]))[:_LISTED],
        coverage=encoder.coverage(sample.rows).assign(ids=encoder.layout.sizes),
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, page)
    return path


def checked_path(path: str | os.PathLike[str]) -> Path:
    """A place where a report harms nothing."""
    path = Path(path)
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise InputError(f"A report is a file whose name ends in .html, and {path} is not.")
    if any((folder / "saved_model.pb").exists() for folder in path.resolve().parents):
        raise InputError(
            f"{path} is inside a SavedModel, which gets copied to servers, and a report shows "
            "rows of your data. Write it elsewhere."
        )
    return path


def _pair_section(tables: Mapping[str, pd.DataFrame]) -> dict[str, Any]:
    order = ranked_pairs(tables.get(STRENGTH, tables[INFORMATION])).index[:_LISTED]
    return {
        "maps": {title: charts.heat_map(table) for title, table in tables.items()},
        "strongest": {pair: [table.loc[pair] for table in tables.values()] for pair in order},
        "correlation": correlations(tables)[INFORMATION].get(STRENGTH),
    }


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": _number, "shorten": shorten}
    return environment.get_template("page.html")


def _number(value: float, style: str = "#.4g") -> str:
    return "n/a" if value is None or math.isnan(value) else format(value, style)
