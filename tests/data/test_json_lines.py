import json

import pytest

import fwfm_keras as fk

LIST = fk.data.ListColumn("|")


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        (["2024-01-01", "2024-01-01T10:00:00+02:00"], "token", None),
        ([None] * 300 + ["2024-01-01T10:00:00Z"], "token", [""] * 300 + ["2024-01-01T10:00:00Z"]),
        ([["2024-01-01"], [], None], LIST, ["2024-01-01", "", ""]),
        ([2**64 - 1, 1], "token", [str(2**64 - 1), "1"]),
        ([[2**53 + 1, 0.5]], LIST, [f"{2**53 + 1}|0.5"]),
        ([7, "7", 7.0, "a"], "token", ["7", "7", "7", "a"]),
        ([1, "2.5", None, float("nan")], "number", [1, 2.5, None, None]),
        ([["a", 1], "b"], LIST, ["a|1", "b"]),
        ([None, None], "number", None),
        ([[], []], LIST, ["", ""]),
        ([[None, "a"], ["b"]], LIST, ["a", "b"]),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_values_are_kept_as_they_were_written(read, values, kind, expected):
    text = "".join(json.dumps({"x": value}) + "\n" for value in values)
    assert read(text, {"x": kind}) == {"x": expected or values}


@pytest.mark.parametrize("other", ["1", '"mixed"'])
def test_nested_and_absent_keys(read, small_blocks, other):
    text = (
        '{"y": 1}\r\n\n' * 30 + f'{{"y": {other}, "user": {{"age": 30}}}}\n{{"user": null}}\n{{}}'
    )
    assert read(text, {"user.age": "number"}) == {"user.age": [None] * 30 + [30, None, None]}
    with pytest.raises(fk.InputError, match=r"has no key 'age'. It has 'y'.*'user\.age'"):
        read(text, {"age": "number"})


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"x": 1', " is not a row of JSON Lines: Expecting"),
        ('{"x": 1} {"x": 2}', " is not a row of JSON Lines: Extra data"),
        ("null", " is not a row of JSON Lines: it is not an object"),
        ('{"x": ' + "[" * 100_000 + "]" * 100_000 + "}", " is not a row of JSON Lines"),
        ('{"x": "ten"}', ", column 'x': 'ten' is not a number"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_line_is_named(read, line, message):
    with pytest.raises(fk.InputError, match=f"log.csv, line 3{message}"):
        read(f'{{"x": 1}}\n\n{line}\n{{"x": 2}}\n', {"x": "number"})


def test_keys_that_are_data_are_refused_at_the_limit(read):
    with pytest.raises(fk.InputError, match="more keys than the limit"):
        read("".join(f'{{"user_{n}": 1}}\n' for n in range(100_000)), {"x": "token"})
