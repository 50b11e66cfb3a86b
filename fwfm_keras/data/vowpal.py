"""Vowpal Wabbit's format: `label importance 'tag|namespace name:value name |namespace ...`.

These files offer the columns below, beside the label:

    NAMESPACE        the entries of a namespace. The one that has no name is `features`.
    NAMESPACE^NAME   the value of one entry, or 0 where a line does not have it.
    importance       the weight of the line.
    example_tag      its tag.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fwfm_keras.data.sparse import MOST_AMOUNTS, NUMBER, Lines, matches, split_first, to_floats
from fwfm_keras.data.text import Block, first_lines

# A tag either starts with a quote or touches the bar.
_TAG = r"(?:'(?P<tag>\S*)\s*|(?P<bare>\S*))"
_HEAD = rf"(?:(?P<label>{NUMBER})\s+(?:(?P<importance>{NUMBER})\s+)?)?{_TAG}"
_START = re.compile(r"(?:(?:[-+.0-9][^\s|]* +){1,3}[^\s|]* *|'[^\s|]* *|)\|")


class VowpalLines(Lines):
    """A block of such a file."""

    @staticmethod
    def fits(text: bytes) -> bool:
        """Checks the first lines. `1 | a | b`, with no namespace's name, is delimited text."""
        lines = [line[:10_000] for line in first_lines(text) if line][:3]
        return all(map(_START.match, lines)) and any(
            re.search(r"\|[^\s|]+ +[^\s|]|^[^|]*\| +[^|]+$", line) for line in lines
        )

    @classmethod
    def parse(cls, blocks: Iterable[Block], path: str) -> Iterator[Self]:
        return (lines for block in blocks if len((lines := cls(block, path)).numbers))

    def __init__(self, block: Block, path: str) -> None:
        lines = block.lines()
        filled = np.flatnonzero(pc.not_equal(lines, ""))
        self.path, self.numbers, lines = path, block.line + filled, lines.take(filled)
        every = np.arange(len(lines))
        self.refuse(~np.asarray(pc.match_substring(lines, "|")), lines, every, "has no '|'")
        heads, sections, section_rows = split_first(pc.split_pattern(lines, "|"))
        self.refuse(~matches(heads, _HEAD), heads, every, "is not `label importance 'tag`")
        label, importance, tag, bare = pc.extract_regex(heads, f"^{_HEAD}$").flatten()
        self.labels, self.importance = _or_null(label), to_floats(_or_null(importance))
        self.tags = pc.binary_join_element_wise(tag, bare, "")

        # A section's first word is its namespace, and is empty if a space follows the bar.
        split = pc.ascii_split_whitespace(pc.ascii_rtrim_whitespace(sections))
        titles, words, owners = split_first(split)
        self.rows = section_rows[owners]
        spaces, scales = self._names_and_values(titles, section_rows)
        self.spaces = pc.if_else(pc.equal(spaces, ""), "features", spaces).dictionary_encode()
        self.spaces = self.spaces.take(owners)
        self.names, values = self._names_and_values(words, self.rows)
        self.refuse(np.asarray(pc.equal(self.names, "")), words, self.rows, "has no name")
        with np.errstate(over="ignore", invalid="ignore"):
            self.values = values * scales[owners]
        self.check_values(words)
        amounts = pa.array(self.values, mask=self.values == 1).cast(pa.string())
        self.entries = pc.coalesce(
            pc.binary_join_element_wise(self.names, amounts, ":"), self.names
        )

    def _names_and_values(self, words: pa.Array, rows: np.ndarray) -> tuple[pa.Array, np.ndarray]:
        self.refuse(~matches(words, f"[^:]*(:{NUMBER})?"), words, rows, "is not name or name:value")
        names, numbers, owners = split_first(pc.split_pattern(words, ":"))
        values = np.ones(len(words))
        values[owners] = to_floats(numbers)
        return names, values

    @classmethod
    def natural_columns(cls, blocks: Iterable[Self]) -> list[str]:
        """Returns each namespace, or its single entries if it holds a few amounts."""
        names: dict[str, dict[str, None]] = {}
        with_amounts, is_weighted = set(), False
        for lines in blocks:
            is_weighted |= bool((lines.importance != 1).any())
            for space in lines.spaces.unique().to_pylist():
                chosen = lines._in_space(space)
                some = lines.names.filter(chosen).unique()[: MOST_AMOUNTS + 1]
                if len(names.setdefault(space, {})) <= MOST_AMOUNTS:
                    names[space] |= dict.fromkeys(some.to_pylist())
                if (lines.values[chosen] != 1).any():
                    with_amounts.add(space)
        columns = []
        for space, own in names.items():
            is_split = space in with_amounts and len(own) <= MOST_AMOUNTS
            columns += [f"{space}^{name}" for name in own] if is_split else [space]
        return columns + ["importance"] * is_weighted

    def column(self, name: str) -> pa.Array:
        if name == "importance":
            return pa.array(self.importance)
        if name == "example_tag":
            return self.tags
        space, is_single, entry = name.partition("^")
        if is_single:
            return self.sums(self._in_space(space) & np.asarray(pc.equal(self.names, entry)))
        return self.lists(self._in_space(space))

    def _in_space(self, space: str) -> np.ndarray:
        return self.spaces.indices.to_numpy() == self.spaces.dictionary.index(space).as_py()


def _or_null(texts: pa.Array) -> pa.Array:
    return pc.if_else(pc.equal(texts, ""), None, texts)
