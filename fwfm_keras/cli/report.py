"""`fwfm report`: one model explained on one HTML page."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fwfm_keras.cli import console
from fwfm_keras.cli.options import Directory, Flags, read_options, reads_files

if TYPE_CHECKING:
    from fwfm_keras.config import Config
    from fwfm_keras.serving import Served


@reads_files
def report(
    flags: Flags,
    directory: Directory,
    file: Annotated[str, typer.Argument(metavar="FILE", help="A labelled file, folder or glob.")],
    output: Annotated[
        str | None, typer.Option(help="The page to write.", show_default="<model>-<n>-report.html")
    ] = None,
    label: Annotated[str | None, typer.Option(help="The label's column.")] = None,
    task: Annotated[str | None, typer.Option(help="binary or regression.")] = None,
) -> None:
    """Write an HTML page: metrics, calibration, field pairs, slices and explained rows.

    FILE is read as the training files were, unless an option says otherwise.

    The page shows values from FILE, so share it as you would the data.
    """
    console.import_quietly()
    import fwfm_keras as fk
    from fwfm_keras.store import files, model_store

    served = fk.serving.load(directory)
    version = served.path if files.is_url(served.path) else served.local_path.resolve()
    model_name = files.name(model_store.folder_of(version))
    output = output or f"{model_name}-{files.name(version)}-report.html"
    settings = served.metadata["config"] or {
        "name": "model",
        "data": {"train": file},
        "fields": served.encoder.fields,
        "model": {},
    }
    settings["data"] |= {"label": label} if label else {}
    settings["model"] |= {"task": task} if task else {}
    if "label" not in settings["data"]:
        raise fk.InputError(f"{served.path} was exported without a configuration. Give --label.")
    with read_options(flags, settings["data"]) as options, console.hidden_stderr():
        config = fk.config.parse({**settings, "data": settings["data"] | options.model_dump()})
        fk.analysis.write_report(
            output,
            served.model,
            served.encoder,
            fk.data.ClickLog(config).labelled(file),
            config=config,
            history=served.metadata["history"],
            metrics=_measure(served, config, file),
        )
    print(f"Wrote {output}")


def _measure(served: "Served", config: "Config", file: str) -> dict[str, float]:
    """Returns the metrics of all the file's rows. The rest of the page uses a sample."""
    import pyarrow as pa

    import fwfm_keras as fk

    roles = {
        "labels": config.data.label,
        "weights": config.data.weight,
        "groups": config.data.group,
    }
    roles = {role: name for role, name in roles.items() if name}
    kept = []

    def batches() -> Iterator[Any]:
        for batch in fk.data.ClickLog(config).labelled(file):
            kept.append(pa.record_batch({role: batch[name] for role, name in roles.items()}))
            yield batch

    scores, table = served.predict(batches()), pa.Table.from_batches(kept)
    columns = dict(zip(table.column_names, table.columns, strict=True))
    return fk.analysis.metrics(predictions=scores, task=config.model.task, **columns)
