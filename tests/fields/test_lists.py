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
    with pytest.warns(UserWarning, match="cut to 128"):
        assert adapted(fk.MultiCategorical(), ["a|" * 500]).layout.lengths == (128,)


@pytest.mark.filterwarnings("ignore:.*lists were cut")
@pytest.mark.parametrize(("keep", "kept"), [("first", "abc"), ("last", "def"), ("ends", "abf")])
def test_keep_chooses_the_items_of_a_long_list(adapted, keep, kept):
    encoder = adapted(fk.MultiCategorical(3, min_count=1, keep=keep), [list("abcdef")])
    assert encoder.fitted[0].tokens == list(kept)
    assert encode(encoder, [list("abcdef"), [kept[0]]])[0] == [[2, 3, 4], [2, 0, 0]]


def test_by_default_both_ends_of_a_long_history_survive(adapted):
    history = ["oldest", *["other"] * 300, "newest"]
    with pytest.warns(UserWarning, match="keeps both ends"):
        encoder = adapted(fk.MultiCategorical(min_count=1), [history])
    [ids], _ = encode(encoder, [history])
    assert [encoder.fitted[0].tokens[ids[at] - 2] for at in (0, -1)] == ["oldest", "newest"]


def test_one_long_row_does_not_make_every_row_long(adapted):
    with pytest.warns(UserWarning, match="1 lists were cut to 8 items. The longest has 5,000"):
        assert adapted(fk.MultiCategorical(), ["a|b|c"] * 200 + ["a|" * 5000]).layout.lengths == (
            8,
        )


def test_long_lists_are_worked_on_a_few_at_a_time(adapted, monkeypatch):
    lists = np.random.default_rng(0).integers(50, size=(12, 20))
    whole = adapted(fk.MultiCategorical(), lists)
    expected = encode(whole, lists)
    monkeypatch.setattr(fk.data.tensors, "_TEXT_AT_ONCE", 200)
    monkeypatch.setattr(fk.data.tensors, "_SLOTS_AT_ONCE", 100)
    monkeypatch.setattr(fk.data.tokens, "_ITEMS_AT_ONCE", 50)
    assert adapted(fk.MultiCategorical(), lists).fitted == whole.fitted
    assert encode(whole, lists) == expected
    assert [len(piece["ids"]) for piece in whole.stream({"x": lists})] == [5, 5, 2]
    with pytest.raises(fk.InputError, match=r"Row 11 .*holds the separator"):
        encode(whole, [*lists[:11].astype(str), ["a|b", "c"]])


@pytest.mark.parametrize(("pooling", "expected"), [("sum", [3, -1]), ("mean", [0.75, -0.25])])
def test_weights(adapted, pooling, expected):
    field = fk.MultiCategorical(separator=" ", weighted=True, pooling=pooling, min_count=1)
    encoder = adapted(field, ["a:3 b:-1e0", "a"])
    assert encode(encoder, ["a:3 b:-1e0", "a"]) == ([[2, 3], [2, 0]], [expected, [1, 0]])


def test_log_weights_shrink_only_the_large_ones(adapted):
    field = fk.MultiCategorical(weighted=True, pooling="sum", log_weights=True)
    _, [values] = encode(adapted(field, ["a|b|c"]), ["a:0.5|b:-7.389056|c:0"])
    assert values == pytest.approx([0.5, -3, 0])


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
