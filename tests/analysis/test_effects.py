import itertools

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import fwfm_keras as fk
from fwfm_keras.analysis import explain, pair_strength, ranked_pairs, term_model
from fwfm_keras.layers.pairwise import pair_vectors
from fwfm_keras.models.reference import Reference, remember
from fwfm_keras.models.transfer import tables
from fwfm_keras.pruning.layers import SparseFwFMInteraction

NAMES = list("abcde")
PLAIN = fk.FieldLayout(dict.fromkeys(NAMES, 5))
LISTS = fk.FieldLayout(dict.fromkeys(NAMES, 5), lengths={"b": 2})
RANDOM = np.random.default_rng(0)
IDS = RANDOM.choice(5, (12, 5), p=[0.05, 0.05, 0.6, 0.2, 0.1])
VALUED = {"ids": RANDOM.integers(0, 5, (12, 6)), "values": RANDOM.random((12, 6))}


class OwnPairs(keras.layers.Layer):
    def pair_terms(self, vectors):
        first, second = pair_vectors(vectors)
        return keras.ops.sum((first + 1) * keras.ops.flip(second, 2), axis=2)

    def call(self, vectors):
        return keras.ops.sum(self.pair_terms(vectors), axis=1, keepdims=True)


class Squashed(fk.layers.FwFMInteraction):
    def pair_terms(self, vectors):
        return keras.ops.tanh(super().pair_terms(vectors))

    def call(self, vectors):
        return keras.ops.sum(self.pair_terms(vectors), axis=1, keepdims=True)


def around(layer):
    inputs = LISTS.inputs()
    return keras.Model(inputs, layer(fk.layers.FieldEmbedding(LISTS, 3)(inputs)))


def logits(model, rows):
    return explain(model, rows, centred=False).to_numpy().sum(axis=1)


def slow_anova(model):
    """Averages the whole logit over every way to fill the other fields from the rows.

    No term has three fields, so a pair's means need only vary that pair, on top of any one row.
    """
    count, pairs = len(VALUED["ids"]), {}
    own = np.zeros((count, 5))
    for i, j in itertools.combinations(range(5), 2):
        sources = np.zeros((count, count, LISTS.num_slots), int)
        sources[:, :, LISTS.slot_fields == i] = np.arange(count)[:, None, None]
        sources[:, :, LISTS.slot_fields == j] = np.arange(count)[None, :, None]
        rows = {key: np.take_along_axis(x, sources.reshape(-1, 6), 0) for key, x in VALUED.items()}
        grid = logits(model, rows).reshape(count, count)
        by_first, by_second = grid.mean(axis=1), grid.mean(axis=0)
        interaction = grid - by_first[:, None] - by_second + grid.mean()
        pairs[NAMES[i], NAMES[j]] = interaction.diagonal()
        # A field's effect beside row 0 differs from its mean effect by its pairs with that row.
        own[:, i] -= interaction[:, 0]
        own[:, j] -= interaction[0, :]
        if j == i + 1:
            own[:, i] += grid[:, 0] - grid[:, 0].mean()
        if (i, j) == (3, 4):
            own[:, j] += grid[0, :] - grid[0, :].mean()
    return own, pd.DataFrame(pairs)


@pytest.mark.parametrize(
    "build",
    [
        lambda: fk.models.FM(LISTS, 3),
        lambda: fk.models.FwFM(LISTS, 3, linear="FiLV"),
        lambda: fk.models.FmFM(LISTS, 3),
        lambda: fk.models.FFM(LISTS, 2),
        lambda: fk.models.Poly2(LISTS, buckets=97),
        lambda: around(SparseFwFMInteraction([1, 4, 8])),
        lambda: around(OwnPairs()),
    ],
    ids=["FM", "FwFM", "FmFM", "FFM", "Poly2", "pruned", "own"],
)
def test_the_split_is_the_functional_anova(build, randomize):
    model = randomize(build())
    table = explain(model, VALUED, reference=VALUED)
    own, pairs = slow_anova(model)
    sizes = (table.columns.to_frame()[["field", "other"]] != "").sum(axis=1).to_numpy()
    np.testing.assert_allclose(table.loc[:, sizes == 1], own, atol=2e-5)
    np.testing.assert_allclose(table.loc[:, sizes == 2], pairs, atol=2e-5)
    np.testing.assert_allclose(table.sum(axis=1), logits(model, VALUED), atol=2e-5)


def test_a_subclass_with_its_own_formula_adds_up(randomize):
    model = randomize(around(Squashed()), scale=1)
    np.testing.assert_allclose(explain(model, VALUED).sum(axis=1), model(VALUED)[:, 0], atol=1e-5)


