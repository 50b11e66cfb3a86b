import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import BSpline

import fwfm_keras as fk

floats = st.floats(width=32, allow_infinity=False, allow_subnormal=False) | st.just(np.nan)


def dense(encoder, x):
    """Returns the value of every id for each number."""
    inputs = encoder.encode({"x": x})
    matrix = np.zeros((len(x), encoder.layout.num_rows))
    np.add.at(matrix, (np.arange(len(x))[:, None], inputs["ids"]), inputs["values"])
    return matrix


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_the_values_are_scipys_basis_at_the_position_among_the_knots(adapted, degree):
    x = np.random.default_rng(0).lognormal(size=3000).astype("float32")
    encoder = adapted(fk.Spline(degree=degree), x)
    knots = encoder.fitted[0].knots
    np.testing.assert_allclose(knots, np.quantile(x, [0.001, 0.2, 0.4, 0.6, 0.8, 0.999]), rtol=0.1)

    points, positions = encoder.fitted[0].points, encoder.fitted[0].positions
    np.testing.assert_allclose(positions, [5 * np.mean(x < one) for one in points], atol=0.01)

    x = np.float32([*x, *knots, -5, 1e30])
    positions = np.interp(x, points, positions)
    expected = BSpline.design_matrix(positions, np.arange(-degree, 6.0 + degree), degree)
    np.testing.assert_allclose(dense(encoder, x)[:, 2:], expected.toarray(), atol=1e-6)


@pytest.mark.parametrize(
    ("x", "knots"),
    [
        ([np.nan] * 2, [0]),
        ([7] * 3, [7]),
        ([0] * 5000 + [1], [0, 1]),
        ([-1] + [0] * 5000, [-1, 0]),
        ([0] * 900 + list(range(1, 101)), [0, 1, 26, 51, 76, 99]),
        ([-1e9, *range(1, 2000), 1e9], [2, 400, 800, 1200, 1600, 1998]),
    ],
)
def test_a_common_value_takes_one_knot_and_an_outlier_none(adapted, x, knots):
    assert adapted(fk.Spline(), x).fitted[0].knots == knots


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(floats, min_size=1, max_size=12), st.lists(floats, max_size=5), st.integers(2, 7))
def test_any_number_is_a_mean_of_trained_ids_and_a_blank_has_its_own(adapted, x, new, knots):
    encoder, x = adapted(fk.Spline(knots), x), np.float32([*x, *new, 3.4e38, -3.4e38])
    matrix = dense(encoder, x)
    np.testing.assert_allclose(matrix.sum(axis=1), 1, atol=1e-6)
    assert matrix.min() > -1e-6
    assert not matrix[:, 0].any()
    assert matrix[:, 1].tolist() == np.isnan(x).tolist()
    assert len(encoder.fitted[0].knots) <= knots
    assert len(set(encoder.row_keys())) == encoder.layout.num_rows


def test_a_graph_encodes_unlike_splines_together_as_encode_does():
    rows = {"a": [1, 2, 4, 8, np.nan], "b": [5] * 5, "c": [0, 1, 0, 1, 1], "d": [9, 7, 5, 3, 1]}
    encoder = fk.FieldEncoder(dict.fromkeys("abc", fk.Spline()) | {"d": fk.Spline(3, degree=1)})
    encoder.adapt(rows)
    new = {name: np.float32([*x, 0.5, -1e38, 1e38]) for name, x in rows.items()}
    sent = {name: tf.constant([*x[:-2], -np.inf, np.inf], tf.float32) for name, x in new.items()}
    tf.nest.map_structure(np.testing.assert_allclose, encoder.rules(sent), encoder.encode(new))


def test_a_warm_start_keeps_the_knots_and_the_scores(adapted, tmp_path):
    adapted(fk.Spline(), [1, 2, 5, 9]).save(tmp_path / "encoder.json")
    old, new = fk.FieldEncoder.load(tmp_path / "encoder.json"), fk.FieldEncoder({"x": fk.Spline()})
    new.adapt({"x": [100, 200]}, base=old)
    assert new.fitted[0].knots == [1, 2, 5, 9]

    before, after = fk.models.LR(old.layout), fk.models.LR(new.layout)
    before.set_weights([np.random.default_rng(0).normal(size=w.shape) for w in before.weights])
    fk.warm_start(after, new, before, old)
    rows = {"x": [1.5, 7, None]}
    np.testing.assert_allclose(after(new.encode(rows)), before(old.encode(rows)))


def test_coverage_counts_blanks_and_nothing_as_unseen(adapted):
    coverage = adapted(fk.Spline(), [1, 2, 3]).coverage({"x": [1, None, 99, 3]})
    assert coverage.loc["x"].to_dict() == {"blank": 0.25, "unseen": 0, "cut": 0}
