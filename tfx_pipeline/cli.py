"""The `fwfm-tfx` command. Subcommands import TFX when they run, so that `--help` is quick."""

import contextlib
import importlib.util
import logging
import os
import sys
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fwfm_keras.cli import console
from fwfm_keras.cli.options import ConfigFile, Json, Output

if TYPE_CHECKING:
    from fwfm_keras.config import Config
    from tfx_pipeline.runners.local import Stage

REFUSED = 3  # the exit code, apart from 1 for an error and 2 for a wrong command line

app = console.new_app("Train, check and push click models through a TFX pipeline.")


@app.command()
def run(
    config_file: ConfigFile,
    output: Output = None,
    accept_data: Annotated[
        bool, typer.Option("--accept-data", help="Do not compare the data with earlier data.")
    ] = False,
    verbose: Annotated[
        bool, typer.Option("--verbose", help="Show TFX's and Beam's logs, and tracebacks.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Run the pipeline. The exit code is 3 if a gate refuses the data or the model."""
    start = time.perf_counter()
    config = _load(config_file, "tfx_pipeline.runners.local")
    from fwfm_keras import FwfmError
    from tfx_pipeline import Refused
    from tfx_pipeline.runners import local, result
    from tfx_pipeline.state.workspace import Workspace

    folder, terminal = Workspace.of(config, output).output, sys.stdout
    stages: dict[str, Stage] = {}

    def report(stage: "Stage") -> None:
        stages[stage.name] = stage
        took = "cached" if stage.cached else f"{stage.seconds:.1f} s"
        line = f"{stage.name:<17}{took:>8}  {stage.summary}".rstrip()
        print(line, file=sys.stderr if as_json else terminal, flush=True)

    try:
        with _logs(verbose) as warned:
            local.run(config, output, report, accept_data=accept_data)
    except FwfmError as error:
        if as_json:
            console.print_json(result.summarize(folder, stages, warned, error))
        if not isinstance(error, Refused):
            if verbose:
                logging.exception("The run failed.")
            raise
        lines = [*str(error).splitlines(), *error.advice.splitlines()]
        print("Refused, so the served version is unchanged:", *lines, sep="\n  ", file=sys.stderr)
        raise typer.Exit(REFUSED) from None
    if as_json:
        console.print_json(result.summarize(folder, stages, warned))
    else:
        print(
            f"Done in {time.perf_counter() - start:.0f} s: {stages['Pusher'].summary} in {folder}"
        )


@app.command()
def status(
    config_file: ConfigFile,
    output: Output = None,
    last: Annotated[int, typer.Option(min=1, help="How many runs to list.")] = 20,
    as_json: Json = False,
) -> None:
    """List the runs with their metrics and verdicts, and the data behind the served version."""
    config = _load(config_file, "tfx_pipeline.state.status")
    from tfx_pipeline.state.status import describe, summarize

    if as_json:
        console.print_json(summarize(config, output, last))
    else:
        print(describe(config, output, last))


@app.command()
def rollback(
    config_file: ConfigFile,
    output: Output = None,
    to: Annotated[
        int | None, typer.Option(metavar="VERSION", help="The default is the previous model.")
    ] = None,
) -> None:
    """Serve an earlier version again. Later runs build on it."""
    config = _load(config_file, "tfx_pipeline.state.rollback")
    from tfx_pipeline.state.rollback import roll_back

    print(f"{roll_back(config, output, to).capitalize()}.")


@app.command("compile")
def compile_for_kubeflow(
    config_file: ConfigFile,
    definition: Annotated[str, typer.Argument(metavar="FILE", help="A .json or .yaml file.")],
    image: Annotated[str, typer.Option(help="The image built from tfx_pipeline/Dockerfile.")],
    output: Annotated[str, typer.Option(metavar="DIR", help="The TF Serving model folder's URL.")],
    gpu: Annotated[str, typer.Option(help="The Trainer's GPU; '' for none.")] = "NVIDIA_TESLA_T4",
) -> None:
    """Write the pipeline's definition for Vertex AI Pipelines."""
    config = _load(config_file, "tfx_pipeline.runners.vertex")
    from tfx_pipeline.runners.vertex import compile_kubeflow

    with _logs(verbose=False):
        compile_kubeflow(config, output, definition, image, gpu)
    print(f"Wrote {definition}")


@app.command()
def demo(folder: Annotated[Path, typer.Argument(help="Where to work.")] = Path("demo")) -> None:
    """Generate a click log, run the pipeline on it, and score new rows with the pushed model."""
    _import("tfx_pipeline.runners.local")
    from tfx_pipeline.runners import demo as steps

    config_file, output = steps.write_files(folder), folder / "saved_models" / steps.NAME
    print(f"$ fwfm-tfx run {config_file} --output {output}", flush=True)
    run(str(config_file), str(output))
    print(steps.score_new_rows(output))


def main() -> None:
    console.run(app)


def _import(module: str) -> None:
    if not importlib.util.find_spec("tfx"):
        sys.exit(
            "Error: this needs TFX, which needs Python 3.13 or older. In the project's folder, "
            "`make demo` installs it in .venv-tfx. `fwfm train` needs no TFX."
        )
    console.import_quietly(module)


def _load(config_file: str, module: str) -> "Config":
    _import(module)
    from fwfm_keras import config

    return config.load(config_file)


@contextlib.contextmanager
def _logs(verbose: bool) -> Iterator[list[str]]:
    """Shows all of the libraries' logs, or only our own warnings. It gives a list of those."""
    ours: list[str] = []

    def show(message: Warning | str, category: type[Warning], *place: object) -> None:
        if is_ours := category.__module__.startswith(("fwfm_keras", "tfx_pipeline")):
            ours.append(str(message))
        if is_ours or verbose:
            console.show_warning(message)

    with contextlib.ExitStack() as stack:
        if verbose:
            from absl import logging as absl_logging

            absl_logging.set_verbosity(absl_logging.INFO)
        else:
            logging.disable()  # for good, as some of Beam's runners log while Python exits
            stack.enter_context(console.hidden_native_log())
        nowhere = stack.enter_context(open(os.devnull, "w"))
        stack.enter_context(contextlib.redirect_stdout(sys.stderr if verbose else nowhere))
        stack.enter_context(warnings.catch_warnings())
        warnings.showwarning = show  # type: ignore[assignment]
        yield ours
