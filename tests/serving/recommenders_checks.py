"""test_recommenders.py runs these in a process where `tf.keras` is still undecided."""

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import fwfm_keras as fk
from fwfm_keras.serving.recommenders import RankingModel, Retrieval, tf_keras, tfrs

CONTEXT = ["site", "user", "visits", "when"]


@pytest.fixture(scope="module")
def catalog():
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "key": [f"item {number}" for number in range(200)],
            "ad": random.integers(5, size=200),
            "price": random.uniform(-50, 50, 200),
            "tags": random.choice(["a", "a|b", "", "0"], 200),
        }
    )


@pytest.mark.parametrize("preset", ["FM", "FwFM", "FmFM", "FFM"])
def test_the_top_k_equals_sorting_all_scores(preset, encoder, rows, catalog, randomized):
    model = randomized(fk.models.PRESETS[preset](encoder.layout, 3))
    scores = model(encoder.encode(rows[CONTEXT].merge(catalog, how="cross"))).numpy()
    scores = scores.reshape(len(rows), len(catalog))
    best = np.argsort(-scores)
    context = {name: tf.constant(rows[name].to_numpy()) for name in CONTEXT}
    retrieval = Retrieval(model, encoder, catalog, "key")

    logits, keys = retrieval.index(k=5)(context)

    assert keys.numpy().astype(str).tolist() == catalog["key"].to_numpy()[best[:, :5]].tolist()
    np.testing.assert_allclose(tf.sigmoid(logits), -np.sort(-scores)[:, :5], atol=1e-5)

    # Each row's "true" item is the one that the full scores put in this place.
    true = best[np.arange(6), [0, 0, 1, 4, 5, 50]]
    vectors = np.concatenate([vectors for _, vectors in retrieval.candidates])
    metric = tfrs.metrics.FactorizedTopK(retrieval.candidates, ks=(1, 5))
    ids = tf.constant(catalog["key"].to_numpy()[true])
    metric.update_state(retrieval.query_model(context), vectors[true], true_candidate_ids=ids)
    np.testing.assert_allclose(metric.result(), [2 / 6, 4 / 6])


def test_the_index_can_be_saved(encoder, rows, catalog, randomized, tmp_path):
    index = Retrieval(randomized(fk.models.FwFM(encoder.layout)), encoder, catalog, "key").index()
    context = {name: tf.constant(rows[name].to_numpy()) for name in CONTEXT}
    _, keys = index(context)
    tf.saved_model.save(index, str(tmp_path))
    np.testing.assert_array_equal(tf.saved_model.load(str(tmp_path))(context)[1], keys)


def test_a_tfrs_model_moves_every_weight(encoder, rows):
    keras.utils.set_random_seed(0)
    model = fk.models.DeepFwFM(encoder.layout, 4, hidden_units=(8,), batch_norm=True, dropout=0.1)
    before = model.get_weights()
    inputs, labels = encoder.encode(rows), np.float32([1, 0, 1, 0, 0, 1])
    ranking = RankingModel(model)
    ranking.compile(tf_keras.optimizers.Adagrad(0.2))

    losses = ranking.fit(inputs, labels, epochs=30, verbose=0).history["loss"]

    assert losses[-1] < losses[0] / 2
    moved = zip(model.weights, before, strict=True)
    assert [weight.path for weight, old in moved if np.array_equal(weight, old)] == []
    np.testing.assert_allclose(ranking(inputs), model(inputs), atol=1e-6)


def test_a_models_own_penalty_counts(encoder, rows):
    model = fk.models.AFM(encoder.layout, 4, attention_l2=1.0)
    ranking = RankingModel(model)
    ranking.compile("sgd")
    found = ranking.evaluate(encoder.encode(rows), np.ones(6), verbose=0, return_dict=True)
    assert found["regularization_loss"] == pytest.approx(float(sum(model.losses)))
    assert found["regularization_loss"] > 0


def test_several_labels(small_encoder, randomized):
    model = randomized(fk.models.FwFM(small_encoder.layout, 2, labels=["click", "sale"]))
    inputs = small_encoder.encode({"a": ["x", "x"], "b": ["p", "q"]})
    click, sale = (own.numpy().ravel() for own in map(model(inputs).get, ("click", "sale")))
    ranking = RankingModel(model)
    loss = ranking.compute_loss(
        (inputs, {"click": np.array([1, 0]), "sale": np.array([1, np.nan])})
    )
    assert float(loss) == pytest.approx(-np.log(click[0] * (1 - click[1]) * sale[0]) / 2, abs=1e-5)

    retrieval = Retrieval(model, small_encoder, {"b": ["p", "q"]}, "b", label="sale")
    logits, _ = retrieval.index(k=2)({"a": tf.constant(["x"])})
    np.testing.assert_allclose(tf.sigmoid(logits[0]), -np.sort(-sale), atol=1e-6)
