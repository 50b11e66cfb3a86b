"""Measures any export on any labelled rows."""

from collections.abc import Mapping, Sequence
from typing import Any

from fwfm_keras import serving
from fwfm_keras.analysis.evaluation import Evaluation
from fwfm_keras.data import ReadOptions
from fwfm_keras.runs.baselines import matched_outputs
from fwfm_keras.runs.judging import judge
from fwfm_keras.runs.labelled import Labelled
from fwfm_keras.runs.scoring import Contender
from fwfm_keras.serving import Served
from fwfm_keras.store.files import Location


def evaluate(
    directory: Location,
    data: Any,
    *,
    baseline: Location | None = None,
    by: str | Sequence[str] = (),
    importance: bool = False,
    label: str | Mapping[str, str] | None = None,
    positive_label: str | None = None,
    task: str | None = None,
    weight: str | None = None,
    trials: str | None = None,
    group: str | None = None,
    options: ReadOptions | None = None,
) -> Evaluation:
    """Measures an export on labelled rows, with confidence intervals, as `fwfm evaluate` does.

    The arguments from `label` on default to the export's configuration.

    Args:
        directory: a model folder or one version, as a path or a URL.
        data: a file, folder or glob, or a DataFrame, an Arrow table or a dict of arrays.
        baseline: another folder or version to compare with, on the same rows.
        by: one or more columns to slice the rows by. They need not be fields.
        importance: whether to measure each field's permutation importance.
        label: the label's column. An export that has no configuration needs it. For an export
            of several labels, it picks the only one to measure. A dict names the columns of the
            labels that these rows call otherwise, as in `{"clicks": "click"}`.
        positive_label: the label that means a click, if it is not 1, true or yes.
        task: "binary" or "regression".
        weight: the column of sample weights, or "" for none.
        trials: the column of impressions in an aggregated log, or "" for none.
        group: the column of groups, such as requests or users, or "" for none.
        options: how to read a text file.

    Returns:
        An `Evaluation`, with `metrics`, `baseline`, `slices`, `importance` and `warnings`. For
        several labels, its `labels` has one for each.

    Example:
        >>> log = fk.data.generate_clicks(100)
        >>> encoder = fk.FieldEncoder({"site": fk.Categorical()})
        >>> encoder.adapt(log)
        >>> _ = fk.export(fk.models.LR(encoder.layout), encoder, "ads")
        >>> fk.evaluate("ads", log, label="click").metrics["auc"].value  # not yet trained
        0.5
    """
    served = serving.load(directory)
    roles = {"positive_label": positive_label, "weight": weight, "group": group}
    rows = Labelled(served, data, options, task, label, trials=trials, **roles)
    return evaluate_rows(served, rows, serving.load(baseline) if baseline else None, by, importance)


def evaluate_rows(
    served: Served,
    rows: Labelled,
    baseline: Served | None = None,
    by: str | Sequence[str] = (),
    importance: bool = False,
) -> Evaluation:
    config, labels = rows.config, rows.labels
    outputs = {name: name if labels else served.labels[0] for name in config.data.labels}
    model, other, notes = Contender.of(served, outputs, rows.has), None, rows.notes
    if baseline:
        trained_as = None if labels else served.labels[0]
        outputs, more_notes = matched_outputs(baseline, config, labels, trained_as)
        other, notes = Contender.of(baseline, outputs, rows.has), [*notes, *more_notes]
    by = [by] if isinstance(by, str) else list(dict.fromkeys(by))
    options: dict[str, Any] = {"labels": labels, "by": by, "importance": importance, "notes": notes}
    return judge(config, rows.batches, rows.files, model, other, **options)
