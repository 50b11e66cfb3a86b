"""Bias fields: a centred term of their own, and nothing else."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import fwfm_keras as fk
from fwfm_keras import layers

SIZES = {"ad": 8, "position": 7, "site": 5, "depth": 3}
LAYOUT = fk.FieldLayout(SIZES, has_values=True, bias=["position", "depth"])
EFFECTS = np.array([0, 0, 1.5, 0, -1.5])
MODES = {"default": {}, "xla": {"jit_compile": True}}


@pytest.fixture(autouse=True)
def seeded():
    keras.utils.set_random_seed(0)


def log(rows):
    """Position 5 and 6 never occur. `depth` is a number whose mean is not 0."""
    random = np.random.default_rng(0)
    ids = random.integers(2, LAYOUT.sizes, (rows, 4)).astype("int32")
    ids[:, 1] = random.choice(5, rows, p=[0.05, 0.05, 0.5, 0.3, 0.1])
    values = np.ones(ids.shape, "float32")
    values[:, 3] = random.normal(1, 1, rows)
    chances = 1 / (1 + np.exp(-EFFECTS[ids[:, 1]] - 0.5 * values[:, 3]))
    return {"ids": ids, "values": values}, (random.random(rows) < chances).astype("float32")


def at(position, inputs):
    ids = inputs["ids"].copy()
    ids[:, 1] = position
    return {**inputs, "ids": ids}


@pytest.fixture(scope="module", params=MODES)
def trained(request):
    inputs, term = LAYOUT.inputs(), layers.FieldBias(LAYOUT)
    model = fk.models.sum_of_terms(inputs, [term(inputs)])
    optimizer = fk.optimizers.SparseAdagrad(l2=1.0)
    model.compile(optimizer, "binary_crossentropy", **MODES[request.param])
    model.fit(*log(8192), batch_size=256, epochs=4, verbose=0)
    return model, term


def test_a_plain_fit_centres_each_field_and_l2_does_not_shrink_it(trained):
    (_, term), (inputs, _) = trained, log(8192)
    np.testing.assert_allclose(np.mean(term.field_terms(inputs), axis=0), 0, atol=1e-5)
    found = np.array([term.field_terms(at(position, inputs))[0, 0] for position in range(-1, 8)])
    assert found[3] - found[5] == pytest.approx(3, abs=0.3)
    assert not found[[0, 1, 2, 6, 7, 8]].any()


def test_only_training_counts_and_a_saved_model_keeps_the_centre(trained, tmp_path):
    (model, term), (inputs, _) = trained, log(16)
    before, scores = term.get_weights(), model(inputs)
    np.testing.assert_array_equal(term.get_weights(), before)
    model.save(tmp_path / "model.keras")
    np.testing.assert_array_equal(keras.saving.load_model(tmp_path / "model.keras")(inputs), scores)


def test_weighted_rows_give_the_centre_of_the_expanded_log(trained):
    (inputs, _), term = log(200), layers.FieldBias(LAYOUT)
    term.build()
    term.set_weights(trained[1].get_weights())
    weights = np.int32([1, 1, 1, 9, 0])[inputs["ids"][:, 1]]
    term.centre([(inputs, weights)])
    expanded = {key: np.repeat(array, weights, axis=0) for key, array in inputs.items()}
    assert np.mean(term(expanded)) == pytest.approx(0, abs=1e-5)
    assert term.field_terms(at(4, inputs))[0, 0] < -1  # It is not among these rows, but is known.


@pytest.mark.parametrize("form", ["arrays", "dataset", "inner"])
def test_fit_centres_each_head_on_the_weighted_rows_that_count_for_it(form):
    inputs, clicks = log(64)
    known = {"click": np.ones(64), "sale": clicks}
    labels = {"click": clicks, "sale": np.where(clicks, np.arange(64) % 2, np.nan)}
    weights = np.float32([1, 1, 1, 9, 3])[inputs["ids"][:, 1]] * 1e8
    model = inner = fk.models.LR(LAYOUT, labels=list(labels))
    if form == "inner":
        model = fk.models.MultiTaskModel(outer := LAYOUT.inputs(), inner(outer))
    model.compile(keras.optimizers.Adam(0.3), "binary_crossentropy", run_eagerly=form != "arrays")
    if form == "dataset":
        rows = tf.data.Dataset.from_tensor_slices((inputs, labels, dict.fromkeys(labels, weights)))
        model.fit(rows.batch(32), shuffle=False, verbose=0)
    else:
        model.fit(inputs, labels, sample_weight=weights, verbose=0)
    for name, counted in known.items():
        terms = np.ravel(inner.get_layer(f"{name}_field_bias")(inputs))
        assert terms.std() > 0.05
        assert np.average(terms, weights=weights * counted) == pytest.approx(0, abs=1e-5)


def test_fit_centres_a_model_of_one_label_on_its_weighted_rows():
    (inputs, clicks), model = log(64), fk.models.LR(LAYOUT)
    weights = np.float32([1, 1, 1, 9, 3])[inputs["ids"][:, 1]]
    model.compile(keras.optimizers.Adam(0.3), "binary_crossentropy", run_eagerly=True)
    model.fit(inputs, clicks, sample_weight=weights, verbose=0)
    terms = np.ravel(model.get_layer("field_bias")(inputs))
    assert terms.std() > 0.05
    assert np.average(terms, weights=weights) == pytest.approx(0, abs=1e-5)


def test_the_term_is_added_beside_other_inputs():
    ids, image = LAYOUT.inputs(), keras.Input((4,))
    terms = [layers.LinearLW(LAYOUT)(ids), keras.layers.Dense(1)(image)]
    model = fk.models.sum_of_terms([ids, image], terms, task="regression")
    term, (inputs, _) = model.get_layer("field_bias"), log(8)
    term.set_weights([np.arange(10.0)[:, None], np.ones((10, 1)), np.zeros((10, 1))])
    np.testing.assert_allclose(model([inputs, np.zeros((8, 4))]), term(inputs))


def options(name):
    parameters = fk.models.PRESETS[name].__annotations__
    return (
        {"hidden_units": [4]}
        if "hidden_units" in parameters
        else {"buckets": 99}
        if name == "Poly2"
        else {}
    )


CASES = [(name, options(name)) for name in fk.models.PRESETS]
CASES += [("FM", {"within_lists": True}), ("FwFM", {"linear": "FeLV"})]


@pytest.mark.parametrize(("name", "settings"), CASES)
@pytest.mark.parametrize("has_values", [False, True])
def test_position_shifts_every_rows_logit_alike(name, settings, has_values):
    layout = fk.FieldLayout(SIZES, has_values=has_values, bias=["position"])
    model = fk.models.PRESETS[name](layout, task="regression", **settings)
    random, (inputs, _) = np.random.default_rng(0), log(20)
    model.set_weights([random.uniform(0.01, 0.2, weight.shape) for weight in model.weights])
    (term,) = (layer for layer in model.layers if isinstance(layer, layers.FieldBias))
    rows = [
        at(position, inputs) if has_values else at(position, inputs)["ids"] for position in (1, 3)
    ]
    shift = float(term(rows[1])[0, 0])
    assert shift != 0
    np.testing.assert_allclose(model(rows[1]) - model(rows[0]), shift, atol=1e-4)
