"""`fwfm train`: encode, train, evaluate and export in one process."""

import shutil
from pathlib import Path
from typing import Annotated

import typer

from fwfm_keras.cli import console


def train(
    config_file: Annotated[Path, typer.Argument(metavar="CONFIG", help="A YAML configuration.")],
    output: Annotated[
        Path | None, typer.Option(help="The model folder. By default, saved_models/<name>.")
    ] = None,
    warm_start: Annotated[
        bool, typer.Option("--warm-start", help="Start from this command's last model there.")
    ] = False,
    logs: Annotated[Path | None, typer.Option(help="A folder for TensorBoard.")] = None,
) -> None:
    """Train a model and add it to a TF Serving model folder as a new version."""
    console.import_quietly()
    with console.hidden_native_log():
        _train(config_file, output, warm_start, logs)


def _train(config_file: Path, output: Path | None, warm_start: bool, logs: Path | None) -> None:
    import fwfm_keras as fk

    config = fk.config.load(config_file)
    if config.train.distribute:  # Workers must meet before TensorFlow runs its first op.
        fk.training.devices.strategy(config.train.distribute)
    output = output or Path("saved_models", config.name)
    log = fk.data.ClickLog(config)
    # What can be wrong with the arguments is found before the training that it would waste.
    for split in filter(vars(config.data).get, ("validation", "test")):
        next(log.batches(split))  # type: ignore[arg-type]
    fk.serving.read_catalog(config)
    with fk.serving.versions.draft_in(str(output)):
        base = fk.training.Trained.load(_last_state(output)) if warm_start else None

    encoder = fk.FieldEncoder(config.fields)
    encoder.adapt(log.batches("train"), base=base.encoder if base else None)
    trained = fk.training.train(
        config, encoder, log.batches("train"), log.batches("validation"), base=base, logs=logs
    )
    if not fk.training.devices.is_chief(config.train.distribute):
        return
    model, results = trained.model, {"history": trained.history, "metrics": trained.metrics}
    lines = [_line("validation", trained.metrics)]
    if config.data.test:
        rows = fk.training.Rows(config, encoder, log.batches("test"))
        lines.append(_line("test", fk.training.evaluate(model, rows, config.model.task)))

    version = fk.export(model, encoder, output, config=config, **results)
    print(*lines, f"Exported {version}", sep="\n")
    trained.save(output / "training" / version.name)
    for state in _states(output)[:-1]:  # Only the newest is ever started from.
        shutil.rmtree(state, ignore_errors=True)
    report = output / "reports" / f"{version.name}.html"
    validation = log.batches("validation")
    fk.analysis.write_report(report, model, encoder, validation, config=config, **results)
    print(f"Wrote {report}")


def _line(split: str, metrics: dict[str, float]) -> str:
    return f"{split:<10}  " + "  ".join(f"{name} {value:.4f}" for name, value in metrics.items())


def _states(output: Path) -> list[Path]:
    folders = (record.parent for record in output.glob("training/*/training.json"))
    return sorted((f for f in folders if f.name.isdecimal()), key=lambda f: int(f.name))


def _last_state(output: Path) -> Path:
    from fwfm_keras import InputError

    if not (states := _states(output)):
        raise InputError(f"{output} has no model from `fwfm train` to start from.")
    return states[-1]
