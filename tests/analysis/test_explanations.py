import inspect

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import fwfm_keras as fk
from fwfm_keras.analysis import attention, explain, term_model

pytestmark = pytest.mark.filterwarnings("error::pandas.errors.PerformanceWarning")

PLAIN = fk.FieldLayout({"site": 5, "广告位": 4, "$x$": 3})
LISTS = fk.FieldLayout({"site": 5, "广告位": 4, "$x$": 3}, lengths={"广告位": 2})
RANDOM = np.random.default_rng(0)
IDS = RANDOM.integers(0, 3, (7, 3))
VALUED = {"ids": RANDOM.integers(0, 3, (7, 4)), "values": RANDOM.random((7, 4))}
PAIRS = [("site", "广告位"), ("site", "$x$"), ("广告位", "$x$")]


def assert_adds_up(model, inputs, atol=1e-5):
    table = explain(model, inputs)
    np.testing.assert_allclose(tf.sigmoid(table.sum(axis=1)), np.ravel(model(inputs)), atol=atol)
    assert table.sum(axis=1).std() > 0.01
    return table


def composed(head):
    inputs = PLAIN.inputs()
    return keras.Model(inputs, head(fk.layers.FieldEmbedding(PLAIN, 4, name="table")(inputs)))


def with_attention(vectors):
    pooled = fk.layers.AttentionPooling(3)(fk.layers.PairwiseProducts()(vectors))
    pairs = fk.layers.FwFMInteraction(name="pairs")(vectors)
    return keras.layers.Activation("sigmoid")(pairs + keras.layers.Dense(1, name="own")(pooled))


@pytest.mark.parametrize("preset", fk.models.PRESETS.values())
def test_every_preset_adds_up(preset, randomize):
    small = {
        "embedding_dim": 3,
        "hidden_units": [4],
        "cin_units": [2],
        "buckets": 50,
        "dropout": 0.5,
    }
    accepted = inspect.signature(preset).parameters
    model = preset(LISTS, **{key: small[key] for key in small if key in accepted})
    table = assert_adds_up(randomize(model), VALUED)
    assert table.columns[0] == ("bias", "", "")
    if "pairs" in table:
        assert list(table["pairs"].columns) == PAIRS


def test_contributions_are_under_the_right_names(randomize):
    model = randomize(fk.models.FwFM(PLAIN, 4))
    table = explain(model, IDS, centred=False)
    rows = IDS + PLAIN.offsets
    vectors = model.get_layer("embedding").embeddings.numpy()[rows]
    weight = model.get_layer("pairs").pair_weights.numpy()[1]
    linear = model.get_layer("linear").table.embeddings.numpy()[rows[:, 1], 0]
    expected = weight * (vectors[:, 0] * vectors[:, 2]).sum(axis=1)
    np.testing.assert_allclose(table["pairs", "site", "$x$"], expected, atol=1e-6)
    np.testing.assert_allclose(table["linear", "广告位"], linear, atol=1e-6)
    np.testing.assert_allclose(table["bias"], model.get_layer("bias").bias.numpy()[0])


@pytest.mark.parametrize(
    ("linear", "policy", "atol"), [("FeLV", "float32", 1e-5), ("FiLV", "mixed_float16", 5e-3)]
)
def test_other_linear_terms_and_mixed_precision(linear, policy, atol, randomize):
    keras.config.set_dtype_policy(policy)
    try:
        model = randomize(fk.models.FwFM(LISTS, 4, linear=linear))
    finally:
        keras.config.set_dtype_policy("float32")
    table = assert_adds_up(model, VALUED, atol)
    assert tuple(table["linear"].columns.unique("field")) == LISTS.names


def test_own_composition_also_after_reloading(randomize, tmp_path):
    model = randomize(composed(with_attention))
    model.save(tmp_path / "model.keras")
    reloaded = keras.saving.load_model(tmp_path / "model.keras")
    table = assert_adds_up(model, IDS)
    assert list(table.columns.unique("term")) == ["pairs", "own", "fields", "bias"]
    assert list(table["pairs"].columns) == PAIRS
    pd.testing.assert_frame_equal(explain(reloaded, IDS), table)
    pd.testing.assert_frame_equal(attention(reloaded, IDS), attention(model, IDS))


