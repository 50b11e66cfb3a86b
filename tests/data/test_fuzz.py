"""Our parsers on generated input. For a long run, set FUZZ_EXAMPLES=20000."""

import json
import os

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import fwfm_keras as fk

fuzz = settings(
    derandomize=True,
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", "40")),
    deadline=None,
    suppress_health_check=list(HealthCheck),
)

SHARED = [
    "\n",
    "\n",
    " ",
    " ",
    "\t",
    "\r",
    "1",
    "0",
    "-",
    ".",
    "e9",
    "é",
    "\0",
    "\x0b",
    "\x1f",
    "\xa0",
]
# For each parser: a first line that selects it, the pieces of its syntax, and some columns.
SYNTAX = {
    "delimited": (["", "x::y\n", "x  y\n", "x\x01y\n", "x\n"], [*'xy,":\x01', "::"], ["x", "y"]),
    "libsvm": (
        ["", "1 1:1\n", "1:1\n", "1 0:1:1\n", "1 qid:1\n"],
        [":", "#", "+", "qid:", " 1:1", " 2:3:4", "9" * 19],
        ["features", "feature_1", "field_0", "qid", "label"],
    ),
    "vowpal": (
        ["", "1 |x a\n" * 3],
        [*"|:'xa+", " |x ", "1 |", "9" * 40],
        ["x", "x^a", "importance", "label"],
    ),
    "json": (
        ["", '{"x":1}\n', '{"x":'],
        [*'{}[],:"', '"x"', '{"x":', '"x.x":', "}\n", "null", "true", "NaN", '"\\ud800"', "9" * 20],
        ["x", "x.x"],
    ),
}


@pytest.mark.parametrize("parser", SYNTAX)
@fuzz
@given(data=st.data())
def test_any_text_gives_rows_or_a_message(write, read, small_blocks, parser, data):
    starts, pieces, names = SYNTAX[parser]
    text = data.draw(st.sampled_from(starts))
    text += "".join(data.draw(st.lists(st.sampled_from(pieces * 2 + SHARED), max_size=40)))
    kinds = st.sampled_from(["token", "number", fk.data.ListColumn(" ")])
    columns = data.draw(st.dictionaries(st.sampled_from(names), kinds, min_size=1, max_size=2))
    for attempt in (lambda: read(text, columns), lambda: fk.data.column_names(write(text))):
        try:
            attempt()
        except fk.InputError as error:
            assert "log.csv" in str(error)  # noqa: PT017


@fuzz
@given(
    rows=st.lists(st.lists(st.text('aé :,"\x01', max_size=6), min_size=2, max_size=2), min_size=1),
    mark=st.sampled_from(["::", "\x01", " ", " \t "]),
)
def test_other_delimiters_round_trip(read, small_blocks, rows, mark):
    def quote(cell):
        return cell if cell.isalpha() else '"' + cell.replace('"', '""') + '"'

    rows = [[" ".join(cell.split()) for cell in row] for row in rows]
    text = "".join(mark.join(map(quote, row)) + "\n" for row in [["x", "y"], *rows])
    found = read(text, {"x": "token", "y": "token"})
    assert list(map(list, zip(*found.values(), strict=True))) == rows


ENTRIES = st.dictionaries(
    st.sampled_from(["a", "b", "7", "é=1", "#"]), st.sampled_from([1, 0.5, -2])
)


@fuzz
@given(
    rows=st.lists(st.fixed_dictionaries({"u": ENTRIES, "": ENTRIES})),
    head=st.sampled_from(["", "-1 ", "1 2 ", "1 'tag ", "1 0.5 tag"]),
)
def test_vowpal_wabbit_round_trip(read, small_blocks, rows, head):
    def words(entries):
        return " ".join(name if x == 1 else f"{name}:{x}" for name, x in entries.items())

    rows = [{"u": {"a": 1}, "": {}}, *rows]
    text = "".join(f"{head}|u {words(row['u'])} | {words(row[''])}\n" for row in rows)
    assert read(text, {"u": "token", "features": "token", "u^a": "number"}) == {
        "u": [words(row["u"]) for row in rows],
        "features": [words(row[""]) for row in rows],
        "u^a": [row["u"].get("a", 0) for row in rows],
    }


WORDS = st.none() | st.integers(-(2**70), 2**70) | st.sampled_from(["a", "é", "2024-01-01", "{"])
ANY_JSON = st.recursive(
    WORDS | st.booleans() | st.floats(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("xy"), inner),
    max_leaves=5,
)


@fuzz
@given(
    rows=st.lists(
        st.fixed_dictionaries(
            {}, optional={"x": WORDS | st.lists(WORDS, max_size=3), "y": ANY_JSON}
        )
    )
)
def test_json_lines_round_trip(read, small_blocks, rows):
    def token(value):
        items = value if isinstance(value, list) else [value]
        return "|".join(str(item) for item in items if item is not None)

    rows = [*rows, {"x": None}]
    text = "".join(json.dumps(row) + "\n" for row in rows)
    assert read(text, {"x": fk.data.ListColumn("|")}) == {"x": [token(r.get("x")) for r in rows]}
