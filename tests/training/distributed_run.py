"""Trains in a process of its own, since devices are set once: `distributed_run.py HOW FOLDER`."""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

import fwfm_keras as fk

how, folder = sys.argv[1], Path(sys.argv[2])
if how == "mirrored":
    two = [tf.config.LogicalDeviceConfiguration()] * 2
    tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], two)
distribute = None if how == "single" else how
fk.training.devices.scope(distribute)
results = {}

# The recipe, on nine rows in batches of four.
config = fk.config.parse(
    {
        "name": "test",
        "data": {"train": folder / "log.parquet", "label": "click"},
        "fields": fk.data.click_fields(7),
        "train": {"distribute": distribute, "epochs": 2, "batch_size": 4},
    }
)
log, encoder = fk.data.ClickLog(config), fk.FieldEncoder(config.fields)
encoder.adapt(log.batches("train"))
trained = fk.training.train(config, encoder, log.batches("train"), log.batches("validation"))
results["recipe"] = np.concatenate([weight.ravel() for weight in trained.model.get_weights()])
version = fk.export(trained.model, encoder, folder / "served")
results["served"] = fk.serving.load(version).predict(log.batches("validation"))

# Plain `fit`, with id 2 on both devices. Keras weighs devices alike, so batches divide evenly.
if how != "multi_worker":
    ids = np.array([[2, 0], [1, 1], [2, 2], [0, 1], [2, 1], [2, 2], [1, 0], [2, 0]])
    keras.utils.set_random_seed(0)
    with fk.training.devices.scope(distribute):
        model = fk.models.FwFM(fk.FieldLayout({"a": 3, "b": 3}), 4)
        model.compile(fk.optimizers.SparseAdam(), "binary_crossentropy")
    assert model.distribute_strategy.num_replicas_in_sync == (2 if distribute else 1)
    model.fit(ids, ids[:, 1] % 2, batch_size=4, epochs=2, shuffle=False, verbose=0)
    results["fit"] = np.concatenate([weight.ravel() for weight in model.get_weights()])
np.savez(sys.argv[3], **results)
