"""The text formats of libsvm and libFM (`label index:value ...`) and of libffm.

These files name no columns, so they offer three kinds of column beside the label:

    field_N     libffm: the entries of field N. libsvm: the entry at place N of each line.
    feature_N   the value of index N, or 0 where a line does not have it.
    features    all the entries of a line.

Entries are listed as `index:value`, with spaces between them and a value of 1 left out.
"""

import re
from collections.abc import Collection, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fwfm_keras.data.columns import Chunk, list_names
from fwfm_keras.data.limits import MAX_FIELDS
from fwfm_keras.data.text import Block
from fwfm_keras.errors import InputError

_NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_ENTRY = rf"^(?:(?P<field>\d{{1,9}}):)?(?P<index>\d{{1,18}}):(?P<value>{_NUMBER})$"
_COMMENT = r"#.*"
_MOST_FEATURE_COLUMNS = 256


def is_sparse(text: bytes) -> bool:
    """Checks for a label and an entry at the start of the first line with more than a label."""
    lines = (line.partition(b"#")[0].split(None, 2) for line in text.split(b"\n", 100)[:100])
    for words in lines:
        if len(words) > 1 or (words and not re.fullmatch(_NUMBER.encode(), words[0][:99])):
            first, last = words[0][:99], words[:2][-1][:99]
            starts_well = re.fullmatch(rf"(\d+:){{0,2}}{_NUMBER}".encode(), first)
            return bool(starts_well and re.match(_ENTRY.encode(), last))
    return False


def sparse_chunks(
    blocks: Iterator[Block], path: str, names: Collection[str] | None, label: str
) -> Iterator[Chunk]:
    """Yields the named columns, or else the label and the columns that suit the first block."""
    width = None
    for block in blocks:
        lines = _Lines(block, path)
        if len(lines.labels):
            names = names or [label, *lines.natural_columns()]
            width = lines.lengths[0] if width is None else width
            columns = {n: lines.labels if n == label else lines.column(n, width) for n in names}
            yield Chunk(columns, lines.place, has_entries=True)


class _Lines:
    """A block's labels, and its entries as flat arrays."""

    def __init__(self, block: Block, path: str) -> None:
        self.path = path
        lines = pc.split_pattern(pa.array([block.text], pa.string()), "\n").flatten()
        lines = pc.ascii_trim_whitespace(pc.replace_substring_regex(lines, _COMMENT, ""))
        filled = np.flatnonzero(pc.not_equal(lines, ""))
        self.line_numbers = block.line + filled
        split = pc.ascii_split_whitespace(lines.take(filled))
        words, starts = split.flatten(), split.offsets.to_numpy()[:-1]
        # Files to be scored may have no labels.
        labelled = ~np.asarray(pc.match_substring(words.take(starts), ":"))
        self.labels = words.take(pa.array(starts, mask=~labelled))
        is_entry = np.ones(len(words), bool)
        is_entry[starts[labelled]] = False
        words = words.filter(is_entry)
        self.rows = pc.list_parent_indices(split).to_numpy()[is_entry]
        self.lengths = np.bincount(self.rows, minlength=len(filled))

        parts = pc.extract_regex(words, _ENTRY)
        fields, indexes, values = parts.flatten()
        has_field = np.asarray(pc.not_equal(fields, "").fill_null(False))
        self.is_ffm = bool(has_field[:1].all())
        for at in np.flatnonzero(np.asarray(parts.is_null()) | (has_field != self.is_ffm))[:1]:
            form = "field:index:value" if self.is_ffm else "index:value"
            raise InputError(
                f"{self.place(self.rows[at])}: {words[at].as_py()!r:.60} is not {form}."
            )
        self.indexes = indexes.cast(pa.int64()).to_numpy()
        self.values = pc.ascii_ltrim(values, "+").cast(pa.float64()).to_numpy()
        for at in np.flatnonzero(np.abs(self.values) > np.finfo(np.float32).max)[:1]:
            raise InputError(
                f"{self.place(self.rows[at])}: {words[at].as_py()!r:.60} is too large."
            )
        self.entries = pc.if_else(
            self.values == 1, indexes, pc.binary_join_element_wise(indexes, values, ":")
        )
        places = np.arange(len(words)) - (np.cumsum(self.lengths) - self.lengths)[self.rows]
        self.fields = fields.cast(pa.int64()).to_numpy() if self.is_ffm else places

    def place(self, row: int) -> str:
        return f"{self.path}, line {self.line_numbers[row]}"

    def natural_columns(self) -> list[str]:
        """Returns `field_N` if the file has fields or is one-hot by position, else features."""
        indexes, first, inverse = np.unique(self.indexes, return_index=True, return_inverse=True)
        one_hot = (
            (self.lengths == self.lengths[0]).all()
            and (self.fields[first][inverse] == self.fields).all()
            and self.lengths[0] < len(indexes)
            and self.lengths[0] <= MAX_FIELDS
        )
        if self.is_ffm or one_hot:
            return [f"field_{n}" for n in np.unique(self.fields)]
        if len(indexes) <= _MOST_FEATURE_COLUMNS:
            return [f"feature_{n}" for n in indexes]
        return ["features"]

    def column(self, name: str, width: int) -> pa.Array:
        """Returns one column. `width` is the number of entries on the file's first line."""
        if name == "features":
            return self._join(np.ones(len(self.rows), bool))
        match = re.fullmatch(r"(field|feature)_([0-9]{1,18})", name)
        if not match:
            raise InputError(
                f"{self.path} has no column {list_names([name])}. A libsvm, libFM or libffm file "
                "has the label, `features`, `field_N` and `feature_N`."
            )
        number = int(match[2])
        if match[1] == "feature":
            chosen = self.indexes == number
            sums = np.bincount(self.rows[chosen], self.values[chosen], len(self.lengths))
            return pa.array(sums, pa.float64())
        if not self.is_ffm:
            for row in np.flatnonzero(self.lengths != max(width, number + 1))[:1]:
                raise InputError(
                    f"{self.place(row)} has {self.lengths[row]} entries, so {name!r} has no fixed "
                    "place. Read such a file as `features` or `feature_N`."
                )
        return self._join(self.fields == number)

    def _join(self, chosen: np.ndarray) -> pa.Array:
        offsets = np.searchsorted(self.rows[chosen], np.arange(len(self.lengths) + 1))
        lists = pa.ListArray.from_arrays(offsets.astype(np.int32), self.entries.filter(chosen))
        return pc.binary_join(lists, " ")
