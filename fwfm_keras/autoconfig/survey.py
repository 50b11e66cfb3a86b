"""One pass over a log: a fair sample of its rows, and each column's distinct values."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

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
        values: its distinct values but the blank. Collecting stops past `MOST_DISTINCT`.
        blanks: how many of its cells are blank.
        has_lists: whether it holds real lists, which are joined by `LIST_SEPARATOR` here.
        problem: why it cannot be read at all, if so.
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

    def add(self, raw: pa.Array, sampled: np.ndarray) -> None:
        try:
            # Not yet known to be ids, so a float need not be small enough for one.
            is_float = pa.types.is_floating(raw.type)
            cells = pc.if_else(pc.is_nan(raw), None, raw).cast(pa.string()) if is_float else raw
            tokens = to_tokens(cells, LIST_SEPARATOR)
        except BadCell as error:
            self.problem, tokens = str(error).rstrip("."), pa.repeat("", len(raw))
        if is_list(raw.type):
            self.has_lists |= (pc.max(pc.list_value_length(raw)).as_py() or 0) > 1
        self.blanks += pc.sum(pc.equal(tokens, "")).as_py() or 0
        self.sample = pa.concat_arrays([self.sample, tokens.filter(sampled)])
        if self.is_counted:
            self._new_values.append(tokens.unique())
            if sum(map(len, self._new_values)) > len(self.values):
                self.merge()

    def merge(self) -> None:
        values = pa.concat_arrays([self.values, *self._new_values]).unique()
        self.values, self._new_values = values.filter(pc.not_equal(values, "")), []


def survey(chunks: Iterable[Chunk]) -> tuple[int, dict[str, Column]]:
    """The number of rows, and the columns. The sample is fair however the rows are sorted."""
    random, rows = np.random.default_rng(0), 0
    columns: dict[str, Column] = {}
    # Each row draws a number, and the sample is the rows with the lowest.
    kept, limit = np.empty(0), 1.0
    for chunk in chunks:
        draws = random.random(len(next(iter(chunk.columns.values()))))
        rows += len(draws)
        for name, raw in chunk.columns.items():
            columns.setdefault(name, Column(name)).add(raw, draws < limit)
        kept = np.append(kept, draws[draws < limit])
        if len(kept) > SAMPLE_ROWS:
            limit = np.partition(kept, SAMPLE_ROWS)[SAMPLE_ROWS]
            for column in columns.values():
                column.sample = column.sample.filter(kept < limit)
            kept = kept[kept < limit]
    for column in columns.values():
        column.merge()
    return rows, columns
