"""`fwfm catalog`: new items for `rank`, without training again."""

from typing import Annotated

import typer

from fwfm_keras.cli import console
from fwfm_keras.cli.options import Directory, Flags, read_options, reads_files


@reads_files
def catalog(
    flags: Flags,
    directory: Directory,
    file: Annotated[str, typer.Argument(metavar="FILE", help="One row for each item.")],
    item_key: Annotated[
        str | None, typer.Option(help="The column that identifies an item, if it has changed.")
    ] = None,
    change_inputs: Annotated[
        bool,
        typer.Option(
            "--change-inputs", help="Allow other item fields, which changes the requests to `rank`."
        ),
    ] = False,
) -> None:
    """Add a version with the same weights, whose `rank` signature scores the items in FILE."""
    console.import_quietly()
    import fwfm_keras as fk

    with read_options(flags, {}) as options, console.hidden_stderr():
        version = fk.serving.refresh_catalog(
            directory, file, item_key, options, change_inputs=change_inputs
        )
    items = fk.serving.load(version).metadata["catalog"]
    print(f"Wrote {version}: {items['items']:,} items by {', '.join(items['item_fields'])}.")
