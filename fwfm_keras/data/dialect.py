"""Where the records and cells of delimited text begin and end.

Arrow parses the rows. These patterns find the header, cut blocks between records, give errors
their line, and catch an unclosed quote, which Arrow would let swallow the rows after it.
"""

import itertools
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fwfm_keras.data.limits import MAX_COLUMNS

# The name of the delimiter that is any run of spaces and tabs.
SPACES = "spaces"
# Arrow takes a delimiter of one byte. ASCII's unit separator stands in for a longer one.
_STAND_IN = "\x1f"
_QUOTED = r'"(?:[^"]++|"")*+"'
_QUOTED_IN_ONE_LINE = r'"(?:[^"\n]++|"")*+"'


class Dialect:
    """Text with one delimiter, in which cells may or may not be quoted.

    Attributes:
        mark: the one character between cells, after `shorten`. The other methods take such text.
    """

    def __init__(self, delimiter: str, quoting: bool) -> None:
        self.delimiter, self.quoting = delimiter, quoting
        self.mark = delimiter if len(delimiter.encode()) == 1 else _STAND_IN
        mark = re.escape(self.mark)
        pad = "" if delimiter == " " else " *+"
        cell = plain = rf"[^{mark}\n]*+"
        if quoting:
            cell = rf'{pad}(?:{_QUOTED_IN_ONE_LINE}{plain}|{_QUOTED}{pad}|(?!"){plain})'
        record = rf'(?:[^"\n]*+|{cell}(?:{mark}{cell})*+)\n'
        self._whole_records = re.compile(f"(?:{record})*+".encode())
        self._record_or_line = re.compile(rf"{record}|[^\n]*+\n".encode())
        self._cell = re.compile(rf"({cell}|{plain})[{mark}\n]".encode())
        self._quoted_cell = re.compile(rf"(?<![^{mark}\n]){pad}({_QUOTED})".encode())

    def shorten(self, text: bytes) -> bytes:
        """Puts `mark` in place of each delimiter. Every line keeps its number."""
        mark = self.mark.encode()
        if self.delimiter == SPACES:
            return b"\n".join([mark.join(line.split()) for line in text.split(b"\n")])
        return text if self.mark == self.delimiter else text.replace(self.delimiter.encode(), mark)

    def restore(self, cells: pa.Array) -> pa.Array:
        """Puts back the delimiters that were inside quotes."""
        if self.mark == self.delimiter:
            return cells
        return pc.replace_substring(cells, self.mark, self._written)

    @property
    def _written(self) -> str:
        return " " if self.delimiter == SPACES else self.delimiter

    def whole_length(self, text: bytes) -> int:
        """Returns the length of the whole records. The next record has an unclosed quote."""
        if not self.quoting or b'"' not in text or self._is_plainly_quoted(text):
            return len(text)
        match = self._whole_records.match(text)
        return match.end() if match else 0

    def records(self, text: bytes) -> Iterator[re.Match[bytes]]:
        return self._record_or_line.finditer(text)

    def cells(self, record: bytes) -> list[str]:
        """Returns the cells without quotes and outer spaces. It stops at one past the limit."""
        cells = itertools.islice(self._cell.finditer(record), MAX_COLUMNS + 1)
        return [
            self._unquote(cell[1].decode().replace(self.mark, self._written).strip())
            for cell in cells
        ]

    def unpad(self, text: bytes) -> bytes:
        """Drops the spaces before opening quotes, which would hide those from Arrow."""
        if self.quoting and b'"' in text and b" " in text and b' "' in text:
            return self._quoted_cell.sub(rb"\1", text)
        return text

    def _is_plainly_quoted(self, text: bytes) -> bool:
        """Checks that all quotes pair up within their lines. It is fast on fully quoted files."""
        codes = np.frombuffer(text, np.uint8)
        quotes, line_ends = np.flatnonzero(codes == ord('"')), np.flatnonzero(codes == ord("\n"))
        if (np.searchsorted(quotes, line_ends) % 2).any():
            return False
        before_openers = codes[quotes[::2] - 1].tobytes()
        return not before_openers.translate(None, b'"\n' + self.mark.encode())

    def _unquote(self, cell: str) -> str:
        if self.quoting and (match := re.match(_QUOTED, cell)):
            return (match[0][1:-1].replace('""', '"') + cell[match.end() :]).strip()
        return cell
