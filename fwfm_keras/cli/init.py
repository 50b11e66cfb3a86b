"""`fwfm init`: writes a configuration from the data."""

import os
import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fwfm_keras.cli import console
from fwfm_keras.cli.options import Flags, read_options, reads_files

if TYPE_CHECKING:
    from fwfm_keras.config import Draft

_FEW_ROWS = 2000


@reads_files
def init(
    flags: Flags,
    paths: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="Files, folders or globs of rows.")
    ],
    label: Annotated[
        list[str],
        typer.Option(
            help="The column to predict, or its position from 0 if unnamed. Repeat it for several."
        ),
    ],
    output: Annotated[
        str, typer.Option(help="The file to write. It names the model.")
    ] = "model.yaml",
    validation: Annotated[str | None, typer.Option(help="Rows to validate on.")] = None,
    positive_label: Annotated[str | None, typer.Option(help="The label of a click.")] = None,
    task: Annotated[
        str | None, typer.Option(help="binary or regression. By default, what the labels suggest.")
    ] = None,
    time: Annotated[
        str | None,
        typer.Option(help="The column of event times, or '' for none.", show_default="found"),
    ] = None,
    group: Annotated[
        str | None,
        typer.Option(help="The column of sessions, or '' for none.", show_default="found"),
    ] = None,
    weight: Annotated[
        str | None, typer.Option(help="The column of sample weights, or '' for none.")
    ] = None,
    trials: Annotated[
        str | None,
        typer.Option(
            help="The column of impressions in an aggregated log, or '' for none.",
            show_default="found",
        ),
    ] = None,
    bias: Annotated[
        list[str] | None,
        typer.Option(help="A column that only training reads, such as the position."),
    ] = None,
    target_stats: Annotated[
        bool, typer.Option(help="Add the target statistics that lower the loss in held-out rows.")
    ] = True,
    force: Annotated[bool, typer.Option("--force", help="Replace the output file.")] = False,
) -> None:
    """Inspect FILE and write a commented configuration that is ready to train."""
    console.import_quietly()
    import fwfm_keras as fk
    from fwfm_keras.store import files

    local = files.local_path(output)
    if files.exists(output) and not force:
        raise fk.InputError(f"{output} exists. Choose another --output, or add --force.")
    if output in paths or any(_are_one_file(local, files.local_path(path)) for path in paths):
        raise fk.InputError(f"{output} is the data itself. Choose another --output.")
    if validation:
        fk.data.find_files(validation)
    choices: dict[str, Any] = {
        "task": task,
        "positive_label": positive_label,
        "time": time,
        "group": group,
        "weight": weight,
        "trials": trials,
        "bias": bias or (),
    }
    with read_options(flags | choices, {}, ["label"]) as options, console.hidden_stderr():
        draft = fk.config.infer(paths, label, options=options, target_stats=target_stats, **choices)

    name = re.sub(r"[^\w.-]+", "_", Path(files.name(output)).stem).strip("._-")[:80] or "model"
    train = [_seen_from(local, path) for path in paths]
    text = draft.to_yaml(
        name, train if len(train) > 1 else train[0], validation and _seen_from(local, validation)
    )
    if draft.rows < _FEW_ROWS:
        _check_split(draft.to_yaml(name, paths, validation))
    files.write_bytes(output, text.encode(errors="surrogateescape"))
    _show(draft)
    typer.echo(f"Wrote {output}. Next: fwfm train {shlex.quote(output)}")


def _check_split(text: str) -> None:
    """Refuses a log so small that holding rows out leaves nothing to learn or to validate."""
    import fwfm_keras as fk
    from fwfm_keras.config.yaml_text import parse_yaml

    config = fk.config.parse(parse_yaml(text.encode(errors="surrogateescape")))
    log, label = fk.data.ClickLog(config), config.data.label
    next(log.batches("validation"))
    if len({value for batch in log.batches("train") for value in batch[label].to_pylist()}) < 2:
        raise fk.InputError(
            f"{config.data.source} has too few rows: without those that are held out for "
            f"validation, the label {label!r} is always the same."
        )


def _are_one_file(first: Path | None, second: Path | None) -> bool:
    return bool(first and second and first.exists() and second.exists() and first.samefile(second))


def _seen_from(config: Path | None, path: str) -> str:
    """Returns a relative path as the configuration needs it: starting from its own folder."""
    if "://" in path or os.path.isabs(path):
        return path
    return os.path.relpath(path, config.parent.resolve()) if config else os.path.abspath(path)


def _show(draft: "Draft") -> None:
    from rich import box, filesize
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(
        Column("column", overflow="fold"),
        Column("kind", no_wrap=True),
        Column("distinct", justify="right", no_wrap=True),
        Column("blank", justify="right", no_wrap=True),
        "why",
        box=box.SIMPLE_HEAD,
    )
    for one in [*draft.columns, *draft.added]:
        name = one.name if one.name.isprintable() else repr(one.name)
        kind = one.field.kind if one.field else "left out"
        is_counted = one.distinct or one.blank_rate  # Vectors and their like are not.
        counts = (one.cardinality, f"{one.blank_rate:.1%}") if is_counted else ("", "")
        cells = (name, kind, *counts, one.reason)
        table.add_row(*map(Text, cells), style=None if one.field else "yellow")
    screen = Console()
    screen.width = screen.width if screen.is_terminal else 160
    screen.print(table)
    if columns := draft.options.columns:
        label = str(draft.options.label)
        place = f"at {columns.index(label)}" if label in columns else "in the folders' names"
        typer.echo(f"With no header, columns are named by position from 0. The label is {place}.")
    if draft.time:
        typer.echo(f"The time of a row is {draft.time!r}. Choose another column with --time.")
    for label, later in draft.later_labels.items():
        typer.echo(f"The label {label!r}: {later.reason or 'learned where it is not blank'}.")
    if trials := draft.trials or (draft.rates and draft.weight):
        typer.echo(
            f"Each row sums up the trials in {trials!r}. Choose another column with --trials."
        )
    elif draft.weight:
        typer.echo(f"The weight of a row is {draft.weight!r}. Choose another column with --weight.")
    if draft.group:
        typer.echo(f"The group of a row is {draft.group!r}. Choose another column with --group.")
    for hint in draft.hints:
        typer.echo(hint)
    typer.echo(
        f"{draft.rows:,} rows, {len(draft.fields) + len(draft.added)} fields, {draft.task} task. "
        f"The model will take up to about {filesize.decimal(draft.model_bytes)} of memory."
    )
