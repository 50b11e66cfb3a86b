"""When the primitives compile with XLA, which is never allowed in an export."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import fwfm_keras as fk
from fwfm_keras import kernels
from fwfm_keras.serving.graph import nodes
from tests.models.test_presets import each_variant, randomized, rows, small

INPUTS = tf.nest.map_structure(tf.constant, rows(8)[0])


def programs(function, *arguments):
    graph = tf.function(function).get_concrete_function(*arguments).graph.as_graph_def()
    return sum(node.attr["_XlaMustCompile"].b for node in nodes(graph))


@each_variant
def test_training_is_compiled_and_inference_is_not(name, options):
    preset = small(name, **options)
    model = keras.Model(preset.input, preset.output)
    assert programs(lambda inputs: model(inputs, training=False), INPUTS) == 0
    assert programs(model, INPUTS) == 0
    with kernels.fast():
        everything = programs(model, INPUTS)
    # A layer that forgot the switch would compile less in training than in a whole fast block.
    assert programs(lambda inputs: model(inputs, training=True), INPUTS) == everything > 0
    assert programs(preset.predict_step, (INPUTS,)) == everything


@pytest.mark.parametrize("name", ["FwFM", "AFM", "HOFM"])
def test_a_tape_outside_the_traced_function_gets_the_same_gradients(name):
    model, results = randomized(small(name)), []
    for wrap in (lambda function: function, tf.function):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(wrap(lambda inputs: model(inputs, training=True))(INPUTS))
        results.append(map(tf.convert_to_tensor, tape.gradient(loss, model.trainable_weights)))
    for expected, found in zip(*results, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_subclass_that_passes_training_on_is_built_by_fit_and_exports(tmp_path):
    class Own(keras.Model):
        def __init__(self):
            super().__init__()
            self.embedding = fk.layers.FieldEmbedding(fk.FieldLayout({"a": 5, "b": 5}), 4)
            self.pairs = fk.layers.FwFMInteraction()

        def call(self, ids, training=False):
            return self.pairs(self.embedding(ids, training=training), training=training)

    model, ids = Own(), np.ones((8, 2), "int32")
    model.compile("sgd", "mean_squared_error")
    model.fit(ids, ids[:, 0], verbose=0)
    model.export(tmp_path / "export", verbose=False)
    assert b"_XlaMustCompile" not in (tmp_path / "export" / "saved_model.pb").read_bytes()
