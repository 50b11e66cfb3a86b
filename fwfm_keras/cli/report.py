"""`fwfm report`: one model explained on one HTML page."""

from typing import Annotated, Any

import typer

from fwfm_keras.cli import console, options
from fwfm_keras.cli.options import Directory, Flags, read_options, reads_files


@reads_files
def report(
    flags: Flags,
    directory: Directory,
    file: options.LabelledFile,
    output: Annotated[
        str | None, typer.Option(help="The page to write.", show_default="<model>-<n>-report.html")
    ] = None,
    baseline: options.Baseline = None,
    label: options.Label = None,
    positive_label: options.PositiveLabel = None,
    task: options.Task = None,
    weight: options.Weight = None,
    trials: options.Trials = None,
    group: options.Group = None,
) -> None:
    """Write an HTML page: metrics, calibration, field importance and pairs, slices and rows.

    FILE is read as the training files were, unless an option says otherwise.

    The page shows values from FILE, so share it as you would the data.
    """
    console.import_quietly()
    import fwfm_keras as fk
    from fwfm_keras.runs.labelled import Labelled
    from fwfm_keras.runs.reporting import write_export_report
    from fwfm_keras.store import files, model_store

    served = fk.serving.load(directory)
    version = served.path if files.is_url(served.path) else served.local_path.resolve()
    model_name = files.name(model_store.folder_of(version))
    output = output or f"{model_name}-{files.name(version)}-report.html"
    roles: dict[str, Any] = {"label": options.label_choice(label), "positive_label": positive_label}
    roles |= {"weight": weight, "trials": trials, "group": group}
    with read_options(flags, {}, [*roles, "task"]) as reading, console.hidden_stderr():
        rows = Labelled(served, file, reading, task, **roles)
        other = fk.serving.load(baseline) if baseline else None
        warnings = write_export_report(output, served, rows, other).warnings
    print(f"Wrote {output}", flush=True)
    for warning in warnings:
        console.show_warning(warning)