@pytest.mark.parametrize("preset", ["AFM", "DeepFwFM"])
def test_a_field_whose_values_are_alike_has_no_effect(preset, randomize):
    model = randomize(fk.models.PRESETS[preset](PLAIN, 3), scale=0.7)
    for table in tables(model):
        weights = table.embeddings.numpy()
        table.embeddings.assign(np.vstack([weights[:20], weights[[20] * 5]]))
    raw, table = explain(model, IDS, centred=False), explain(model, IDS, reference=IDS)
    of_e = (table.columns.to_frame() == "e").any(axis=1).to_numpy()
    assert raw.loc[:, of_e].abs().max().min() > 1e-3
    np.testing.assert_allclose(table.loc[:, of_e], 0, atol=1e-5)
    np.testing.assert_allclose(table.sum(axis=1), raw.sum(axis=1), atol=1e-4)


def test_a_row_is_explained_alike_in_any_company(randomize):
    model = randomize(fk.models.FwFM(PLAIN, 3))
    with_no_memory = explain(model, IDS[:1])
    pd.testing.assert_frame_equal(with_no_memory, explain(model, IDS)[:1], atol=1e-6)
    remember(model, IDS)
    remember(model, IDS[:2])
    alone = explain(model, IDS[:1])
    pd.testing.assert_frame_equal(alone, explain(model, IDS, reference=IDS)[:1], atol=1e-6)
    assert alone.abs().min(axis=None) > 0
    assert not np.allclose(alone, with_no_memory)


def test_a_pair_in_which_one_field_decides_the_other_goes_to_that_field(randomize):
    random = np.random.default_rng(1)
    layout = fk.FieldLayout({"year": 4, "user": 9, "film": 20})
    films = random.integers(1, 20, 2000)
    ids = np.stack([films % 4, random.integers(0, 9, 2000), films], axis=1)
    model = randomize(fk.models.FM(layout, 3))
    table = explain(model, ids, reference=ids)
    assert ranked_pairs(pair_strength(model, ids)).eq(0).tolist() == [False, False, True]
    assert (table["pairs", "year", "film"] == 0).all()
    assert table["linear", "year"].groupby(ids[:, 0]).std().max() < 1e-6
    np.testing.assert_allclose(table.sum(axis=1), logits(model, ids), atol=1e-5)


def test_repeated_rows_do_not_make_a_field_decide_the_others():
    layout = fk.FieldLayout({"user": 10**6, "ad": 50})
    ids = np.random.default_rng(0).integers(2, layout.sizes, (500, 2))
    assert Reference.of_rows(layout, np.tile(ids, (3, 1))).nested == ()


def test_a_reference_keeps_each_fields_distribution_and_no_row():
    layout = fk.FieldLayout({"a": 4, "b": 4})
    first = np.random.default_rng(0).choice(4, 50_000, p=[0.1, 0.1, 0.7, 0.1])
    made = Reference.of_rows(layout, np.stack([first, 3 - first], axis=1))
    again = Reference.from_config(made.get_config() | {"nested": [[0, 1]]})
    np.testing.assert_allclose(np.bincount(again.ids[:, 1]) / 1024, [0.1, 0.7, 0.1, 0.1], atol=0.01)
    assert (np.diff(again.ids, axis=0) >= 0).all()
    assert again.get_config()["nested"] == [[0, 1]]


def test_strength_is_the_mean_size_of_a_pairs_column(randomize):
    model = randomize(fk.models.FmFM(PLAIN, 3))
    expected = explain(model, IDS, reference=IDS)["pairs"].abs().mean()
    found = ranked_pairs(pair_strength(model, iter([IDS[:5], IDS[5:]])))
    np.testing.assert_allclose(found[expected.index], expected, atol=1e-6)


@pytest.mark.parametrize("preset", ["Poly2", "AFM"])
def test_centred_terms_trace_for_any_batch_size(preset, randomize):
    terms = term_model(randomize(fk.models.PRESETS[preset](PLAIN)), reference=IDS)
    traced = tf.function(lambda ids: terms(ids), [tf.TensorSpec((None, 5))], autograph=False)
    for name, values in traced(IDS.astype("float32")).items():
        np.testing.assert_allclose(values, terms(IDS)[name], atol=1e-4)


def test_one_field_and_a_reference_that_does_not_fit(randomize):
    model = randomize(fk.models.LR(fk.FieldLayout({"a": 5})))
    table = explain(model, IDS[:, :1], reference=IDS[:, :1])
    assert table["linear", "a"].mean() == pytest.approx(0, abs=1e-6)
    with pytest.raises(fk.InputError, match="reference must be encoded rows"):
        explain(model, IDS[:, :1], reference=IDS)
