"""`fwfm predict`: a score for each row of a file."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from fwfm_keras.cli import console
from fwfm_keras.cli.options import Directory, Flags, listed, read_options, reads_files

if TYPE_CHECKING:
    import pyarrow as pa

    from fwfm_keras.cli.cells import CsvWriter
    from fwfm_keras.data import ReadOptions
    from fwfm_keras.serving import Served


@reads_files
def predict(
    flags: Flags,
    directory: Directory,
    file: Annotated[str, typer.Argument(metavar="FILE", help="A file, folder or glob to score.")],
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="Columns of FILE to copy beside the predictions."),
    ] = None,
    verbatim: Annotated[
        bool,
        typer.Option("--verbatim", help="Put no apostrophe before a cell that is like a formula."),
    ] = False,
) -> None:
    """Write CSV to standard output: a prediction for each row of FILE, in order.

    With several labels, each has a column of its name. A bias field's column is not read.

    FILE is read as the training files were, unless an option says otherwise.
    """
    console.import_quietly()
    import fwfm_keras as fk
    from fwfm_keras.cli.cells import CsvWriter
    from fwfm_keras.serving.coverage import SAMPLE_ROWS
    from fwfm_keras.serving.scorer import UNNAMED
    from fwfm_keras.serving.signatures import score_keys

    names, served = listed(keep), fk.serving.load(directory)
    scores = list(score_keys(served.labels, UNNAMED).values())
    header = [*_kept_names(names, scores), *scores]
    trained_with = (served.metadata.get("config") or {}).get("data", {})
    # Scores wait in a file, so that a bad row late in the input leaves no partial output.
    with read_options(flags, trained_with) as options, tempfile.TemporaryFile() as output:
        with console.hidden_stderr():
            writer = CsvWriter(output, header, verbatim)
            sample, rows = fk.data.reservoir(
                _score(served, file, names, options, writer), SAMPLE_ROWS
            )
            warnings = served.misfits(sample) if rows else []
        output.seek(0)
        shutil.copyfileobj(output, sys.stdout.buffer)
        sys.stdout.flush()
    if writer.defused:
        warnings.append(
            f"An apostrophe was put before {writer.defused:,} of the copied cells, which a "
            "spreadsheet would run as formulas. `--verbatim` leaves them as they are."
        )
    for warning in warnings:
        console.show_warning(warning)


def _kept_names(names: list[str], scores: list[str]) -> list[str]:
    """Names the copied columns. A label's column is `logged_click`, beside the score `click`."""
    from fwfm_keras.errors import InputError

    kept = [f"logged_{name}" if name in scores and scores[1:] else name for name in names]
    if twice := [name for name in kept if [*kept, *scores].count(name) > 1]:
        raise InputError(f"--keep cannot copy {twice[0]!r}, which is the name of a new column.")
    return kept


def _score(
    served: "Served", file: str, names: list[str], options: "ReadOptions", writer: "CsvWriter"
) -> Iterator["pa.RecordBatch"]:
    """Writes each row's line, and yields the rows."""
    import pyarrow as pa

    import fwfm_keras as fk
    from fwfm_keras.cli.cells import Cells
    from fwfm_keras.data.tensors import in_tables

    cells = Cells(file, names, options) if names else None
    for table in in_tables(fk.data.read(file, served.columns, options, for_scoring=True)):
        copied = cells.take(len(table)) if cells else []
        scores = served.scores(table).values()
        writer.write(copied, [pa.array(own).cast(pa.string()) for own in scores])
        yield from table.to_batches()
