import datetime
import decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fwfm_keras as fk
from fwfm_keras.data import ListColumn, to_batches


def convert(values, kind="token"):
    return [x for batch in to_batches({"x": values}, {"x": kind}) for x in batch["x"].to_pylist()]


@pytest.mark.parametrize(
    "values",
    [
        [7, None],
        ["7", ""],
        [" 7 ", None],
        ["7.0", np.nan],
        [b"7", None],
        [[7], []],
        np.array([7.0, np.nan]),
        np.array([7.0, np.nan], np.float32),
        pd.Series([7, None], dtype="Int64"),
        pd.Series([7, None], dtype="category"),
        pd.Series(["7", None], dtype="string[pyarrow]"),
        pa.chunked_array([["x", "7"], [None]], pa.large_string())[1:],
        [decimal.Decimal("7.00"), None],
    ],
)
def test_one_id_is_one_token_whatever_its_type(values):
    assert convert(values) == ["7", ""]


def test_mixed_types_and_lookalikes():
    values = [7, "7", 7.0, "007", "12e45678", "007.0", 2.5, "NA", "None", "null", pd.NA]
    expected = ["7", "7", "7", "007", "12e45678", "007.0", "2.5", "NA", "None", "null", ""]
    assert convert(values) == expected


@pytest.mark.parametrize("first", [2**24, 2**53, 10**19 * 5])
def test_large_ids_stay_distinct(first):
    assert convert([first, first + 1, None]) == [str(first), str(first + 1), ""]


@pytest.mark.parametrize("values", [np.array([2.0**53 + 2]), np.array([2**24 + 2], np.float32)])
def test_ids_that_floats_have_rounded_are_refused(values):
    with pytest.raises(fk.InputError, match=r"column 'x'.*Load the column as text"):
        convert(values)


def test_booleans_and_times_read_as_in_a_text_file():
    assert convert([True, False, None]) == ["True", "False", ""]
    assert convert([datetime.date(2024, 1, 31)]) == ["2024-01-31"]
    times = pd.Series(pd.to_datetime(["2024-01-31 10:00:00.5+02:00", None]))
    assert convert(times) == ["2024-01-31 10:00:00.5+02:00", ""]


def test_lists_are_joined_by_the_fields_separator():
    lists = [[], ["a"], ["a", "b"], None, [0, 0]]
    assert convert(lists, ListColumn(",")) == ["", "a", "a,b", "", "0,0"]
    assert convert(np.array([[1, 2], [3, 4]]), ListColumn("|")) == ["1|2", "3|4"]
    with pytest.raises(fk.InputError, match=r"Row 2.*'b,c' holds the separator"):
        convert([["a", "b"], [], ["a", "b,c"]], ListColumn(","))
    with pytest.raises(fk.InputError, match="needs a multi_categorical field"):
        convert(lists)


def test_numbers():
    numbers = convert([0, -3, 1e9, "2.5", " +1e3", "1,234.5", None, "", "N/A", "\\N"], "number")
    np.testing.assert_array_equal(numbers, [0, -3, 1e9, 2.5, 1000, 1234.5] + [np.nan] * 4)


@pytest.mark.parametrize("bad", [np.inf, "-inf", 1e39, "ten", "1,234", "1.2.3"])
def test_a_bad_number_is_named_with_its_row_and_column(bad):
    with pytest.raises(fk.InputError, match=r"Row 40000 .*column 'x'"):
        convert([1] * 40_000 + [bad], "number")


def test_columns_are_found_by_name(gather):
    frame = pd.DataFrame({"C10": ["z"], "stray": [{}], " c2": ["y"], "C1": ["x"], 3: [1]})
    columns = {"C1": "token", "C2": "token", "C10": "token", "3": "number"}
    found = gather(to_batches([frame, frame[:0], frame], columns))
    assert list(found.items()) == [
        ("C1", ["x"] * 2),
        ("C2", ["y"] * 2),
        ("C10", ["z"] * 2),
        ("3", [1] * 2),
    ]
    with pytest.raises(fk.InputError, match="no column 'C10'"):
        gather(to_batches(frame.drop(columns="C10"), columns))


def test_one_column_never_serves_two_names(gather):
    columns = {"a b": "token", "A_B": "token"}
    assert gather(to_batches({"A_B": [1], "a b": [2]}, columns)) == {"a b": ["2"], "A_B": ["1"]}
    with pytest.raises(fk.InputError, match="no column 'A_B'"):
        gather(to_batches({"a b": [2]}, columns))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("log.csv", "fk.data.read"),
        (np.zeros((2, 2)), "not ndarray"),
        ({"x": "abc", "y": [1]}, "needs a list"),
        ({"x": [1, 2], "y": [1]}, "differ in length"),
        ({"x": [b"a", b"\xff"], "y": [1, 2]}, "Row 1 .*not UTF-8"),
        ({"x": [{"a": 1}], "y": [1]}, "cannot be tokens"),
        ({"x": ["a" * 300_000], "y": [1]}, "longer than the limit"),
        (pd.DataFrame([[1, 2, 3]], columns=["x", "x", "y"]), "more than one column named 'x'"),
    ],
)
def test_bad_data(data, message):
    with pytest.raises(fk.InputError, match=message):
        list(to_batches(data, {"x": "token", "y": "token"}))


AMOUNTS = {
    "$1,234": 1234,
    "-$1,234,567.50": -1_234_567.5,
    "US$ 5": 5,
    "3.50 €": 3.5,
    "(£12.00)": -12,
    "12%": 0.12,
    "-0.7 %": -0.007,
    "TRUE": 1,
    "f": 0,
    "0 days 00:01:30.125": 90.125,
    "PT1H": 3600,
    "#DIV/0!": np.nan,
    "$ -": 0,
}


def test_amounts_are_numbers():
    expected = np.array(list(AMOUNTS.values()), np.float32)
    np.testing.assert_array_equal(convert(list(AMOUNTS), "number"), expected)
    np.testing.assert_array_equal([convert([cell], "number")[0] for cell in AMOUNTS], expected)


def test_amounts_show_a_files_decimal_mark(tmp_path):
    (tmp_path / "log.csv").write_text("x;y\n1.234 €;12,5 %\n7 €;0:00:01.125\n", encoding="utf-8")
    [batch] = fk.data.read(tmp_path / "log.csv", {"x": "number", "y": "number"})
    assert batch.to_pydict() == {"x": [1234, 7], "y": [0.125, 1.125]}


@pytest.mark.parametrize("bad", ["$", "%", "5%%", "$5 to $9", "12 apples", "€1,234", "1:2:3", "pd"])
def test_text_that_is_no_amount_is_named(bad):
    with pytest.raises(fk.InputError, match=r"Row 1 .*column 'x'"):
        convert(["$1", bad], "number")
