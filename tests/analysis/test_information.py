import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import mutual_info_score

import fwfm_keras as fk
from fwfm_keras.analysis import mutual_information, ranked_pairs


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(1, 600), st.lists(st.sampled_from([1, 2, 7, 128, 300]), min_size=2, max_size=3))
def test_raw_figure_is_scikit_learns(rows, sizes):
    random = np.random.default_rng(rows)
    ids, labels = random.integers(0, sizes, (rows, len(sizes))), random.random(rows) < 0.3
    layout = fk.FieldLayout({f"f{n}": size for n, size in enumerate(sizes)})
    expected = [[mutual_info_score(labels, 1000 * a + b) for a in ids.T] for b in ids.T]
    np.testing.assert_allclose(mutual_information(layout, ids, labels).raw, expected, atol=1e-9)


def test_correction_sees_through_a_large_field_and_batches_change_nothing():
    rows, random = 60_000, np.random.default_rng(0)
    ids = np.column_stack([np.arange(rows), random.integers(0, 2, (rows, 3))])
    labels = (ids[:, 1] ^ ids[:, 3]) ^ (random.random(rows) < 0.1)
    layout = fk.FieldLayout({"row": rows, "a": 2, "b": 2, "c": 2})
    raw, corrected = mutual_information(layout, ids, labels)
    assert raw.loc["row", "row"] == pytest.approx(np.log(2), abs=1e-3)
    assert ranked_pairs(raw).index[0][0] == "row"
    truth = np.log(2) + 0.1 * np.log(0.1) + 0.9 * np.log(0.9)
    assert corrected.loc["c", "a"] == pytest.approx(truth, abs=0.01)
    assert ranked_pairs(corrected).iloc[1] < 1e-3

    batches = zip(np.array_split(ids, 7), np.array_split(labels, 7), strict=True)
    streamed = mutual_information(layout, batches, fields=["c", "a"]).corrected
    pd.testing.assert_frame_equal(streamed, corrected.loc[["c", "a"], ["c", "a"]])


def test_a_list_is_one_value_in_any_order_and_with_any_padding():
    layout = fk.FieldLayout({"tags": 9, "one": 1}, lengths={"tags": 2})
    ids = [[2, 3, 0], [3, 2, 0], [2, 0, 0], [2, 7, 0], [0, 0, 0], [1, 4, 0]]
    values = [[0.5, 0.5, 1], [0.5, 0.5, 1], [1, 0, 1], [1, 0, 1], [1, 0, 1], [0.5, 0.5, 1]]
    labels = [0, 1, 0, 1, 1, 0]
    raw, _ = mutual_information(layout, {"ids": np.array(ids), "values": np.array(values)}, labels)
    assert raw.loc["tags", "one"] == pytest.approx(mutual_info_score(labels, [0, 0, 1, 1, 2, 3]))


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_numbers_are_cut_into_ranges(task):
    random = np.random.default_rng(0)
    x, noise = random.standard_normal((2, 8000))
    data = pd.DataFrame({"segment": random.choice([-1, 1], 8000), "x": x, "noise": noise})
    fields = {"segment": fk.Categorical(), "x": fk.Numeric(), "noise": fk.Numeric()}
    encoder = fk.FieldEncoder(fields)
    encoder.adapt(data)
    labels = data.segment * x if task == "regression" else data.segment * x > 0
    found = ranked_pairs(mutual_information(encoder.layout, encoder.encode(data), labels).corrected)
    assert found.index[0] == ("segment", "x")
    assert found.iloc[0] > max(0.6, 1.5 * found.iloc[1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"labels": None}, "Give `labels`"),
        ({"labels": [0, 1, 1]}, r"numbers of rows: \[2, 3\]"),
        ({"labels": [0, np.nan]}, "must be finite"),
        ({"inputs": np.zeros((2, 3))}, "not encoded for this layout"),
        ({"inputs": [], "labels": None}, "no rows"),
        ({"fields": ["c"]}, "no field 'c'"),
    ],
)
def test_bad_input_is_named(arguments, message):
    arguments = {"inputs": np.zeros((2, 2)), "labels": [0, 1], **arguments}
    with pytest.raises(fk.InputError, match=message):
        mutual_information(fk.FieldLayout({"a": 2, "b": 2}), **arguments)
