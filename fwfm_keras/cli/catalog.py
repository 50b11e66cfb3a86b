"""`fwfm catalog`: new items for `rank`, without training again."""

from pathlib import Path
from typing import Annotated

import typer

from fwfm_keras.cli import console
from fwfm_keras.cli.reading import Decimal, Delimiter, Encoding, Quoting, read_options


def catalog(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="A model folder, or a version.")],
    file: Annotated[str, typer.Argument(metavar="FILE", help="One row for each item.")],
    item_key: Annotated[
        str | None, typer.Option(help="The column that names an item. By default, as before.")
    ] = None,
    encoding: Encoding = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    quoting: Quoting = None,
) -> None:
    """Add a version with the same weights, whose `rank` signature scores the items in FILE."""
    console.import_quietly()
    import fwfm_keras as fk

    flags = {"encoding": encoding, "delimiter": delimiter, "decimal": decimal, "quoting": quoting}
    with read_options(flags, {}) as options, console.hidden_stderr():
        version = fk.serving.refresh_catalog(directory, file, item_key, options)
    items = fk.serving.load(version).metadata["catalog"]
    print(f"Wrote {version}: {items['items']:,} items by {', '.join(items['item_fields'])}.")
