import json
import os
import subprocess
import sys

import numpy as np
import pytest

import fwfm_keras as fk

# Trains each preset from fixed weights, and prints its losses.
SCRIPT = """
import json, sys
if sys.argv[1] == "jax":
    sys.modules["tensorflow"] = None
import numpy as np
import fwfm_keras as fk

layout = fk.FieldLayout({"site": 6, "tags": 9, "user": 20}, lengths={"tags": 2})
random = np.random.default_rng(0)
ids = random.integers(0, [6, 9, 9, 20], (32, 4))
inputs = {"ids": ids, "values": random.choice(np.float32([0, 1]), ids.shape)}
batches = [
    ({key: array[rows] for key, array in inputs.items()}, ids[rows, :1] % 2)
    for rows in np.arange(32).reshape(4, 8)
]
losses = {}
for number, (name, preset) in enumerate(fk.models.PRESETS.items()):
    deep = "hidden_units" in preset.__annotations__
    model = preset(layout, 8, hidden_units=[8]) if deep else preset(layout, *[8] * (name != "LR"))
    model.set_weights([random.normal(0, 0.05, weight.shape) for weight in model.weights])
    optimizer = (fk.optimizers.SparseAdam, fk.optimizers.SparseAdagrad)[number % 2]
    eagerly = sys.argv[1] != "jax"
    model.compile(optimizer(0.02, 0.01, 1e-3), "binary_crossentropy", run_eagerly=eagerly)
    losses[name] = [float(model.train_on_batch(*batch)) for batch in batches]

layout = fk.FieldLayout({"site": 6, "tags": 9, "user": 20}, lengths={"tags": 2}, bias=["user"])
model = fk.models.FM(layout, 8, labels=["click", "buy"])
model.set_weights([random.uniform(0, 0.1, weight.shape) for weight in model.weights])
model.compile(fk.optimizers.SparseAdagrad(), "binary_crossentropy", run_eagerly=eagerly)
labels = {"click": ids[:, 0] % 2, "buy": np.where(ids[:, 0] % 2, ids[:, 1] % 2, np.nan)}
losses["labels"] = model.fit(inputs, labels, epochs=3, verbose=0).history["buy_loss"]
losses["counts"] = model.get_layer("buy_field_bias").counts.numpy().ravel().tolist()
print(json.dumps(losses))
"""


def run_on_jax(script, folder=None):
    # A few steps do not repay the time that JAX takes to optimise them.
    environment = os.environ | {"KERAS_BACKEND": "jax", "JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}
    command = [sys.executable, "-c", script, "jax"]
    run = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr[-3000:]
    return run.stdout


def test_presets_train_on_jax_without_tensorflow_as_they_do_on_tensorflow(monkeypatch):
    pytest.importorskip("jax")
    monkeypatch.setattr(sys, "argv", ["-c", "tensorflow"])
    exec(SCRIPT, variables := {})
    expected = variables["losses"]
    assert len(expected) == 16
    for name, found in json.loads(run_on_jax(SCRIPT)).items():
        assert found == pytest.approx(expected[name], abs=1e-4), name


# Trains through `dataset.map` with a layer of the user's own, and exports.
EXPORT = """
import keras, numpy as np, pytest, tensorflow as tf
import fwfm_keras as fk
from own_layers import Halve

rows = {"site": ["a", "b", "a", "c"], "ad": [1, 2, 2, 1]}
dataset = tf.data.Dataset.from_tensor_slices((rows, [1.0, 0.0, 0.0, 1.0])).batch(2)
encoder = fk.FieldEncoder({name: fk.Categorical(1) for name in rows})
encoder.adapt(dataset)
ids = encoder.layout.inputs()
logit = fk.layers.FwFMInteraction()(fk.layers.FieldEmbedding(encoder.layout, 4)(ids))
model = keras.Model(ids, keras.layers.Activation("sigmoid")(Halve()(logit)))
model.compile(keras.optimizers.Adam(0.1), "binary_crossentropy")
model.fit(dataset.map(fk.EncoderLayer(encoder)), epochs=5, shuffle=False, verbose=0)
np.save("scores.npy", model(encoder.encode(rows)))
fk.export(model, encoder, "ads")

with pytest.raises(fk.InputError, match="dataset.map"):
    fk.EncoderLayer(encoder)({name: keras.Input((), dtype="int32") for name in rows})

class Local(Halve): ...

with pytest.raises(fk.FwfmError, match="(?s)cannot import Local.*KERAS_BACKEND=tensorflow"):
    fk.export(keras.Model(ids, Local()(logit)), encoder, "ads")
"""
OWN_LAYERS = """
import keras

class Halve(keras.layers.Layer):
    def call(self, logit):
        return logit / 2
"""


def test_a_model_trains_on_a_dataset_and_exports_on_jax(tmp_path):
    pytest.importorskip("jax")
    (tmp_path / "own_layers.py").write_text(OWN_LAYERS)
    run_on_jax(EXPORT, folder=tmp_path)
    expected = np.load(tmp_path / "scores.npy")
    assert expected[[0, 3]].min() > expected[[1, 2]].max()
    assert [path.name for path in (tmp_path / "ads").glob("[0-9]*")] == ["1"]
    with fk.serving.SessionModel(tmp_path / "ads/1") as session:
        served = session.run("columns", {"site": list("abac"), "ad": list("1221")})
    np.testing.assert_allclose(served["outputs"], expected, atol=1e-6)
