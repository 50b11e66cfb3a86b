"""The layers that read ids."""

import itertools

import keras
import numpy as np
import pytest
from keras.ops import convert_to_numpy as to_numpy

import fwfm_keras as fk
from fwfm_keras import layers

LISTS = fk.FieldLayout({"site": 3, "tags": 5, "price": 2}, lengths={"tags": 3})
INPUTS = {
    "ids": np.array([[2, 1, 4, 0, 1], [0, 3, 3, 2, 0]]),
    "values": np.array([[1, 0.5, 0.5, 0, -2], [1, 0.2, 0.3, 0.5, 1]], "float32"),
}
FIELD_OF_SLOT, FIRST_ROW = [0, 1, 1, 1, 2], [0, 3, 3, 3, 8]


def randomized(layer, inputs):
    layer(inputs)
    layer.set_weights([np.random.default_rng(0).normal(size=w.shape) for w in layer.weights])
    return layer


def pooled(table, values=INPUTS["values"]):
    vectors = np.zeros((2, 3, table.shape[1]))
    for row, slot in np.ndindex(2, 5):
        vector = table[FIRST_ROW[slot] + INPUTS["ids"][row, slot]]
        vectors[row, FIELD_OF_SLOT[slot]] += values[row, slot] * vector
    return vectors


def test_a_fields_vector_is_its_rows_times_their_values():
    layer = randomized(layers.FieldEmbedding(LISTS, 4), INPUTS)
    np.testing.assert_allclose(to_numpy(layer(INPUTS)), pooled(*layer.get_weights()), atol=1e-6)


def test_linear_terms():
    lw = randomized(layers.LinearLW(LISTS), INPUTS)
    vectors = np.random.default_rng(1).normal(size=(2, 3, 4)).astype("float32")
    felv = randomized(layers.LinearFeLV(LISTS), [INPUTS, vectors])
    second = pooled(*felv.get_weights(), values=INPUTS["values"] != 0)
    for layer, inputs, terms in (
        (lw, INPUTS, pooled(*lw.get_weights())[:, :, 0]),
        (felv, [INPUTS, vectors], (second * vectors).sum(axis=2)),
    ):
        np.testing.assert_allclose(to_numpy(layer.field_terms(inputs)), terms, atol=1e-5)
        np.testing.assert_allclose(to_numpy(layer(inputs))[:, 0], terms.sum(axis=1), atol=1e-5)


def test_poly2_gives_each_pair_of_ids_its_hashed_weight():
    def scramble(number):
        for multiplier in (0x2C1B3C6D, 0x297A2D39):
            number = (number * multiplier + 2**31) % 2**32 - 2**31
            number ^= number >> 15
        return number

    layer = randomized(layers.Poly2Interaction(LISTS, 1000), INPUTS)
    (weights,), expected = layer.get_weights(), np.zeros((2, 3))
    for row, (i, j) in itertools.product(range(2), itertools.combinations(range(5), 2)):
        if FIELD_OF_SLOT[i] != FIELD_OF_SLOT[j]:
            first, second = (FIRST_ROW[slot] + int(INPUTS["ids"][row, slot]) for slot in (i, j))
            weight = weights[scramble(scramble(first) + second) % 1000, 0]
            pair = FIELD_OF_SLOT[i] + FIELD_OF_SLOT[j] - 1
            expected[row, pair] += weight * INPUTS["values"][row, [i, j]].prod()
    np.testing.assert_allclose(to_numpy(layer.pair_terms(INPUTS)), expected, atol=1e-5)
    np.testing.assert_allclose(to_numpy(layer(INPUTS))[:, 0], expected.sum(axis=1), atol=1e-5)


@pytest.mark.parametrize("width", [2, 70])
@pytest.mark.parametrize("mode", [{"run_eagerly": True}, {}, {"jit_compile": True}])
def test_an_id_out_of_range_reads_its_own_fields_first_row(mode, width):
    layout, ids = fk.FieldLayout({"a": 3, "b": 3}), np.array([[-1, 1], [3, 1], [2**31, 1], [2, 1]])
    layer, inputs = randomized(layers.FieldEmbedding(layout, width), ids), layout.inputs()
    model = keras.Model(inputs, layer(inputs))
    model.compile(**mode)
    expected = layer.get_weights()[0][[[0, 4], [0, 4], [0, 4], [2, 4]]]
    np.testing.assert_array_equal(model.predict(ids, verbose=0), expected)


def test_rows_start_neutral():
    layer = layers.FieldEmbedding(fk.FieldLayout({"a": 3, "b": 1, "c": 2}), 8)
    layer.build()
    (table,) = layer.get_weights()
    assert (table == 0).all(axis=1).tolist() == [True, True, False, False, True, False]
    assert np.abs(table).max() < 0.02


def test_a_table_too_large_for_the_machine_is_refused_before_it_is_made():
    layout = fk.FieldLayout({f"f{n}": 20_000_000 for n in range(100)})
    with pytest.raises(fk.InputError, match=r"2,000,000,000 rows by 396 takes 2,950.*min_count"):
        fk.models.FFM(layout)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (({},), "at least one field"),
        (({"a": 0},), "'a' needs a positive"),
        (({"a": 3}, {"b": 2}), r"\['b'\]"),
        (({"a": 2**31},), "the limit is"),
    ],
)
def test_a_wrong_layout_is_refused(arguments, message):
    with pytest.raises(fk.InputError, match=message):
        fk.FieldLayout(*arguments)
