"""`fwfm train`: calls `fk.train` and prints the result."""

from typing import Annotated

import typer

from fwfm_keras.cli import console
from fwfm_keras.cli.options import ConfigFile, Json, Output


def train(
    config_file: ConfigFile,
    output: Output = None,
    warm_start: Annotated[
        bool,
        typer.Option("--warm-start", help="Start from the last model that was trained into DIR."),
    ] = False,
    logs: Annotated[str | None, typer.Option(help="A folder for TensorBoard logs.")] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Replace a model that the pipeline has pushed to DIR.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Train a model and add it to a TF Serving model folder as a new version."""
    console.import_quietly()
    with console.hidden_native_log():
        import fwfm_keras as fk
        from fwfm_keras.analysis.diagnosis import by_label

        config = fk.config.load(config_file)
        run = fk.train(config, output, warm_start=warm_start, logs=logs, force=force)
    if not run.version:  # Only the chief of several workers writes.
        return
    refit = run.before_refit is not None
    if as_json:
        places = {"version": run.version, "report": run.report}
        metrics = {"metrics": run.metrics, "test_metrics": run.test_metrics}
        console.print_json(places | metrics | {"refit": refit, "warnings": run.warnings})
        return
    names = list(config.data.labels)
    for split, values in (("validation", run.metrics), ("test", run.test_metrics)):
        for label, own in by_label(values or {}).items():
            title = [(label or names[0]).ljust(max(map(len, names)))] if names[1:] else []
            print(f"{split:<10}", *title, *(_cell(*item) for item in own.items()), sep="  ")
    if refit:
        print("The validation metrics were measured before the model learned from those rows too.")
    print(f"Exported {run.version}\nWrote {run.report}")


def _cell(name: str, value: float) -> str:
    return f"{name} {value:.0f}" if name == "skipped_groups" else f"{name} {value:.4f}"
