"""Copies cells of the input into the CSV that `fwfm predict` writes."""

import json
from collections.abc import Sequence
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from fwfm_keras.data import ReadOptions, find_files
from fwfm_keras.data.columns import text_of
from fwfm_keras.data.formats import file_chunks
from fwfm_keras.data.tokens import is_list, only_items
from fwfm_keras.errors import InputError

# A spreadsheet runs a cell that starts so, even if it is quoted.
_FORMULA = r"^\s*[=+\-@]"
# Numbers and ids must still join. Without brackets, `|` or `!`, they can call nothing.
_HARMLESS = "^({})$".format(
    "|".join(
        (
            r"\s*[+-][\d.,]+([eE][+-]?\d+)?%?\s*",  # a number
            r"[+\-@][\pL\pN_.\-]*",  # a handle, or an id in URL-safe Base64
            r"\+[A-Za-z0-9+/]{15,}=*",  # an id in Base64
        )
    )
)


class Cells:
    """Reads some columns as text, exactly as they are in the file, in a pass of its own."""

    def __init__(self, file: str, names: Sequence[str], options: ReadOptions) -> None:
        self._file, self._waiting = file, pa.table(dict.fromkeys(names, pa.array([], pa.string())))
        self._coming = (
            pa.table({name: chunk.convert(name, _as_text) for name in names})
            for path in find_files(file)
            for chunk in file_chunks(path, names, options, for_scoring=True)
        )

    def take(self, rows: int) -> list[pa.Array]:
        """Returns each column's next cells."""
        while len(self._waiting) < rows:
            if (more := next(self._coming, None)) is None:
                raise InputError(f"{self._file} changed while it was being read.")
            self._waiting = pa.concat_tables([self._waiting, more])
        taken, self._waiting = self._waiting[:rows], self._waiting[rows:]
        return [column.combine_chunks() for column in taken.columns]


class CsvWriter:
    """Writes CSV that is safe to open in a spreadsheet. Arrow's writer would quote every cell.

    Attributes:
        defused: how many cells got an apostrophe, because they could have been formulas.
    """

    def __init__(self, file: IO[bytes], header: Sequence[str], verbatim: bool) -> None:
        self._file, self._verbatim, self.defused = file, verbatim, 0
        self.write([pa.array([name]) for name in header], [])

    def write(self, copied: Sequence[pa.Array], scores: Sequence[pa.Array]) -> None:
        safe = copied if self._verbatim else map(self._defuse, copied)
        lines = pc.binary_join_element_wise(*map(_quoted, safe), *scores, ",")
        self._file.write(text_of(pc.binary_join_element_wise(lines, "\n", "")))

    def _defuse(self, cells: pa.Array) -> pa.Array:
        risky = pc.match_substring_regex(cells, _FORMULA)
        if not risky.true_count:
            return cells
        risky = pc.and_not(risky, pc.match_substring_regex(cells, _HARMLESS))
        self.defused += risky.true_count
        return pc.if_else(risky, pc.binary_join_element_wise("'", cells, ""), cells)


def _quoted(cells: pa.Array) -> pa.Array:
    special = pc.match_substring_regex(cells, '[",;\t\r\n]')
    if not special.true_count:
        return cells
    inner = pc.replace_substring(cells, '"', '""')
    return pc.if_else(special, pc.binary_join_element_wise('"', inner, '"', ""), cells)


def _as_text(values: pa.Array) -> pa.Array:
    if is_list(values.type) and pc.all(pc.less_equal(pc.list_value_length(values), 1)).as_py():
        values = only_items(values)  # as a tf.Example holds a plain value
    try:
        return values.cast(pa.string()).fill_null("")
    except pa.ArrowException:  # lists, structs, UUIDs, and bytes that are not text
        return pa.array(map(_spelled, values.to_pylist()), pa.string())


def _spelled(value: object) -> str:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=_spelled)
    return "" if value is None else value.hex() if isinstance(value, bytes) else str(value)
