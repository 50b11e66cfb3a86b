"""`fwfm embeddings`: a field's tokens and their vectors."""

import re
from typing import Annotated

import typer

from fwfm_keras.cli import console
from fwfm_keras.cli.options import Directory, Flags, read_options, reads_files


@reads_files
def embeddings(
    flags: Flags,
    directory: Directory,
    field: Annotated[str, typer.Option(metavar="NAME", help="The field whose vectors to write.")],
    values: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="Write the distinct values of this file instead. A hashed field needs it.",
        ),
    ] = None,
    output: Annotated[
        str | None,
        typer.Option(help="The Parquet file to write.", show_default="<field>-embeddings.parquet"),
    ] = None,
) -> None:
    """Write a field's tokens and their embeddings as Parquet, with the columns token and vector."""
    console.import_quietly()
    import pyarrow.parquet as pq

    import fwfm_keras as fk
    from fwfm_keras.serving.embedding_tables import VECTOR, find_part
    from fwfm_keras.store import files

    served = fk.serving.load(directory)
    trained_with = (served.metadata.get("config") or {}).get("data", {})
    fitted, _ = find_part(served.encoder, field)
    columns = {name: served.encoder.columns[name] for name in fitted.sources}
    with read_options(flags, trained_with) as options, console.hidden_stderr():
        rows = fk.data.read(values, columns, options, for_scoring=True) if values else None
        table = fk.serving.embeddings(served.model, served.encoder, field, rows)
    # A field's name may hold a slash, which must not choose a folder.
    output = output or re.sub(r"\W", "_", field) + "-embeddings.parquet"
    with files.writing(output) as file:
        pq.write_table(table, file)
    size = table[VECTOR].type.list_size
    print(f"Wrote {output}: {len(table):,} vectors of dimension {size}.")
