import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import log_loss, r2_score, roc_auc_score

from fwfm_keras import InputError
from fwfm_keras.analysis import metrics

ROWS = st.lists(
    st.tuples(
        st.integers(0, 1),
        st.sampled_from([0.001, 0.002, 0.3, 0.5, 0.9]),
        st.sampled_from([0.5, 1.0, 3.0]),
        st.sampled_from("abc"),
    ),
    max_size=30,
).map(lambda rows: [(0, 0.3, 1.0, "a"), (1, 0.5, 1.0, "a"), *rows])


@settings(derandomize=True, max_examples=40, deadline=None)
@given(ROWS)
def test_agrees_with_scikit_learn(rows):
    y, p, w, groups = (np.array(column) for column in zip(*rows, strict=True))
    found = metrics(y, p[:, None], weights=w, groups=groups)
    constant = np.full(len(y), np.average(y, weights=w))
    mixed = [groups == key for key in "abc" if len(set(y[groups == key])) == 2]
    aucs = [roc_auc_score(y[k], p[k], sample_weight=w[k]) for k in mixed]
    loss = log_loss(y, p, sample_weight=w)
    assert found == pytest.approx(
        {
            "auc": roc_auc_score(y, p, sample_weight=w),
            "log_loss": loss,
            "normalized_entropy": loss / log_loss(y, constant, sample_weight=w),
            "calibration": (p @ w) / (y @ w),
            "group_auc": np.average(aucs, weights=[w[k].sum() for k in mixed]),
            "skipped_groups": len(set(groups)) - len(mixed),
        }
    )


def test_auc_tells_small_probabilities_apart():
    assert metrics([0, 0, 1, 1], [0.001, 0.002, 0.003, 0.004])["auc"] == 1


@pytest.mark.parametrize("kind", [list, pa.array, lambda keys: pa.chunked_array([list(keys)])])
def test_group_auc_weighs_by_rows_and_skips_groups_of_one_class(kind):
    labels, scores = [1, 0, 1, 0, 0, 0, 0, 0], [0.9, 0.8, 0.2, 0.3, 0.1, 0.1, 0.5, 0.4]
    found = metrics(labels, scores, groups=kind("AABBBBCC"))
    assert (found["group_auc"], found["skipped_groups"]) == (pytest.approx(7 / 9), 1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("label", [0, 1])
def test_one_class_has_no_auc_and_a_finite_loss(label):
    found = metrics([label] * 2, [0.0, 1.0], groups=["a", "a"])
    assert np.isnan([found["auc"], found["group_auc"], found["normalized_entropy"]]).all()
    assert np.isfinite(found["log_loss"])


def test_rmse():
    r2 = r2_score([1, -1], [4, -1], sample_weight=[4, 5])
    found = metrics([1, -1], [4, -1], "regression", weights=[4, 5])
    assert found == pytest.approx({"rmse": 2, "r2": r2})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": [-1, 1]}, "0 or 1, and one is -1"),
        ({"labels": ["yes", "no"]}, "`labels` must be numbers"),
        ({"predictions": [0.1]}, "1 `predictions` for 2 rows"),
        ({"predictions": [0.1, 2.5]}, "probabilities, and one is 2.5"),
        ({"predictions": [0.1, np.nan]}, "row 1 is nan"),
        ({"weights": [1, -1]}, "negative"),
        ({"groups": ["a"]}, "1 `groups` for 2 rows"),
        ({"labels": [], "predictions": []}, "no rows"),
        ({"task": "ranking"}, "'ranking'"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(InputError, match=message):
        metrics(**{"labels": [0, 1], "predictions": [0.1, 0.2], **change})
