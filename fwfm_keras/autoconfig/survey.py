"""One pass over a log, which gives a uniform sample and each column's distinct values."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fwfm_keras.data import reservoir
from fwfm_keras.data.columns import BadCell, Chunk, text_of
from fwfm_keras.data.fingerprints import scramble
from fwfm_keras.data.tokens import is_list, only_items, to_tokens, too_large_for_ids

SAMPLE_ROWS = 100_000
LARGE_ROWS = 1_000_000
MOST_DISTINCT = 500_000
JOINER = "\x1f"
_MOST_DELIVERIES = 4
_PLACE = ""  # No column has this name.


@dataclass
class Column:
    """What one pass shows of a column, read as tokens.

    Attributes:
        sample: its cells in the sampled rows.
        values: its distinct values, without the blank. Above `MOST_DISTINCT`, only those of a new
            shape are added, which is how one bad cell among numbers or times is still found.
        blanks: how many of its cells are blank.
        has_lists: whether it holds real lists, which are joined by `JOINER` here.
        has_durations: whether its type is a duration, whose token is a number of seconds.
        has_large_floats: whether it holds floats that are too large to be ids.
        has_entries: whether it holds the `index:value` entries of libFM and its like.
        most_entries: the largest number of those in a cell.
        vector_sizes: the lengths of its cells, if they are real lists of decimals. Those are not
            read as tokens, which would take long and fill the memory.
        problem: the reason why it cannot be read at all, or None.
    """

    name: str
    sample: pa.Array = field(default_factory=lambda: pa.array([], pa.string()))
    values: pa.Array = field(default_factory=lambda: pa.array([], pa.string()))
    blanks: int = 0
    has_lists: bool = False
    has_durations: bool = False
    has_large_floats: bool = False
    has_entries: bool = False
    most_entries: int = 0
    vector_sizes: set[int] = field(default_factory=set)
    problem: str | None = None
    _shapes: set[int] = field(default_factory=set)
    _new_values: list[pa.Array] = field(default_factory=list)

    @property
    def is_counted(self) -> bool:
        return len(self.values) <= MOST_DISTINCT

    @functools.cached_property
    def codes(self) -> np.ndarray:
        """The sampled cells as numbers from 0, which are equal where the cells are."""
        return to_codes(self.sample)

    @functools.cached_property
    def is_filled(self) -> np.ndarray:
        return np.asarray(pc.not_equal(self.sample, ""))

    @property
    def plain_numbers(self) -> np.ndarray:
        """The sampled cells in float64. A cell that is not a plain number gives NaN."""
        return pd.to_numeric(self.sample.to_pandas(), errors="coerce").to_numpy(np.float64)

    def add(self, raw: pa.Array, are_entries: bool) -> pa.Array:
        """Takes note of some more cells, and returns them as tokens."""
        if is_list(raw.type) and (pc.max(pc.list_value_length(raw)).as_py() or 0) > 1:
            self.has_lists = True
            if self.vector_sizes or _has_decimals(raw.flatten()):
                self.vector_sizes |= set(pc.list_value_length(raw).unique().to_pylist()) - {0, None}
        elif is_list(raw.type) and pa.types.is_floating(raw.type.value_type):
            raw = only_items(raw)  # as tf.Example holds plain values
        if raw.type in (pa.float32(), pa.float64()):
            floats = raw.to_numpy(zero_copy_only=False)
            self.has_large_floats |= bool(too_large_for_ids(floats).any())
        self.has_durations |= pa.types.is_duration(raw.type)
        if self.problem or self.vector_sizes:
            return pa.repeat("", len(raw))
        try:
            tokens, distinct = _tokens_and_distinct(raw) if self.is_counted else (_tokens(raw),) * 2
        except BadCell as error:
            self.problem = str(error).rstrip(".")
            return pa.repeat("", len(raw))
        if are_entries and pa.types.is_string(raw.type):
            self.has_entries = True
            spaces = pc.max(pc.count_substring(tokens, " ")).as_py()
            self.most_entries = max(self.most_entries, spaces + 1)
        if pc.min(pc.binary_length(distinct)).as_py() == 0:
            self.blanks += int((pc.binary_length(tokens).to_numpy() == 0).sum())
        if self.is_counted:
            self._new_values.append(distinct)
            # Each merge hashes all the values again, so it is put off while there is room.
            if sum(map(len, self._new_values)) > min(10 * len(self.values), MOST_DISTINCT):
                self.merge()
        else:
            self._new_values.append(self._new_shapes(tokens))
        return tokens

    def _new_shapes(self, tokens: pa.Array) -> pa.Array:
        """Returns a cell for each new combination of a length, a first byte and a last byte."""
        lengths = pc.binary_length(tokens).to_numpy()
        text, ends = np.frombuffer(text_of(tokens) + b" ", np.uint8), np.cumsum(lengths)
        firsts, lasts = text[ends - lengths].astype(np.int32), text[ends - 1]
        shapes = pa.array(np.minimum(lengths, 255) << 16 | firsts << 8 | lasts)
        new = sorted(set(shapes.unique().to_pylist()) - self._shapes)
        self._shapes.update(new)
        return tokens.take(pc.index_in(pa.array(new, shapes.type), shapes))

    def merge(self) -> None:
        values = pa.concat_arrays([self.values, *self._new_values])
        if self.is_counted:  # Otherwise no one needs their exact number.
            values = values.unique()
        self.values, self._new_values = values.filter(pc.not_equal(values, "")), []


@dataclass(frozen=True)
class Survey:
    """The columns of a log, with a sample from which the copies of a row have been removed.

    Attributes:
        rows: the number of all rows.
        places: the position in the log of each sampled row, in rising order.
        originals: about how many rows the log would have without the copies.
    """

    columns: dict[str, Column]
    rows: int
    places: np.ndarray
    originals: float

    @property
    def fraction(self) -> float:
        """The chance that a row, or a copy of it, is in the sample."""
        return len(self.places) / self.originals

    @property
    def first_deliveries(self) -> float:
        """The fraction of the sampled rows that are no copy of a row that the sample missed."""
        return min(SAMPLE_ROWS / self.rows, 1) / self.fraction

    @property
    def is_large(self) -> bool:
        """Whether training takes so long that a costlier field must gain much."""
        return self.rows >= LARGE_ROWS

    def row_hashes(self, names: Iterable[str]) -> np.ndarray:
        """Returns a number for each sampled row, which is equal where these columns are."""
        hashes = np.zeros(len(self.places), np.uint64)
        for name in names:
            hashes = scramble(hashes ^ self.columns[name].codes.view(np.uint64))
        return hashes

    def is_row_id(self, column: Column) -> bool:
        """Checks that under 2% of the values repeat. A sample shows only some of the repeats."""
        filled = column.codes[column.is_filled]
        repeats = len(filled) - len(np.unique(filled))
        return len(filled) > 32 and repeats < 0.02 * self.fraction * len(filled)

    def rows_per_value(self, column: Column) -> float:
        """Estimates how many rows of the log have the same value as the average row."""
        counts = np.bincount(column.codes[column.is_filled])
        return 1 + float(counts @ (counts - 1)) / max(int(counts.sum()), 1) / self.fraction


def survey(chunks: Iterable[Chunk]) -> Survey:
    """Reads the chunks, which must all have the same columns."""
    columns: dict[str, Column] = {}
    done = 0

    def read(chunk: Chunk) -> pa.RecordBatch:
        nonlocal done
        cells = chunk.columns.items()
        batch = pa.record_batch(
            {n: columns.setdefault(n, Column(n)).add(raw, chunk.has_entries) for n, raw in cells}
        )
        done += len(batch)
        return batch.append_column(_PLACE, pa.array(np.arange(done - len(batch), done)))

    sample, rows = reservoir(map(read, chunks), SAMPLE_ROWS)
    if not rows:
        return Survey({}, 0, np.empty(0), 0)
    firsts = sample.group_by(list(columns), use_threads=False).aggregate([(_PLACE, "min")])
    is_first = pc.is_in(sample[_PLACE], firsts.column(len(columns)).combine_chunks())
    originals = float(rows)
    # A log with few distinct rows repeats them by nature, and each repeat is a real event.
    if len(firsts) * _MOST_DELIVERIES >= len(sample):
        # A copy shows only if the sample has both of its rows.
        copies = (len(sample) - len(firsts)) * (rows / len(sample)) ** 2
        originals = max(rows - copies, rows / _MOST_DELIVERIES, len(firsts))
        sample = sample.filter(is_first)
    for column in columns.values():
        column.sample = sample[column.name].combine_chunks()
        column.merge()
    return Survey(columns, rows, sample[_PLACE].to_numpy(), originals)


def _tokens_and_distinct(raw: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Converts each distinct cell once, if the type allows that."""
    if raw.type not in (pa.string(), pa.int32(), pa.int64(), pa.float32(), pa.float64()):
        tokens = _tokens(raw)
        return tokens, tokens.unique()
    coded = raw.dictionary_encode(null_encoding="encode")
    distinct = _tokens(coded.dictionary)
    return raw if distinct.equals(coded.dictionary) else distinct.take(coded.indices), distinct


def _tokens(raw: pa.Array) -> pa.Array:
    # The column may not hold ids, so floats that are too large for an id are accepted.
    if pa.types.is_floating(raw.type):
        floats = raw.cast(pa.float32()) if pa.types.is_float16(raw.type) else raw
        raw = pc.if_else(pc.is_nan(floats), None, floats).cast(pa.string())
    return to_tokens(raw, JOINER)


def _has_decimals(items: pa.Array) -> bool:
    if not pa.types.is_floating(items.type):
        return False
    numbers = items.to_numpy(zero_copy_only=False)
    return bool((numbers > np.floor(numbers)).any())


def to_codes(cells: pa.Array) -> np.ndarray:
    return cells.dictionary_encode().indices.to_numpy().astype(np.int64)
