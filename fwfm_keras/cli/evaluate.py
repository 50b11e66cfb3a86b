"""`fwfm evaluate`: an export's metrics on a labelled file, with confidence intervals."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fwfm_keras.cli import console, options
from fwfm_keras.cli.options import Directory, Flags, Json, read_options, reads_files

if TYPE_CHECKING:
    from fwfm_keras.analysis import Evaluation


@reads_files
def evaluate(
    flags: Flags,
    directory: Directory,
    file: options.LabelledFile,
    baseline: options.Baseline = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="A column to slice the rows by, or several: a,b."),
    ] = None,
    importance: Annotated[
        bool, typer.Option("--importance", help="Measure each field's permutation importance.")
    ] = False,
    as_json: Json = False,
    label: options.Label = None,
    positive_label: options.PositiveLabel = None,
    task: options.Task = None,
    weight: options.Weight = None,
    trials: options.Trials = None,
    group: options.Group = None,
) -> None:
    """Print a model's metrics on FILE, each with its 95% confidence interval.

    FILE is read as the training files were, unless an option says otherwise.
    """
    console.import_quietly()
    import fwfm_keras as fk

    roles: dict[str, Any] = {"label": options.label_choice(label), "positive_label": positive_label}
    roles |= {"weight": weight, "trials": trials, "group": group}
    with read_options(flags, {}, [*roles, "task"]) as reading, console.hidden_stderr():
        found = fk.evaluate(
            directory,
            file,
            baseline=baseline,
            by=options.listed(by),
            importance=importance,
            task=task,
            options=reading,
            **roles,
        )
    if as_json:
        console.print_json(found.to_dict())
    else:
        labels = found.labels.values() or [found]
        print("\n\n\n".join("\n\n".join(_sections(own)) for own in labels), flush=True)
    for warning in found.warnings:
        console.show_warning(warning)


def _sections(found: "Evaluation") -> Iterator[str]:
    from fwfm_keras import tasks
    from fwfm_keras.analysis import text

    task, baseline = tasks.get(found.task), found.baseline
    title = f"{text.shorten(found.label, 60)}: " if found.label else ""
    summary = f"{found.version} on {text.rows_of(found)}. The mean label is {found.mean_label:.4g}."
    yield f"{title}{summary}\n{text.with_bias(found)}".rstrip()
    names = text.shown_metrics(task, found.metrics)
    columns = {"": list(map(text.metric_title, names))}
    columns["model (95% interval)"] = [text.with_interval(found.metrics[name]) for name in names]
    if baseline:
        columns["baseline"] = [text.number(baseline.metrics[name].value) for name in names]
        columns["model - baseline"] = [text.change(baseline.difference[name]) for name in names]
    yield _table(columns)
    if baseline:
        yield text.verdict(found)

    for column in dict.fromkeys(part.column for part in found.slices):
        parts = [part for part in found.slices if part.column == column]
        columns = {
            text.shorten(column, 30) + " ": [text.shorten(part.value, 30) for part in parts],
            "rows": [f"{part.rows:,}" for part in parts],
            "mean label": [text.number(part.mean_label) for part in parts],
        }
        for name in (name for name in task.metric_names if name != "normalized_entropy"):
            columns[text.metric_title(name)] = [text.with_interval(p.metrics[name]) for p in parts]
        if baseline:
            changes = [p.difference[task.loss_metric] for p in parts if p.difference]
            title = f"{text.metric_title(task.loss_metric)} - baseline's"
            columns[title] = list(map(text.change, changes))
        yield _table(columns)

    if found.importance:
        columns = {"shuffled field": [text.shorten(name, 30) for name in found.importance]}
        for name in next(iter(found.importance.values())):
            changes = [own[name] for own in found.importance.values()]
            columns[f"change in {text.metric_title(name)}"] = list(map(text.change, changes))
        yield _table(columns)


def _table(columns: dict[str, list[str]]) -> str:
    """Aligns the first column on the left, and the others on the right."""
    cells = [[title, *values] for title, values in columns.items()]
    first, *others = (max(map(len, column)) for column in cells)
    return "\n".join(
        "   ".join([name.ljust(first), *map(str.rjust, values, others)])
        for name, *values in zip(*cells, strict=True)
    )
