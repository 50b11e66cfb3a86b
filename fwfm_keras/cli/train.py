"""`fwfm train`: calls `fk.train` and prints the result."""

from typing import Annotated

import typer

from fwfm_keras.cli import console
from fwfm_keras.cli.options import ConfigFile, Output


def train(
    config_file: ConfigFile,
    output: Output = None,
    warm_start: Annotated[
        bool,
        typer.Option("--warm-start", help="Start from the last model that was trained into DIR."),
    ] = False,
    logs: Annotated[str | None, typer.Option(help="A folder for TensorBoard logs.")] = None,
) -> None:
    """Train a model and add it to a TF Serving model folder as a new version."""
    console.import_quietly()
    with console.hidden_native_log():
        import fwfm_keras as fk

        run = fk.train(config_file, output, warm_start=warm_start, logs=logs)
    if run.version:
        for split, metrics in (("validation", run.metrics), ("test", run.test_metrics)):
            if metrics:
                cells = (f"{name} {value:.4f}" for name, value in metrics.items())
                print(f"{split:<10}", *cells, sep="  ")
        print(f"Exported {run.version}\nWrote {run.report}")
