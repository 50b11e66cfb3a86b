"""Vocabularies: which tokens get an id, and for how long they keep it."""

import dataclasses
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fwfm_keras.data.spellings import FALSE, NULLS, TEMPORAL, TRUE, canonical_column, matches
from fwfm_keras.data.tensors import to_tensor
from fwfm_keras.fields.base import FIRST_ID, Fitted, Part
from fwfm_keras.fields.lookup import fingerprint
from fwfm_keras.fields.tally import SCHEMA

_BOOLEAN = f"{TRUE}|{FALSE}"
_NOT_TEXT = rf"{_BOOLEAN}|{TEMPORAL}|-?\d[-+\d.eE]*"
# Release 1.10 is not release 1.1. A column that also has 1.05 or 1.00 holds numbers.
_LIKE_A_VERSION, _LIKE_A_NUMBER = r"\d+\.[1-9]\d?0", r"-?\d+\.0\d+"


class WithVocabulary(Fitted):
    """A fitted field whose ids are positions in a list of tokens.

    Its declaration has the settings `min_count`, `max_size` and `keep_absent`.

    Attributes:
        tokens: the vocabulary, by falling count, and in byte order where counts are equal.
        absences: for each of the last tokens, which a warm start has kept, the number of warm
            starts in a row in which it was too rare for an id.
        digest: a hash of the counts, which shows that a warm start has the same rows again.
    """

    tokens: list[str]
    absences: list[int] = []  # noqa: RUF012
    digest: str = ""

    @classmethod
    def learn(cls, name: str, field: Any, counts: pa.Table, old: Self | None = None) -> Self:
        return cls(name=name, field=field, **choose_tokens(field, counts, old))

    @classmethod
    def learn_again(cls, old: Self, field: Any, counts: pa.Table) -> Self:
        # Embeddings follow their tokens, so the field can move on to the present rules.
        return cls.learn(old.name, field, counts, old)

    def vocabulary(self) -> Sequence[str]:
        return self.tokens

    def aliases(self) -> Mapping[str, int]:
        tokens = pa.array(self.tokens, pa.large_string())
        values = _values(tokens)
        # In reverse, so that the most frequent of several spellings has the last word.
        places = np.flatnonzero(pc.not_equal(values, tokens))[::-1]
        return dict(zip(values.take(places).to_pylist(), FIRST_ID + places, strict=True))

    def labels(self, part: Part) -> Sequence[str]:
        return self.tokens


def refuse_vocabulary_settings(field: Any, reason: str) -> None:
    """Refuses settings that would do nothing, in a field that has no vocabulary of its own."""
    defaults = {own.name: own.default for own in dataclasses.fields(field)}
    for name in ("min_count", "max_size", "keep_absent"):
        if getattr(field, name) != defaults[name]:
            raise ValueError(f"`{name}` does not apply, because {reason}")


def choose_tokens(field: Any, counts: pa.Table, old: WithVocabulary | None) -> dict[str, Any]:
    """Returns the attributes of `WithVocabulary`, for the counts of a field's tokens."""
    counts = counts.cast(SCHEMA)
    is_blank = pc.equal(counts["key"], "")
    has_blanks, counts = pc.any(is_blank).as_py(), counts.filter(pc.invert(is_blank))
    digest = _digest(counts)
    # A new token has no absence, so it is kept only if it is frequent.
    table = counts.append_column("absence", pa.nulls(len(counts), pa.int64()))
    if old:
        absences = np.pad(np.array(old.absences, int), (len(old.tokens) - len(old.absences), 0))
        known = [old.tokens, np.zeros_like(absences), absences + (digest != old.digest)]
        table = pa.concat_tables([pa.table(known, schema=table.schema), table])
    table = _join_spellings(_without_nulls(table, has_blanks), has_repeats=old is not None)

    is_frequent = pc.field("count") >= field.min_count
    frequent = table.filter(is_frequent).sort_by([("count", "descending"), ("key", "ascending")])
    absent = table.filter(~is_frequent & (pc.field("absence") <= field.keep_absent)).sort_by(
        [("count", "descending"), ("absence", "ascending"), ("key", "ascending")]
    )
    kept = pa.concat_tables([frequent, absent])[: field.max_size]
    return {
        "tokens": kept["key"].to_numpy().tolist(),
        "absences": kept["absence"][len(frequent) :].to_pylist(),
        "digest": digest,
    }


def json_aliases(tokens: Sequence[str]) -> dict[str, int]:
    r"""Returns `caf\u00e9` for `café` and the reverse, since JSON may write an item either way."""
    aliases = {}
    for id_, token in enumerate(tokens, FIRST_ID):
        if not token.isascii():
            aliases["".join(c if c.isascii() else json.dumps(c)[1:-1] for c in token)] = id_
        elif "\\u" in token:
            text = re.sub(r"(\\u[0-9a-fA-F]{4})+", lambda run: json.loads(f'"{run[0]}"'), token)
            aliases[text.encode(errors="replace").decode()] = id_
    return aliases


def _digest(counts: pa.Table) -> str:
    hashes = fingerprint(to_tensor(counts["key"])).numpy().view(np.uint64)
    return f"{np.dot(hashes, counts['count'].to_numpy().astype(np.uint64)):x}"


def _values(tokens: pa.Array) -> pa.Array:
    """Returns each token's canonical text. But `f` is false only in a column of booleans."""
    values = canonical_column(tokens)
    if values is tokens or pc.all(pc.is_in(values, pa.array(["0", "1", ""]))).as_py():
        return values
    return pc.if_else(matches(tokens, _BOOLEAN), tokens, values)


def _without_nulls(table: pa.Table, has_blanks: bool) -> pa.Table:
    """Leaves out the `NA` that a writer puts in place of blanks among numbers, booleans or times.

    With no id of its own, it is read as a blank.
    """
    keys = table["key"]
    is_null = pc.is_in(keys, pa.array(NULLS))
    nulls = table.filter(is_null)
    if len(nulls) != 1 or nulls["absence"].null_count == 0:  # A trained token keeps its id.
        return table
    rest = table.filter(pc.invert(is_null))
    is_typed = not has_blanks and pc.all(matches(rest["key"], _NOT_TEXT)).as_py()
    return rest if is_typed or nulls["key"][0].as_py() == "\\N" else table


def _join_spellings(table: pa.Table, has_repeats: bool) -> pa.Table:
    """Gives each value one row, in the spelling that has an id, or else in the most frequent."""
    keys = table["key"].combine_chunks()
    values = _values(keys)
    if not values.equals(keys):
        is_apart = pc.equal(values, "")
        if not matches(keys, _LIKE_A_NUMBER).true_count:
            is_apart = pc.or_(is_apart, matches(keys, _LIKE_A_VERSION))
        values = pc.if_else(is_apart, keys, values)
        # The tokens that have an id come first in the table, and stay in their order.
        known = len(table) - table["absence"].null_count
        by_count = pc.sort_indices(table[known:], [("count", "descending"), ("key", "ascending")])
        order = np.concatenate([np.arange(known), known + by_count.to_numpy().astype(int)])
        firsts = pc.index_in(values, values.take(order))
        table = table.set_column(0, "key", keys.take(order).take(firsts))
    elif not has_repeats:
        return table
    groups = table.group_by("key", use_threads=False)
    totals = groups.aggregate([("count", "sum"), ("absence", "min")])
    return totals.rename_columns({"count_sum": "count", "absence_min": "absence"})
