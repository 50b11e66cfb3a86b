import collections

import keras
import numpy as np
import pandas as pd
import pytest

import fwfm_keras as fk
from fwfm_keras.analysis import (
    correlations,
    interaction_strength,
    pair_strength,
    pair_weights,
    ranked_pairs,
)

LAYOUT = fk.FieldLayout({"c": 4, "a": 3, "b": 5})
IDS = np.random.default_rng(0).integers(0, LAYOUT.sizes, (200, 3))


@pytest.mark.parametrize("preset", ["FM", "FFM", "FwFM"])
def test_interaction_strength_is_the_papers_count_weighted_mean(preset, randomize):
    model = randomize(fk.models.PRESETS[preset](LAYOUT, 2))
    table = model.get_layer("embedding").embeddings.numpy()
    weight = pair_weights(model).loc["b", "c"] if preset == "FwFM" else 1
    # In FFM, "c" meets "b" with its second vector, and "b" meets "c" with its first.
    ours, theirs = (table[:, 2:], table[:, :2]) if preset == "FFM" else (table, table)
    counts = collections.Counter((i, j) for i, _, j in IDS + LAYOUT.offsets)
    expected = sum(abs(ours[i] @ theirs[j] * weight) * n for (i, j), n in counts.items()) / len(IDS)
    strength = interaction_strength(model, iter([IDS[:30], IDS[30:]]))
    assert tuple(strength.index) == tuple(strength.columns) == LAYOUT.names
    assert strength.loc["c", "b"] == strength.loc["b", "c"] == pytest.approx(expected, rel=1e-5)


def test_the_pair_behind_an_xor_ranks_first_at_any_scale():
    keras.utils.set_random_seed(0)
    layout = fk.FieldLayout(dict.fromkeys(["f0", "f1", "f2", "f3"], 2))
    ids = np.random.default_rng(0).integers(0, 2, (4096, 4))
    model = fk.models.FwFM(layout, 4)
    model.compile(keras.optimizers.Adam(0.05), "binary_crossentropy")
    model.fit(ids, ids[:, 1] ^ ids[:, 3], batch_size=64, verbose=0)
    strength, weights = pair_strength(model, ids), pair_weights(model)
    assert ranked_pairs(strength).index[0] == ("f1", "f3")

    table, pairs = model.get_layer("embedding").embeddings, model.get_layer("pairs").pair_weights
    table.assign(table.numpy() * np.repeat([1, 2, 1, 1], 2)[:, None])
    pairs.assign(pairs.numpy() * [0.5, 1, 1, 0.5, 0.5, 1])
    pd.testing.assert_frame_equal(pair_strength(model, ids), strength, atol=1e-5)
    pd.testing.assert_series_equal(pair_weights(model)["f1"], weights["f1"] / 2)


def test_two_layers_on_one_pair_are_added_first(randomize):
    inputs = LAYOUT.inputs()
    vectors = fk.layers.FieldEmbedding(LAYOUT, 2)(inputs)
    plain, weighted = fk.layers.FMInteraction()(vectors), fk.layers.FwFMInteraction()(vectors)
    model = randomize(keras.Model(inputs, plain + weighted))
    expected = pair_strength(keras.Model(inputs, plain), IDS) * (1 + pair_weights(model)).abs()
    pd.testing.assert_frame_equal(pair_strength(model, IDS), expected, rtol=1e-4)


def test_correlations_match_pairs_by_name_and_leave_out_the_diagonal():
    first = pd.DataFrame([[9, 1, 2], [1, 9, 4], [2, 4, 9]], list("abc"), list("abc"))
    second = pd.DataFrame([[0, 3, 7], [3, 0, 1], [7, 1, 0]], list("cab"), list("cab"))
    found = correlations({"first": first, "second": second})
    assert found.loc["first", "second"] == pytest.approx(np.corrcoef([1, 2, 4], [1, 3, 7])[0, 1])
    with pytest.raises(fk.InputError, match="'second' needs the fields of 'first'"):
        correlations({"first": first, "second": second.iloc[:2, :2]})


def test_models_without_pairs_are_refused():
    with pytest.raises(fk.InputError, match="'LR' has no term"):
        pair_strength(fk.models.LR(LAYOUT), IDS)
    with pytest.raises(fk.InputError, match="'FM' has 0"):
        pair_weights(fk.models.FM(LAYOUT))


JOINS = {
    "list": lambda vectors: vectors,
    "stack": lambda vectors: keras.ops.stack([each[:, 0] for each in vectors], axis=1),
    "concatenate": lambda vectors: keras.layers.Concatenate(axis=1)(vectors),
}


@pytest.mark.parametrize("join", JOINS)
def test_stock_embeddings_are_named_after_their_inputs(join, randomize):
    inputs = {name: keras.Input((1,), dtype="int32", name=name) for name in LAYOUT.names}
    vectors = [keras.layers.Embedding(5, 2)(ids) for ids in inputs.values()]
    pairs = fk.layers.FwFMInteraction(name="pairs")(JOINS[join](vectors))
    deep = keras.layers.Dense(1)(keras.layers.Flatten()(keras.layers.Concatenate()(vectors)))
    model = randomize(keras.Model(inputs, keras.ops.sigmoid(deep + pairs)))
    weights = pair_weights(model)
    assert tuple(weights.index) == LAYOUT.names
    assert weights.loc["b", "c"] == model.get_layer("pairs").pair_weights.numpy()[1]

    rows = dict(zip(LAYOUT.names, IDS.T[:, :, None], strict=True))
    c, _, b = keras.Model(inputs, vectors)(rows)
    expected = np.abs(np.sum(c * b, axis=2) * weights.loc["b", "c"]).mean()
    strength = interaction_strength(model, rows)
    assert strength.loc["b", "c"] == pytest.approx(expected, rel=1e-4)


def test_fields_without_a_name_of_their_own_are_numbered():
    ids = keras.Input((2,), dtype="int32", name="ids")
    model = keras.Model(ids, fk.layers.FwFMInteraction()(keras.layers.Embedding(5, 2)(ids)))
    assert list(pair_weights(model).index) == ["ids_0", "ids_1"]
    outer = keras.Sequential([keras.Input((2,), dtype="int32"), model, keras.layers.Dense(3)])
    assert list(pair_weights(outer).index) == ["ids_0", "ids_1"]
    assert list(pair_weights(outer, ["site", "ad"]).columns) == ["site", "ad"]
    with pytest.raises(fk.InputError, match="2 different names"):
        pair_weights(outer, ["site"])


def test_each_label_has_its_own_pair_weights_and_a_bias_field_has_none(randomize):
    layout = fk.FieldLayout({"c": 4, "a": 3, "b": 5}, bias=["a"])
    model = randomize(fk.models.FwFM(layout, 2, labels=["click", "sale"]))
    for measure in (pair_weights, lambda model, label: pair_strength(model, IDS, label=label)):
        click, sale = (measure(model, label=label) for label in ("click", "sale"))
        assert list(click.index) == ["c", "b"]
        assert click.loc["c", "b"] != sale.loc["c", "b"]
