"""An FM in which the entries of one line interact, against libFM's formula."""

import itertools

import keras
import numpy as np
import pytest

import fwfm_keras as fk

LINES = [{3: 1, 7: 0.5, 9: -2}, {9: -2, 3: 1, 7: 0.5}, {7: 3}, {1: 1, 3: 1, 5: 2, 7: 1, 9: 1}]
FIELD = fk.MultiCategorical(separator=" ", weighted=True, pooling="sum", min_count=1)


def rows(lines):
    return {"features": [" ".join(f"{i}:{x}" for i, x in line.items()) for line in lines]}


def build(lines):
    encoder = fk.FieldEncoder({"features": FIELD})
    encoder.adapt(rows(lines))
    return fk.models.FM(encoder.layout, 4, within_lists=True, task="regression"), encoder


@pytest.fixture(scope="module")
def fitted():
    """The model with random weights, its encoder, and libFM's prediction for each line."""
    model, encoder = build(LINES)
    random = np.random.default_rng(0)
    model.set_weights([random.normal(size=weight.shape) for weight in model.weights])
    (bias,), (w,), (v,) = (model.get_layer(n).get_weights() for n in ("bias", "linear", "pairs"))
    expected = []
    for line in LINES:
        x = {encoder.row_keys().index(("features", str(i))): value for i, value in line.items()}
        pairs = sum(v[i] @ v[j] * x[i] * x[j] for i, j in itertools.combinations(x, 2))
        expected.append(bias[0] + sum(w[i, 0] * x[i] for i in x) + pairs)
    return model, encoder, pytest.approx(expected, abs=1e-4)


def test_the_formula(fitted, tmp_path):
    model, encoder, expected = fitted
    inputs = encoder.encode(rows(LINES))
    model.save(tmp_path / "model.keras")
    for each in (model, keras.saving.load_model(tmp_path / "model.keras")):
        assert list(each(inputs).numpy().ravel()) == expected
    assert list(fk.analysis.explain(model, inputs).sum(axis=1)) == expected


def test_the_export(fitted, tmp_path):
    model, encoder, expected = fitted
    served = fk.serving.load(fk.export(model, encoder, tmp_path))
    assert list(served.predict(rows(LINES))) == expected


def test_a_warm_start_follows_the_indexes(fitted):
    old, old_encoder, expected = fitted
    model, encoder = build([*LINES, *[{2: 1, 4: 1, 1: 1}] * 5])
    fk.warm_start(model, encoder, old, old_encoder)
    assert list(model(encoder.encode(rows(LINES))).numpy().ravel()) == expected


def test_without_lists_it_is_the_plain_fm():
    layout = fk.FieldLayout({"a": 9, "b": 9, "c": 9})
    plain, model = (fk.models.FM(layout, within_lists=flag) for flag in (False, True))
    fk.models.copy_embeddings(model, plain)
    ids = np.random.default_rng(0).integers(2, 9, (20, 3))
    logits = [keras.Model(m.input, m.get_layer("logit").output)(ids) for m in (plain, model)]
    np.testing.assert_allclose(*logits, rtol=1e-3, atol=1e-8)
