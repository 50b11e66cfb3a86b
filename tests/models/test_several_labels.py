import inspect

import keras
import numpy as np
import pytest

import fwfm_keras as fk
from fwfm_keras.models import PRESETS, heads, structure

LAYOUT = fk.FieldLayout({"site": 6, "tags": 9, "user": 20}, lengths={"tags": 2})
SMALL = {"embedding_dim": 4, "hidden_units": (8,), "cin_units": (3,), "buckets": 500}
LABELS = ["view", "buy"]  # not in alphabetical order, which Keras often sorts into


@pytest.fixture(autouse=True)
def seeded():
    keras.utils.set_random_seed(0)


def randomized(model):
    random = np.random.default_rng(0)
    model.set_weights([random.normal(0, 0.3, weight.shape) for weight in model.weights])
    return model


def rows(count=64):
    random = np.random.default_rng(0)
    ids = random.integers(0, [6, 9, 9, 20], (count, 4))
    view = ids[:, 0] % 2
    labels = {"view": view, "buy": np.where(view, ids[:, 3] % 2, np.nan)}
    return {"ids": ids, "values": random.choice(np.float32([0.5, 1]), ids.shape)}, labels


@pytest.mark.parametrize("name", PRESETS)
def test_the_labels_share_the_embeddings_and_nothing_else(name):
    accepted = inspect.signature(PRESETS[name]).parameters
    options = {key: value for key, value in SMALL.items() if key in accepted}
    model = PRESETS[name](LAYOUT, labels=LABELS, **options)
    assert list(heads(model)) == LABELS
    view, buy = ({id(weight) for weight in head.weights} for head in heads(model).values())
    tables = [layer for layer in model.layers if isinstance(layer, fk.layers.FieldEmbedding)]
    assert view & buy == {id(table.embeddings) for table in tables}
    assert len(tables) == {"LR": 0, "Poly2": 0, "HOFM": 2}.get(name, 1)
    terms = structure.read(heads(model)["buy"]).terms
    assert len(terms) > 1
    assert all(term.layer.weights for term in terms)


@pytest.mark.parametrize("name", ["FM", "FFM"])
def test_a_weighted_term_agrees_with_its_pairs_and_partners(name):
    model = randomized(PRESETS[name](LAYOUT, 4, labels=LABELS))
    layer, vectors = model.get_layer("buy_pairs"), model.get_layer("embedding")(rows()[0])
    total = np.ravel(layer(vectors, training=True))
    np.testing.assert_allclose(np.sum(layer.pair_terms(vectors), 1), total, atol=1e-5)
    halves = np.sum(vectors * layer.partners(vectors), (1, 2)) / 2
    np.testing.assert_allclose(halves, total, atol=1e-5)


def test_nan_labels_are_skipped_and_a_saved_model_goes_on_training(tmp_path):
    model, (inputs, labels) = randomized(fk.models.FwFM(LAYOUT, 4, labels=LABELS)), rows()
    metrics = {"buy": [keras.metrics.BinaryCrossentropy("log_loss")]}
    model.compile(fk.optimizers.SparseAdagrad(), "binary_crossentropy", metrics=metrics)
    first = model.fit(inputs, labels, batch_size=64, verbose=0).history["loss"][0]
    model.save(tmp_path / "model.keras")
    model = keras.saving.load_model(tmp_path / "model.keras")
    assert list(heads(model)) == LABELS
    assert heads(model)["buy"].reference is model.reference

    weights = np.linspace(0, 2, 64)
    logs = model.evaluate(inputs, labels, 64, 0, weights, return_dict=True)
    known, scores = labels["view"] == 1, model.predict(inputs, verbose=0)["buy"]
    np.testing.assert_allclose(heads(model)["buy"](inputs), scores, atol=1e-6)
    expected = fk.analysis.metrics(labels["buy"][known], scores[known], "binary", weights[known])
    assert logs["buy_log_loss"] == pytest.approx(expected["log_loss"], rel=1e-4)
    fraction = weights[known].sum() / 64
    assert logs["buy_loss"] == pytest.approx(expected["log_loss"] * fraction, rel=1e-4)
    assert model.fit(inputs, labels, batch_size=64, verbose=0).history["loss"][0] < first


def test_a_model_of_ones_own_gets_heads():
    ids = keras.Input((3,), dtype="int32")
    vectors = keras.layers.Embedding(9, 4)(ids[:, :2])
    logit = fk.layers.FwFMInteraction()(vectors) + fk.layers.Bias()(ids)
    single = keras.Model(ids, keras.ops.sigmoid(logit))
    assert heads(single) == {"score": single}
    model = fk.models.multi_task(single, ["a/b", "a b"])
    assert list(heads(model)) == ["a/b", "a b"]
    assert model.count_params() == 36 + 2 * 2

    listed = keras.Model(ids, [keras.layers.Dense(1, name=name)(logit) for name in "yx"])
    assert list(heads(listed)) == ["y", "x"]
    with pytest.raises(fk.InputError, match="one output"):
        fk.models.multi_task(listed, LABELS)


@pytest.mark.parametrize("labels", ["click", [], ["click", "click"]])
def test_bad_labels_are_refused(labels):
    with pytest.raises(fk.InputError, match="list of different names"):
        fk.models.LR(LAYOUT, labels=labels)
