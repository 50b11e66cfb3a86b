"""One pass over a log, which gives a uniform sample and each column's distinct values."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from fwfm_keras.data import reservoir
from fwfm_keras.data.columns import BadCell, Chunk
from fwfm_keras.data.tokens import is_list, to_tokens

SAMPLE_ROWS = 100_000
MOST_DISTINCT = 500_000
LIST_SEPARATOR = "|"


@dataclass
class Column:
    """What one pass shows of a column, read as tokens.

    Attributes:
        sample: its cells in the sampled rows.
        values: its distinct values, without the blank. Collecting stops above `MOST_DISTINCT`.
        blanks: how many of its cells are blank.
        has_lists: whether it holds real lists, which are joined by `LIST_SEPARATOR` here.
        problem: the reason why it cannot be read at all, or None.
    """

    name: str
    sample: pa.Array = field(default_factory=lambda: pa.array([], pa.string()))
    values: pa.Array = field(default_factory=lambda: pa.array([], pa.string()))
    blanks: int = 0
    has_lists: bool = False
    problem: str | None = None
    _new_values: list[pa.Array] = field(default_factory=list)

    @property
    def is_counted(self) -> bool:
        return len(self.values) <= MOST_DISTINCT

    def add(self, raw: pa.Array) -> pa.Array:
        """Takes note of some more cells, and returns them as tokens."""
        try:
            # The column may not hold ids, so floats that are too large for an id are accepted.
            is_float = pa.types.is_floating(raw.type)
            cells = pc.if_else(pc.is_nan(raw), None, raw).cast(pa.string()) if is_float else raw
            tokens = to_tokens(cells, LIST_SEPARATOR)
        except BadCell as error:
            self.problem, tokens = str(error).rstrip("."), pa.repeat("", len(raw))
        if is_list(raw.type):
            self.has_lists |= (pc.max(pc.list_value_length(raw)).as_py() or 0) > 1
        self.blanks += pc.sum(pc.equal(tokens, "")).as_py() or 0
        if self.is_counted:
            self._new_values.append(tokens.unique())
            if sum(map(len, self._new_values)) > len(self.values):
                self.merge()
        return tokens

    def merge(self) -> None:
        values = pa.concat_arrays([self.values, *self._new_values]).unique()
        self.values, self._new_values = values.filter(pc.not_equal(values, "")), []


def survey(chunks: Iterable[Chunk]) -> tuple[int, dict[str, Column]]:
    """Returns the number of rows and the columns. Every chunk must have the same columns."""
    columns: dict[str, Column] = {}

    def read(chunk: Chunk) -> pa.RecordBatch:
        cells = chunk.columns.items()
        return pa.record_batch({n: columns.setdefault(n, Column(n)).add(raw) for n, raw in cells})

    sample, rows = reservoir(map(read, chunks), SAMPLE_ROWS)
    for column in columns.values():
        column.sample = sample[column.name].combine_chunks()
        column.merge()
    return rows, columns
