import json
import os
import subprocess
import sys

import pytest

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
print(json.dumps(losses))
"""


def losses_on_jax():
    # Four steps do not repay the time that JAX takes to optimise them.
    environment = os.environ | {"KERAS_BACKEND": "jax", "JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}
    command = [sys.executable, "-c", SCRIPT, "jax"]
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr[-3000:]
    return json.loads(run.stdout)


def test_presets_train_on_jax_without_tensorflow_as_they_do_on_tensorflow(monkeypatch):
    pytest.importorskip("jax")
    monkeypatch.setattr(sys, "argv", ["-c", "tensorflow"])
    exec(SCRIPT, variables := {})
    expected = variables["losses"]
    assert len(expected) == 14
    for name, found in losses_on_jax().items():
        assert found == pytest.approx(expected[name], abs=1e-4), name
