"""Collects the parts of the report and writes the page."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
import keras
import matplotlib.style
import pandas as pd

from fwfm_keras.analysis import text
from fwfm_keras.analysis.choosing import head_of
from fwfm_keras.analysis.diagnosis import about_label, diagnose
from fwfm_keras.analysis.evaluation import Estimates, Evaluation
from fwfm_keras.analysis.intervals import Estimate
from fwfm_keras.analysis.report import charts
from fwfm_keras.analysis.report.sample import Sample, draw_samples
from fwfm_keras.analysis.report.sections import sections
from fwfm_keras.analysis.report.values import is_in
from fwfm_keras.config import Config
from fwfm_keras.errors import InputError
from fwfm_keras.fields import FieldEncoder
from fwfm_keras.models import heads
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
    field-pair heat maps, explained rows, slices and out-of-vocabulary rates. It has those for each
    label, and the learned effects of any bias fields. It shows values from `rows`, so protect it as
    you do the data.

    Args:
        path: The file or URL to write. Its name must end in `.html`.
        model: A trained model.
        encoder: The encoder that the model was trained with.
        rows: Held-out rows with numeric labels, in any form that the encoder accepts. They are read
            once, and a random sample of at most 30,000 is scored. With several labels or an
            aggregated log, give one table and `config`, or the batches of a `ClickLog`.
        config: The run's configuration, which gives the label, task, weight and group.
        label: The name of the label column, if there is no configuration. For a model of several
            labels, it picks the only one to describe.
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
    path, outputs = _checked(path), list(heads(model))
    _check_inputs(model, encoder)
    task = config.model.task if config else task
    labels = _labels(outputs, config, label, evaluation)
    samples = draw_samples(model, encoder, rows, task, labels, config)
    warnings = [f"No row counts for the label {name!r}." for name in labels if name not in samples]
    parts, first = [], config.data.label if config else outputs[0]
    for name, sample in samples.items():
        found = evaluation and evaluation.labels.get(name, evaluation)
        known = _own(metrics or {}, name, outputs, first)
        estimates = found.metrics if found else _estimates(sample, known)
        problems = diagnose({key: own.value for key, own in estimates.items()}, task)
        warnings += [about_label(name if outputs[1:] else None, text) for text in problems]
        own_history = _own(pd.DataFrame(history).to_dict("list"), name, outputs, first)
        part = sections(head_of(model, name), encoder, sample, estimates, own_history)
        measured = sample.total if known or found else len(sample.labels)
        parts.append({"label": name, "evaluation": found, "measured": measured, **part})
    page = _template().render(
        name=config.name if config else model.name,
        model=model,
        layout=encoder.layout,
        weighted=bool(config and config.data.weight and not config.data.counts_rows),
        about={title: fact for title, fact in (about or {}).items() if fact},
        warnings=evaluation.warnings if evaluation else warnings,
        parts=parts,
        coverage=_coverage(encoder, parts[0]["sample"]),
    )
    write_whole(path, page)
    return path


def _check_inputs(model: keras.Model, encoder: FieldEncoder) -> None:
    if len(getattr(model, "inputs", None) or []) > 1 + encoder.layout.has_values:
        raise InputError(
            f"A report needs a model whose only inputs are the encoder's, and {model.name!r} has "
            "more. `fwfm evaluate` can measure its export."
        )


def _labels(
    outputs: list[str], config: Config | None, label: str | None, evaluation: Evaluation | None
) -> list[str]:
    """Returns the labels that the page describes."""
    if len(outputs) > 1:
        if evaluation and evaluation.label:
            return list(evaluation.labels) or [evaluation.label]
        return [label] if label else list(config.data.labels if config else outputs)
    if config:
        return [label if label and label in config.data.labels else config.data.label]
    if label is None:
        raise InputError("A report needs `label`, the name of the label column, or `config`.")
    return [label]


def _own(values: Mapping[str, Any], label: str, outputs: list[str], first: str) -> dict[str, Any]:
    """Keeps one label's part of some metrics or of a history.

    A later label's keys are such as `val_conversion/auc`, and the first label's have no prefix.
    Keras's own keys are such as `val_conversion_loss`, and its plain loss is that of all labels.
    """
    if len(outputs) == 1:
        return dict(values)
    marked = (key for key in values if key.startswith((f"{label}/", f"val_{label}/")))
    own = {key.replace(f"{label}/", ""): values[key] for key in marked}
    if not own:
        for key in (key for key in values if "/" not in key and key not in ("loss", "val_loss")):
            starts = (name for name in outputs if key.removeprefix("val_").startswith(f"{name}_"))
            if max(starts, key=len, default=first) == label:
                own[key] = values[key]
    return own | {key: values[key] for key in ["epoch"] if key in values}


def _coverage(encoder: FieldEncoder, sample: Sample) -> pd.DataFrame:
    layout = encoder.layout
    ids = {name: f"{size:,}" for name, size in zip(layout.names, layout.sizes, strict=True)}
    ids |= {name: f"those of {owner}" for name, owner in layout.shared.items()}
    ids |= {name: f"{len(layout.slots(name)):,} numbers" for name in layout.dense}
    shown = [part.name for own in encoder.fitted if is_in(sample.rows, own) for part in own.parts()]
    return encoder.coverage(sample.rows).assign(ids=pd.Series(ids)).loc[shown]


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


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = (text.number, text.interval, text.change, text.shorten, text.metric_title)
    sentences = (text.rows_of, text.verdict, text.with_bias)
    environment.filters |= {own.__name__: own for own in (*filters, *sentences, math.exp)}
    return environment.get_template("page.html")
