"""libsvm, libFM, libffm and Vowpal Wabbit."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import fwfm_keras as fk


def test_libffm(read):
    text = "# made by hand\n1 0:3:1 2:7:0.5 2:8:1.0\r\n\n0\n-1\t1:4:1e-1 # a note\n"
    assert read(
        text, dict.fromkeys(["y", "field_0", "field_2", "field_9"], "token"), label="y"
    ) == {
        "y": ["1", "0", "-1"],
        "field_0": ["3", "", ""],
        "field_2": ["7:0.5 8", "", ""],
        "field_9": ["", "", ""],
    }


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("1 0:3:1 2:7:1\n", ["field_0", "field_2"]),
        ("1 1:1 5:1\n-1 2:1 6:1\n", ["field_0", "field_1"]),
        ("1 1:0.5 2:3\n-1 1:0.7 2:4\n", ["feature_1", "feature_2"]),
        ("1 1:1 2:1\n-1 2:1 3:1\n", ["features"]),
        ("1 1:1 2:1\n-1 2:0.5 3:1\n", ["feature_1", "feature_2", "feature_3"]),
        ("1 1:1 5:1\n-1 2:1 6:1\n" * 50 + "1 2:1\n", ["features"]),
        ("1 0:3:1\n" * 50 + "1 4:2:1\n", ["field_0", "field_4"]),
        ("2 qid:7 1:0.5\n0 qid:7 1:0.7\n", ["feature_1", "qid"]),
        ("1 | a b\n", ["features"]),
        (
            "1 |user u7 |n age:31\n" * 50 + "-1 2 |n price:0.5\n",
            ["user", "n^age", "n^price", "importance"],
        ),
        ("".join(f"1 {n}:1 {n + 1}:1\n" for n in range(300)), ["features"]),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_the_natural_columns_of_a_sparse_file(write, small_blocks, text, names):
    assert fk.data.column_names(write(text)) == ["label", *names]


@pytest.mark.parametrize(
    ("line", "column", "message"),
    [
        ("1 3:x", "features", "line 3: '3:x' is not index:value"),
        ("1 0:3:1", "features", "line 3: '0:3:1' is not index:value"),
        ("1 3:1e99", "features", "line 3: '3:1e99' is too large"),
        ("1 6:1", "field_0", "line 3 has 1 entries"),
        ("1 2:1 6:1", "site", "no column 'site'"),
    ],
)
def test_bad_sparse_lines(read, line, column, message):
    with pytest.raises(fk.InputError, match=message):
        read(f"1 1:1 5:1\n\n{line}\n", {column: "token"})


@settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck), max_examples=50)
@given(
    rows=st.lists(
        st.dictionaries(st.integers(0, 5), st.sampled_from([1, 0.5, -2]), min_size=1), min_size=1
    ),
    label=st.sampled_from(["", "+1 "]),
)
def test_libsvm_round_trip(read, small_blocks, rows, label):
    lines = [" ".join(f"{index}:{value}" for index, value in row.items()) for row in rows]
    text = "".join(f"{label}{line}\n" for line in lines)
    assert read(text, {"features": "token", "feature_3": "number"}) == {
        "features": [line.replace(":1", "") for line in lines],
        "feature_3": [row.get(3, 0) for row in rows],
    }


def test_queries(read):
    text = "2 qid:10 1:0.5 2:1 # doc a\n0 qid:11\n1 2:1\n"
    found = read(text, dict.fromkeys(["label", "qid", "features"], "token"))
    assert found == {
        "label": ["2", "0", "1"],
        "qid": ["10", "11", ""],
        "features": ["1:0.5 2", "", "2"],
    }


def test_without_labels_an_empty_line_is_a_row(read):
    assert read("\n1:1 2:1\n# a note\n\n3:1\n", {"features": "token"}) == {
        "features": ["", "1 2", "", "3"]
    }


def test_vowpal_wabbit(read):
    text = "1 2.5 'a|user u7 de |n:2 age:30 x\n\n-1 b| p:0.5 q |user\n'c |user u8 |user u9\n|\n"
    columns = dict.fromkeys(["label", "example_tag", "user", "features", "n"], "token")
    assert read(text, columns | {"n^age": "number", "importance": "number"}) == {
        "label": ["1", "-1", "", ""],
        "example_tag": ["a", "b", "c", ""],
        "user": ["u7 de", "", "u8 u9", ""],
        "features": ["", "p:0.5 q", "", ""],
        "n": ["age:60 x:2", "", "", ""],
        "n^age": [60, 0, 0, 0],
        "importance": [2.5, 1, 1, 1],
    }


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 a b", "'1 a b' has no '|'"),
        ("1 |n a:b", "'a:b' is not name or name:value"),
        ("1 |n :2", "':2' has no name"),
        ("1 |n:1e30 a:1e30", "'a:1e30' is too large"),
        ("1 1 0.3 |n a", "'1 1 0.3 ' is not `label importance"),
        ("2:0.5:0.1 |n a", "'2:0.5:0.1 ' is not `label importance"),
    ],
)
def test_bad_vowpal_wabbit_lines(read, line, message):
    with pytest.raises(fk.InputError) as error:
        read("1 |n a\n" * 3 + line, {"n": "token"})
    assert f"line 4: {message}" in str(error.value)


@pytest.mark.parametrize("text", ["|x|user id\n0|a|b c\n", "| y | x |\n| 1 | a |\n"])
def test_text_with_bars_is_not_vowpal_wabbit(read, text):
    assert read(text, {"x": "token"}) == {"x": ["a"]}
