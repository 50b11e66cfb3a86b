"""Bias fields, shared rows, attention, dense vectors and plain Keras inputs on other back ends."""

import importlib.util
import json
import os
import subprocess
import sys

import numpy as np
import pytest

# Trains one model of them all from fixed weights, and prints its losses and last weights.
SCRIPT = """
import json, keras, numpy as np, fwfm_keras as fk

layout = fk.FieldLayout(
    {"history": 6, "image": 5, "position": 6, "ad": 6}, {"history": 2, "image": 3},
    bias=["position"], shared={"history": "ad"}, attended={"history": "ad"}, dense=["image"],
)
own, user = layout.inputs(), keras.Input((), dtype="int32", name="user")
vectors = keras.ops.unstack(fk.layers.FieldEmbedding(layout, 4)(own), axis=1)
vectors.append(keras.layers.Embedding(5, 4, mask_zero=True)(user))
terms = [fk.layers.FwFMInteraction()(vectors), fk.layers.FieldBias(layout)(own)]
terms.append(fk.layers.LinearLW({"user": 4})({"user": user}))
model = keras.Model({**own, "user": user}, keras.layers.Add()(terms))

random = np.random.default_rng(0)
for weight in model.trainable_weights:
    weight.assign(random.normal(0, 0.3, weight.shape))
eagerly = keras.backend.backend() != "jax"
model.compile(fk.optimizers.SparseAdagrad(0.05, 0.01, 1e-2), "mse", run_eagerly=eagerly)
found = []
for _ in range(3):
    ids, values = random.integers(0, 5, (8, 7)), random.choice(np.float32([0, 1]), (8, 7))
    inputs = {"ids": ids, "values": values, "user": random.integers(0, 5, 8)}
    found.append(float(model.train_on_batch(inputs, random.random((8, 1)))))
found += [float(number) for weight in model.get_weights() for number in weight.ravel()]
print(json.dumps(found))
"""


@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_training_agrees_with_tensorflow(backend):
    if not importlib.util.find_spec(backend):
        pytest.skip(f"{backend} is not installed")
    environment = os.environ | {"KERAS_BACKEND": backend, "JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}
    command = [sys.executable, "-c", f"import sys; sys.modules['tensorflow'] = None\n{SCRIPT}"]
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr[-3000:]
    exec(SCRIPT, variables := {})
    np.testing.assert_allclose(json.loads(run.stdout), variables["found"], atol=1e-4)
