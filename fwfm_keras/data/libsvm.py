"""The formats of libsvm and libFM (`label qid:N index:value ...`) and of libffm.

These files offer the columns below, beside the label:

    field_N     libffm: the entries of field N. libsvm: the entry at place N of each line.
    feature_N   the value of index N, or 0 where a line does not have it.
    features    all the entries of a line.
    qid         the query that the line belongs to.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fwfm_keras.data.columns import list_names
from fwfm_keras.data.limits import MAX_FIELDS
from fwfm_keras.data.sparse import MOST_AMOUNTS, NUMBER, Lines, matches, to_floats
from fwfm_keras.data.text import Block, first_lines
from fwfm_keras.errors import InputError

_FIELD, _ENTRY = r"[0-9]{1,9}:", rf"[0-9]{{1,18}}:{NUMBER}"
_QUERY = r"qid:[^\s:]+"


class LibsvmLines(Lines):
    """A block of such a file.

    Attributes:
        is_ffm: whether the entries are `field:index:value`.
        width: the number of entries on the file's first line.
        has_labels: whether that line has a label. A file to be scored may have none.
    """

    @staticmethod
    def fits(text: bytes) -> bool:
        """Checks for an entry at the start of the first line that has more than a label."""
        for line in first_lines(text):
            words = [word[:99] for word in line.partition("#")[0].split(None, 2)[:2]]
            if words and re.fullmatch(NUMBER, words[0]):
                del words[0]
            if words:
                entry = rf"({_FIELD})?{_ENTRY}|{_QUERY}"
                return all(re.fullmatch(entry, word) for word in words)
        return False

    @classmethod
    def parse(cls, blocks: Iterable[Block], path: str) -> Iterator[Self]:
        last = None
        for block in blocks:
            if len((lines := cls(block, path, last)).numbers):
                yield (last := lines)

    def __init__(self, block: Block, path: str, last: "LibsvmLines | None") -> None:
        self.path = path
        words = self._split(block, last)
        self.lengths = np.bincount(self.rows, minlength=len(self.numbers))
        self.width: int = last.width if last else int(self.lengths[:1].sum())
        self.is_ffm: bool | None = last.is_ffm if last else None
        if self.is_ffm is None and len(words):
            self.is_ffm = words[0].as_py().count(":") > 1

        form = "field:index:value" if self.is_ffm else "index:value"
        pattern = _FIELD + _ENTRY if self.is_ffm else _ENTRY
        self.refuse(~matches(words, pattern), words, self.rows, f"is not {form}")
        parts = pc.split_pattern(words, ":")
        indexes, values = (pc.list_element(parts, n + bool(self.is_ffm)) for n in range(2))
        self.indexes, self.values = indexes.cast(pa.int64()).to_numpy(), to_floats(values)
        self.check_values(words)
        self.entries = pc.if_else(
            self.values == 1, indexes, pc.binary_join_element_wise(indexes, values, ":")
        )
        if self.is_ffm:
            self.fields = pc.list_element(parts, 0).cast(pa.int64()).to_numpy()
        else:
            self.fields = np.arange(len(words)) - (self.lengths.cumsum() - self.lengths)[self.rows]

    def _split(self, block: Block, last: "LibsvmLines | None") -> pa.Array:
        """Finds the lines, their labels and their queries, and returns the other words."""
        whole = lines = block.lines()
        if b"#" in block.text:
            lines = pc.ascii_rtrim_whitespace(pc.replace_substring_regex(whole, "#.*", ""))
        is_row, labelled = matches(lines, ".+"), matches(lines, r"[^\s:]+(\s.*)?")
        self.has_labels: bool = last.has_labels if last else bool(labelled[is_row][:1].all())
        if not self.has_labels:  # Then an empty line is a row with no entries.
            is_row = is_row | matches(whole, "")
        self.numbers, labelled = block.line + np.flatnonzero(is_row), labelled[is_row]

        split = pc.ascii_split_whitespace(lines.filter(is_row))
        words, starts = split.flatten(), split.offsets.to_numpy()[:-1]
        rows = pc.list_parent_indices(split).to_numpy()
        self.labels = words.take(pa.array(starts, mask=~labelled))
        is_entry = np.array(pc.not_equal(words, ""))
        is_entry[starts[labelled]] = False
        queries = np.full(len(starts), -1)
        if b"qid:" in block.text:
            found = np.flatnonzero(matches(words, _QUERY))
            queries[rows[found]], is_entry[found] = found, False
        self.queries = pc.utf8_slice_codeunits(words.take(pa.array(queries, mask=queries < 0)), 4)
        self.rows = rows[is_entry]
        return words.filter(is_entry)

    @classmethod
    def natural_columns(cls, blocks: Iterable[Self]) -> list[str]:
        """Returns `field_N` if the file has fields or is one-hot by position, else features."""
        fields: set[int] = set()
        places = pa.schema({"index": pa.int64(), "place": pa.int64()}).empty_table()
        is_one_hot, is_ffm, has_amounts, has_queries = True, False, False, False
        for lines in blocks:
            has_queries |= lines.queries.null_count < len(lines.queries)
            fields.update(pc.unique(lines.fields).to_pylist())
            if is_ffm := bool(lines.is_ffm):
                continue
            new = pa.table([lines.indexes, lines.fields], schema=places.schema)
            places = pa.concat_tables([places, new]).group_by(["index", "place"]).aggregate([])
            count = len(places["index"].unique())
            is_even = (lines.lengths == lines.width).all() and lines.width <= MAX_FIELDS
            is_one_hot &= bool(is_even) and count == len(places)
            has_amounts |= bool((lines.values != 1).any())
            if not is_one_hot and count > MOST_AMOUNTS:
                break  # No later line can change the answer.
        indexes = np.unique(places["index"])
        if is_ffm or (is_one_hot and len(fields) < len(indexes)):
            names = [f"field_{n}" for n in sorted(fields)]
        elif has_amounts and len(indexes) <= MOST_AMOUNTS:
            names = [f"feature_{n}" for n in indexes]
        else:
            names = ["features"]
        return names + ["qid"] * has_queries

    def column(self, name: str) -> pa.Array:
        if name == "qid":
            return self.queries
        if name == "features":
            return self.lists(np.ones(len(self.rows), bool))
        match = re.fullmatch(r"(field|feature)_([0-9]{1,18})", name)
        if not match:
            raise InputError(
                f"{self.path} has no column {list_names([name])}. A libsvm, libFM or libffm file "
                "has the label, `features`, `field_N`, `feature_N` and `qid`."
            )
        number = int(match[2])
        if match[1] == "feature":
            return self.sums(self.indexes == number)
        if self.is_ffm is False:
            for row in np.flatnonzero(self.lengths != max(self.width, number + 1))[:1]:
                raise InputError(
                    f"{self.place(row)} has {self.lengths[row]} entries, so {name!r} has no fixed "
                    "place. Read such a file as `features` or `feature_N`."
                )
        return self.lists(self.fields == number)
