import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fwfm_keras as fk


def encode(encoder, values):
    inputs = encoder.encode({"x": values})
    return inputs["ids"].tolist(), inputs["values"].tolist()


def test_lists_are_averaged_and_padding_has_no_weight(adapted):
    lists = ["", "a", "a|b", "a|a", "0", " b | a |", "|", "new|a"]
    encoder = adapted(fk.MultiCategorical(min_count=1), lists[:-1])
    ids, values = encode(encoder, lists)
    assert ids == [[1, 0], [2, 0], [2, 3], [2, 2], [4, 0], [3, 2], [1, 0], [0, 2]]
    one, two = [1, 0], [0.5, 0.5]
    assert values == [one, one, two, two, one, two, one, two]


def test_real_lists_are_read_like_joined_ones(adapted):
    encoder = adapted(fk.MultiCategorical(separator=";", min_count=1), ["1;2"])
    assert encode(encoder, [[2, 1], [], None]) == encode(encoder, ["2;1", "", ""])


def test_cuts_are_counted_and_reported(adapted):
    lists = ["a|b|c", "a", "b|a|c|d", "a|b"]
    with pytest.warns(UserWarning, match="'x': 2 lists were cut to 2 items. The longest has 4"):
        encoder = adapted(fk.MultiCategorical(max_length=2, min_count=1), lists)
    assert encoder.fitted[0].tokens == ["a", "b"]
    assert encode(encoder, ["a|b|c"]) == encode(encoder, ["a|b"])
    assert encoder.coverage({"x": lists}).loc["x", "cut"] == 0.5


def test_the_default_length_is_the_longest_list_up_to_a_limit(adapted):
    assert adapted(fk.MultiCategorical(), ["a|" * 40, "b"]).layout.lengths == (40,)
    assert adapted(fk.MultiCategorical(), ["", ""]).layout.lengths == (1,)
    with pytest.warns(UserWarning, match="cut to 64"):
        assert adapted(fk.MultiCategorical(), ["a|" * 500]).layout.lengths == (64,)


@pytest.mark.parametrize(("pooling", "expected"), [("sum", [3, -1]), ("mean", [0.75, -0.25])])
def test_weights(adapted, pooling, expected):
    field = fk.MultiCategorical(separator=" ", weighted=True, pooling=pooling, min_count=1)
    encoder = adapted(field, ["a:3 b:-1e0", "a"])
    assert encode(encoder, ["a:3 b:-1e0", "a"]) == ([[2, 3], [2, 0]], [expected, [1, 0]])


@pytest.mark.parametrize(
    ("item", "token", "weight"),
    [
        ("dept:shoes", "dept:shoes", 1),
        ("dept:7:.5", "dept:7", 0.5),
        ("x\ny : 2", "x\ny", 2),
        ("a:0." + "25" + "0" * 60, "a", 0.25),
        ("a:1e99999999999", "a", 1e12),
    ],
)
def test_the_weight_is_the_number_after_the_last_colon(adapted, item, token, weight):
    encoder = adapted(fk.MultiCategorical(weighted=True, pooling="sum", min_count=1), [item])
    assert encoder.fitted[0].tokens == [token]
    assert encode(encoder, [item]) == ([[2]], [[pytest.approx(weight)]])


@settings(derandomize=True, max_examples=30, deadline=None)
@given(lists=st.lists(st.text("ab ,;", max_size=9), min_size=1, max_size=6))
def test_splitting_agrees_with_python(adapted, lists):
    encoder = adapted(fk.MultiCategorical(separator=",;", min_count=1), lists)
    tokens = [None, "", *encoder.fitted[0].tokens]
    for text, ids, values in zip(lists, *encode(encoder, lists), strict=True):
        items = [item.strip() for item in text.split(",;") if item.strip()] or [""]
        assert [tokens[i] for i, value in zip(ids, values, strict=True) if value] == items
        assert sum(values) == pytest.approx(1)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(lists=st.lists(st.text("a1:.e-|\n", max_size=12), min_size=1, max_size=20))
def test_no_text_breaks_a_weighted_list(adapted, lists):
    _, values = encode(adapted(fk.MultiCategorical(weighted=True), lists), lists)
    assert (np.abs(values) <= 1).all()
