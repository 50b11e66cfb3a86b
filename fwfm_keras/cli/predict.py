"""`fwfm predict`: a score for each row of a file."""

import shutil
import sys
import tempfile
from typing import Annotated

import typer

from fwfm_keras.cli import console
from fwfm_keras.cli.options import Directory, Flags, read_options, reads_files


@reads_files
def predict(
    flags: Flags,
    directory: Directory,
    file: Annotated[str, typer.Argument(metavar="FILE", help="A file, folder or glob to score.")],
) -> None:
    """Write CSV to standard output: a prediction for each row of FILE, in order.

    FILE is read as the training files were, unless an option says otherwise.
    """
    console.import_quietly()
    import pyarrow as pa
    import pyarrow.csv

    import fwfm_keras as fk

    served = fk.serving.load(directory)
    trained_with = (served.metadata.get("config") or {}).get("data", {})
    # Scores wait in a file, so that a bad row late in the input leaves no partial output.
    with read_options(flags, trained_with) as options, tempfile.TemporaryFile() as scores:
        scores.write(b"prediction\n")
        with console.hidden_stderr():
            for piece in served.stream(fk.data.read(file, served.encoder.columns, options)):
                table = pa.table({"prediction": piece})
                pyarrow.csv.write_csv(table, scores, pyarrow.csv.WriteOptions(include_header=False))
        scores.seek(0)
        shutil.copyfileobj(scores, sys.stdout.buffer)
        sys.stdout.flush()