def test_constants_shared_layers_and_a_sigmoid_op(randomize):
    def head(vectors):
        pairs = fk.layers.FMInteraction(name="pairs")
        dropped = keras.layers.Dropout(0.5)(vectors)
        return keras.ops.sigmoid(sum([pairs(vectors), pairs(dropped)]) + 0.25)

    table = assert_adds_up(randomize(composed(head)), IDS)
    assert list(table.columns.unique("term")) == ["pairs", "pairs_2", "constant", "fields", "bias"]
    assert list(table["pairs_2"].columns) == PAIRS


@pytest.mark.parametrize("deep", [False, True])
def test_extra_dropout_and_own_names_keep_the_split_by_field_and_pair(deep, randomize):
    def dropped(tensor):
        return keras.layers.Dropout(0.5)(tensor)

    def head(vectors):
        vectors = keras.layers.SpatialDropout1D(0.5)(vectors)
        linear = fk.layers.LinearFiLV(name="w")(vectors)
        logit = dropped(linear + dropped(fk.layers.FwFMInteraction(name="r")(vectors)))
        logit += fk.layers.MLP([4], name="net")(vectors) if deep else 0
        return dropped(keras.layers.Activation("sigmoid")(dropped(logit)))

    model = randomize(composed(head))
    table = assert_adds_up(model, IDS)
    assert list(table.columns.unique("term")) == ["w", "r", *["net"] * deep, "bias"]
    assert tuple(table["w"].columns.unique("field")) == PLAIN.names
    assert list(table["r"].columns) == PAIRS
    assert tuple(fk.analysis.pair_weights(model).index) == PLAIN.names


def test_a_last_dense_layer_is_read_before_its_sigmoid(randomize):
    steps = [fk.layers.FieldEmbedding(PLAIN, 4), keras.layers.Flatten()]
    model = keras.Sequential([PLAIN.inputs(), *steps, keras.layers.Dense(1, "sigmoid")])
    assert assert_adds_up(randomize(model), IDS).shape == (7, 1)


def test_reordered_fields_are_not_given_wrong_names(randomize):
    def head(vectors):
        return keras.ops.sigmoid(
            fk.layers.FwFMInteraction(name="pairs")(keras.ops.flip(vectors, 1))
        )

    assert list(assert_adds_up(randomize(composed(head)), IDS).columns) == [("pairs", "", "")]


def test_attention_follows_the_paper(randomize):
    model = randomize(fk.models.AFM(PLAIN, 4, attention_dim=3), scale=1)
    vectors = model.get_layer("embedding").embeddings.numpy()[IDS + PLAIN.offsets]
    kernel, bias, query = (weight.numpy() for weight in model.get_layer("pairs").pooling.network())
    products = vectors[:, [0, 0, 1]] * vectors[:, [1, 2, 2]]
    scores = np.exp(np.maximum(products @ kernel + bias, 0) @ query)[..., 0]
    weights = attention(model, IDS)
    assert list(weights.columns) == PAIRS
    np.testing.assert_allclose(weights, scores / scores.sum(axis=1, keepdims=True), atol=1e-5)


def test_batches_and_no_rows(randomize):
    model = randomize(fk.models.FM(PLAIN, 4))
    whole = explain(model, IDS)
    pd.testing.assert_frame_equal(explain(model, iter([IDS[:2], IDS[2:]])), whole, atol=1e-6)
    pd.testing.assert_frame_equal(explain(model, IDS[:0]), whole[:0])


def test_term_model_traces_for_any_batch_size(randomize):
    model = randomize(fk.models.DeepFwFM(PLAIN, 4, hidden_units=[4], batch_norm=True))
    terms = term_model(model)
    traced = tf.function(lambda ids: terms(ids), [tf.TensorSpec((None, 3))], autograph=False)
    found = traced(IDS.astype("float32"))
    assert list(terms.columns) == ["bias", "linear", "pairs", "deep"]
    joined = np.hstack([found[name] for name in terms.columns])
    np.testing.assert_allclose(joined, explain(model, IDS), atol=1e-6)


def test_what_cannot_be_explained_is_refused():
    model, inputs = fk.models.FM(PLAIN), PLAIN.inputs()
    for call, message in [
        (lambda: attention(model, IDS), "'FM' has 0"),
        (lambda: explain(model, pd.DataFrame(IDS)), "encoder.encode"),
        (lambda: explain(model, VALUED), "takes encoded rows"),
        (lambda: explain(composed(lambda vectors: vectors), IDS), r"shape \(batch, 1\)"),
        (lambda: explain(keras.Model(inputs, model(inputs)), IDS), "inside the model 'FM'"),
    ]:
        with pytest.raises(fk.InputError, match=message):
            call()
