"""Shared rows, attention over a list, and dense vectors."""

import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf

import fwfm_keras as fk
from fwfm_keras import layers

SIZES = {"history": 7, "image": 6, "user": 4, "ad": 7}
LENGTHS = {"history": 3, "image": 4}
ROLES = {"shared": {"history": "ad"}, "attended": {"history": "ad"}, "dense": ["image"]}
LAYOUT = fk.FieldLayout(SIZES, LENGTHS, **ROLES)
SHARED = fk.FieldLayout(SIZES, LENGTHS, shared=ROLES["shared"])


def encoded(rows=6):
    random = np.random.default_rng(0)
    ids = random.integers(2, np.repeat(LAYOUT.sizes, LAYOUT.lengths), (rows, 9)).astype("int32")
    values = random.uniform(0.5, 1, ids.shape).astype("float32")
    ids[:, 3:7] = [2, 3, 4, 5]
    ids[0, :3] = values[0, :3] = 0  # an empty history
    ids[1, 2] = values[1, 2] = 0  # padding
    ids[2, 3:7], values[2, 3:7] = [1, 0, 0, 0], [1, 0, 0, 0]  # no image
    ids[3, :2] = ids[3, 8]  # The ad is in its own history, twice.
    return {"ids": ids, "values": values}


def slow_vectors(table, inputs):
    slots = table[inputs["ids"] + np.repeat([10, 0, 6, 10], LAYOUT.lengths)]
    return np.add.reduceat(slots * inputs["values"][:, :, None], [0, 3, 7, 8], axis=1)


def randomized(layer):
    layer.build(None)
    random = np.random.default_rng(1)
    layer.set_weights([random.normal(0, 0.5, weight.shape) for weight in layer.weights])
    return layer


def test_shared_rows_are_counted_once_but_linear_weights_are_not():
    assert (LAYOUT.num_rows, LAYOUT.rows("history")) == (17, LAYOUT.rows("ad"))
    assert randomized(layers.LinearLW(LAYOUT)).count_params() == sum(SIZES.values())


def test_attention_starts_as_plain_pooling_and_a_dense_field_equals_its_slots():
    layer, inputs = layers.FieldEmbedding(LAYOUT, 4, stddev=1), encoded()
    np.testing.assert_allclose(
        layer(inputs), slow_vectors(layer.embeddings.numpy(), inputs), atol=1e-5
    )


@pytest.mark.parametrize("target", ["ad", "image"])
def test_attention_follows_its_formula(target):
    layout = fk.FieldLayout(SIZES, LENGTHS, **{**ROLES, "attended": {"history": target}})
    layer, inputs = randomized(layers.FieldEmbedding(layout, 4)), encoded()
    table, found = layer.embeddings.numpy(), layer(inputs).numpy()
    other = slow_vectors(table, inputs)[:, layout.names.index(target)]
    kernel, bias, query = layer.attentions[0].get_weights()
    items, values = table[inputs["ids"][1:, :3] + 10], inputs["values"][1:, :3]
    scores = np.maximum(10 * items * other[1:, None] @ kernel + bias, 0) @ query
    weights = values * np.exp(4 * np.tanh(scores / 4))
    values[:] = weights * (values.sum(axis=1) / weights.sum(axis=1))[:, None]
    np.testing.assert_allclose(found, slow_vectors(table, inputs), atol=1e-5)
    assert not found[0, 0].any()


@pytest.mark.parametrize("layout", [SHARED, LAYOUT], ids=["shared", "all"])
def test_a_sparse_step_equals_a_dense_one_in_every_mode(layout):
    inputs, results = tf.nest.map_structure(tf.constant, encoded()), []
    for mode in (None, tf.function, tf.function(jit_compile=True)):
        layer = randomized(layers.FieldEmbedding(layout, 4))
        optimizer = fk.optimizers.SparseAdagrad(l2=0.1, epsilon=0.1)
        optimizer.build(layer.weights)

        def step(inputs, layer=layer, optimizer=optimizer, mode=mode):
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(tf.sin(layer(inputs, training=True)))
            gradients = tape.gradient(loss, [weight.value for weight in layer.weights])
            assert isinstance(gradients[0], tf.IndexedSlices)
            dense = list(map(tf.convert_to_tensor, gradients))
            optimizer.apply(gradients if mode else dense, layer.weights)

        (mode(step) if mode else step)(inputs)
        results.append(np.concatenate([weight.ravel() for weight in layer.get_weights()]))
    np.testing.assert_allclose(results[1:], [results[0]] * 2, atol=1e-5)


def test_a_saved_model_keeps_the_roles(tmp_path):
    inputs = LAYOUT.inputs()
    vectors = randomized(layers.FieldEmbedding(LAYOUT, 6, name="table"))(inputs)
    model = keras.Model(inputs, layers.FFMInteraction(LAYOUT.owners)(vectors))
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert loaded.get_layer("table").layout == LAYOUT
    np.testing.assert_array_equal(loaded(encoded()), model(encoded()))


def test_ffm_reads_a_shared_row_in_its_owners_order():
    vectors = np.random.default_rng(0).normal(size=(2, 4, 3, 2)).astype("float32")
    ads, others = [0, 1, 2], lambda field: [n for n in range(4) if n != field]
    meets = [[3, *ads[1:]], others(1), others(2), ads]  # The history meets the ad in its own place.
    expected = [
        np.sum(vectors[:, i, meets[i].index(j)] * vectors[:, j, meets[j].index(i)], axis=1)
        for i, j in itertools.combinations(range(4), 2)
    ]
    layer, flat = layers.FFMInteraction(LAYOUT.owners), vectors.reshape(2, 4, 6)
    np.testing.assert_allclose(layer(flat)[:, 0], np.sum(expected, axis=0), atol=1e-5)
    np.testing.assert_allclose(layer.pair_terms(flat), np.transpose(expected), atol=1e-5)


def test_poly2_tells_an_ad_from_the_same_ad_in_the_history():
    own, plain = (randomized(layers.Poly2Interaction(x, 99)) for x in (SHARED, SHARED.unshared()))
    np.testing.assert_array_equal(own(encoded()), plain(encoded()))


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({"shared": {"history": "film"}}, "`shared` names.*film"),
        ({"shared": {"history": "user"}}, "same size, 4, not 7"),
        ({"shared": {"ad": "ad"}}, "'ad' cannot share 'ad'"),
        ({"attended": {"history": "ad", "ad": "user"}}, "which is set to attend to 'user'"),
        ({"attended": {"history": "ad"}, "bias": ["ad"]}, "interacts with nothing"),
        ({"dense": ["history"]}, "needs the size 5"),
        ({"bias": "ad"}, "a list of names"),
    ],
)
def test_roles_that_cannot_work_are_refused(roles, message):
    with pytest.raises(fk.InputError, match=message):
        fk.FieldLayout(SIZES, LENGTHS, **roles)
