"""Exports of users' own models that have several outputs, or further inputs."""

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import fwfm_keras as fk
from fwfm_keras.serving import checks, requests

ITEMS = pd.DataFrame({"b": ["p", "q"], "image": [[1.0, -1.0, 0.5], [0.0, 2.0, 1.0]]})
CONTEXTS = pd.DataFrame({"a": ["x", "y", "new"], "age": np.float32([0.1, -2, 3])})
ROWS = CONTEXTS.merge(ITEMS, how="cross")


@pytest.mark.filterwarnings("ignore:When providing `inputs` as a dict")
def test_dense_inputs_and_a_list_of_outputs(small_encoder, randomized, tmp_path):
    ids, age, image = small_encoder.layout.inputs(), keras.Input((1,)), keras.Input((3,))
    vectors = fk.layers.FieldEmbedding(list(small_encoder.layout.sizes), 2)(ids)
    hidden = keras.layers.Concatenate()([keras.layers.Flatten()(vectors), age, image])
    outputs = [keras.layers.Dense(1, "sigmoid", name=name)(hidden) for name in ("sale", "click")]
    model = randomized(keras.Model({"age": age, "fields": ids, "image": image}, outputs))
    request = {name: np.array(ROWS[name].tolist()) for name in ROWS}
    inputs = {"age": request["age"][:, None], "image": request["image"]}
    expected = np.ravel(model(inputs | {"fields": small_encoder.encode(ROWS)}))

    fk.export(model, small_encoder, tmp_path)
    version = fk.serving.refresh_catalog(tmp_path, ITEMS, "b")

    with fk.serving.SessionModel(version) as session:
        found = [
            session.run("columns", request),
            session.run("serving_default", {"inputs": requests.to_examples(request)}),
            session.run("rank", dict(CONTEXTS) | {"candidates": [["p", "q"]] * 3}),
        ]
        logits = session.run("explain", request)
    served = fk.serving.load(version)
    found += [
        served.predict(ROWS),
        {o: 1 / (1 + np.exp(-logits[f"{o}/{o}"])) for o in served.labels},
    ]
    assert served.labels == ["sale", "click"]
    for scores in found:
        np.testing.assert_allclose(np.ravel([scores["sale"], scores["click"]]), expected, atol=1e-6)
    with pytest.raises(fk.InputError, match="blank in 'image'"):
        fk.serving.refresh_catalog(tmp_path, ITEMS.assign(image=[None, [1, 2, 3]]))


class TwoScores(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.table = keras.layers.Embedding(4, 1)

    def call(self, ids):
        total = keras.ops.sum(self.table(ids), axis=1)
        return {"outputs": total, "=self": -total}


def test_a_subclass_with_a_dict_of_outputs(small_encoder, tmp_path):
    model = TwoScores()
    expected = model(small_encoder.encode(ROWS))
    served = fk.serving.load(fk.export(model, small_encoder, tmp_path))
    assert served.labels == ["outputs", "=self"]
    for label, scores in served.predict(ROWS).items():
        np.testing.assert_allclose(scores, expected[label][:, 0], atol=1e-6)
    columns = tf.saved_model.load(str(served.path)).signatures["columns"]
    assert set(columns(a=tf.constant(["x"]), b=tf.constant(["p"]))) == set(served.labels)


def test_an_only_output_keeps_the_plain_signatures(small_encoder):
    model = fk.models.LR(small_encoder.layout, labels=["click"])
    signatures = fk.serving.signatures.make_signatures(
        checks.scorer_of(model, small_encoder, []), None
    )
    row = {"a": tf.constant(["x"]), "b": tf.constant(["p"])}
    assert list(signatures["columns"].function(row)) == ["outputs"]
    assert list(signatures["explain"].function(row)) == ["bias", "linear"]


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ({"shape": (1,), "dtype": "int32", "name": "hour"}, "'hour' takes int32"),
        ({"shape": (2, 2), "name": "grid"}, "'grid' has the shape"),
        ({"shape": (None,), "name": "any"}, "with a fixed size"),
        ({"shape": (1,), "name": "a"}, "a field reads in another way"),
    ],
)
def test_an_input_that_cannot_be_served_is_refused(small_encoder, tmp_path, extra, message):
    ids, other = small_encoder.layout.inputs(), keras.Input(**extra)
    total = keras.ops.sum(keras.ops.cast(other, "float32"), tuple(range(1, len(other.shape))))
    score = fk.layers.LinearLW(small_encoder.layout)(ids)[:, 0] + total
    with pytest.raises(fk.InputError, match=message):
        fk.export(keras.Model([ids, other], score), small_encoder, tmp_path)


def test_other_models_are_refused_in_plain_words(small_encoder, tmp_path):
    ids, dense = small_encoder.layout.inputs(), keras.layers.Dense(1)
    vectors = keras.layers.Flatten()(fk.layers.FieldEmbedding(small_encoder.layout, 2)(ids))
    apart = {name: keras.Input((1,), dtype="int32", name=name) for name in "ab"}
    raw = {name: keras.Input((), dtype="string", name=name) for name in "ab"}
    linear = fk.layers.LinearLW(small_encoder.layout)
    models = {
        "in the output 'vectors'": keras.Model(ids, {"score": dense(vectors), "vectors": vectors}),
        "a name of its own": keras.Model(ids, [dense(vectors), dense(-vectors)]),
        "one input for the encoder's 'ids'": keras.Model(apart, linear(apart)),
        "contains its encoder": keras.Model(raw, linear(fk.EncoderLayer(small_encoder)(raw))),
    }
    for message, model in models.items():
        with pytest.raises(fk.InputError, match=message):
            fk.export(model, small_encoder, tmp_path)
    assert not list(tmp_path.iterdir())
