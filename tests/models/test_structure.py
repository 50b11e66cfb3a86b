import keras
import numpy as np
import pytest

import fwfm_keras as fk
from fwfm_keras.models.structure import LINEAR, Structure, read
from fwfm_keras.training.centring import centre

LAYOUT = fk.FieldLayout({"site": 5, "user": 4, "tags": 3}, lengths={"tags": 2})
KINDS = (fk.layers.Bias, LINEAR, fk.layers.FwFMInteraction)


def fwfm(step=lambda x: x, on_vectors=lambda x: x, on_inputs=lambda x: x):
    """An FwFM with `step` after each of its layers."""
    inputs = LAYOUT.inputs()
    vectors = on_vectors(fk.layers.FieldEmbedding(LAYOUT, 2, name="v")(on_inputs(inputs)))
    bias = fk.layers.Bias(name="b")(inputs)
    linear = fk.layers.LinearFeLV(LAYOUT, name="w")([inputs, vectors])
    pairs = fk.layers.FwFMInteraction(name="r")(vectors)
    logit = step(keras.layers.Add()([step(bias), step(linear)])) + step(pairs)
    return keras.Model(inputs, step(fk.layers.Scale(name="s")(step(logit))))


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_a_preset_gives_its_activation_bias_and_terms(task):
    model = fk.models.HOFM(LAYOUT, 2, task=task)
    found = read(model)
    assert found.activation is model.get_layer("prediction")
    assert found.bias is model.get_layer("bias")
    assert [(term.name, term.embedding and term.embedding.name) for term in found.terms] == [
        ("bias", None),
        ("linear", None),
        ("pairs", "embedding"),
        ("order_3", "embedding_3"),
    ]
    assert all(term.fields == LAYOUT.names for term in found.terms[1:])


@pytest.mark.parametrize(
    "make",
    [
        lambda: keras.layers.Dropout(0.5),
        lambda: keras.layers.GaussianNoise(0.5),
        lambda: keras.layers.GaussianDropout(0.5),
        lambda: keras.layers.ActivityRegularization(0.5),
        keras.layers.Identity,
    ],
)
def test_layers_that_do_nothing_at_inference_are_ignored(make):
    model = fwfm(
        lambda x: make()(x),
        on_vectors=lambda x: make()(keras.layers.SpatialDropout1D(0.5)(x)),
        on_inputs=keras.layers.Identity(),
    )
    found = read(model)
    assert (found.activation.name, found.bias.name) == ("s", "b")
    bias, linear, pairs = found.match(*KINDS)
    assert (bias.name, linear.name, pairs.name) == ("b", "w", "r")
    assert linear.embedding is pairs.embedding is model.get_layer("v")
    assert pairs.argument is model.get_layer("v").output
    assert pairs.fields == LAYOUT.names


class Doubling(keras.layers.Dropout):
    def call(self, inputs):
        return 2 * inputs


@pytest.mark.parametrize(
    ("change", "fields"),
    [
        ({"on_vectors": lambda x: keras.layers.Dropout(0.5)(x, training=True)}, LAYOUT.names),
        ({"on_vectors": lambda x: Doubling(0.5)(x)}, LAYOUT.names),
        ({"on_vectors": lambda x: keras.layers.LayerNormalization()(x)}, LAYOUT.names),
        ({"on_vectors": lambda x: keras.ops.flip(x, 1)}, None),
        ({"on_inputs": lambda x: {**x, "ids": keras.ops.flip(x["ids"], 1)}}, LAYOUT.names),
    ],
)
def test_a_changed_argument_is_no_exact_match(change, fields):
    found = read(fwfm(**change))
    assert found.match(*KINDS) is None
    assert (found.terms[2].fields, found.terms[2].embedding) == (fields, None)


def test_constants_a_sigmoid_op_and_a_bias_that_is_added_twice():
    inputs = LAYOUT.inputs()
    bias = fk.layers.Bias(name="b")(inputs)
    found = read(keras.Model(inputs, keras.ops.sigmoid(sum([bias, bias]) + 0.25)))
    assert [term.name for term in found.terms] == ["b", "b", "constant"]
    assert found.activation.activation is keras.activations.sigmoid
    assert found.bias is None


def test_a_model_that_cannot_be_taken_apart_has_an_empty_structure():
    class Own(keras.Model):
        def call(self, inputs):
            return inputs

    inputs = LAYOUT.inputs()
    vectors = keras.Model(inputs, fk.layers.FieldEmbedding(LAYOUT, 2)(inputs))
    for model in (Own(), keras.Sequential([keras.layers.Dense(1)]), vectors):
        assert read(model) == Structure(activation=None, bias=None, terms=(), calls=())


@pytest.mark.parametrize("deep", [False, True])
def test_a_model_with_dropout_and_own_names_is_centred(deep):
    settings = {"name": "ads", "data": {"train": "unused.csv", "label": "click"}}
    config = fk.config.parse(settings | {"fields": dict.fromkeys("ab", fk.Categorical())})
    log = {"a": ["x", "y"] * 50, "b": ["p"] * 100, "click": np.arange(100.0) // 80}
    encoder = fk.FieldEncoder(config.fields)
    encoder.adapt(log)
    inputs, dropout = encoder.layout.inputs(), keras.layers.Dropout
    vectors = dropout(0.5)(fk.layers.FieldEmbedding(encoder.layout, 2, stddev=1)(inputs))
    logit = dropout(0.5)(fk.layers.Bias(name="b")(inputs)) + fk.layers.FwFMInteraction()(vectors)
    logit += fk.layers.MLP([4])(vectors) if deep else 0
    model = keras.Model(inputs, keras.ops.sigmoid(logit))

    batches = fk.data.to_batches(log, encoder.columns | {"click": "number"})
    centre(model, fk.training.Rows(config, encoder, batches, training=True), config.task)
    assert np.mean(model(encoder.encode(log))) == pytest.approx(0.2, abs=1e-5)
