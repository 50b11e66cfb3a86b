"""Trains with a second CPU in the role of a GPU's host. Devices are set once, so it is a script.

TensorFlow puts int32 variables on the host, where a compiled step on the GPU cannot reach them.
"""

import numpy as np
import pytest
import tensorflow as tf

import fwfm_keras as fk

two = [tf.config.LogicalDeviceConfiguration()] * 2
tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], two)


def int32_on_the_host(create, **arguments):
    is_int32 = tf.as_dtype(arguments.get("dtype") or tf.float32) == tf.int32
    with tf.device("/CPU:1" if is_int32 else "/CPU:0"):
        return create(**arguments)


with tf.variable_creator_scope(int32_on_the_host):
    on_the_host, weight = tf.Variable(0, dtype=tf.int32), tf.Variable(0.0)
    with pytest.raises(tf.errors.InvalidArgumentError, match="located in device"):
        tf.function(lambda: (weight.assign_add(1), on_the_host.assign_add(1)), jit_compile=True)()

    ids = np.random.default_rng(0).integers(0, 9, (64, 2))
    layout = fk.FieldLayout({"a": 9, "b": 9})
    for xla in (True, False):
        for optimizer in (fk.optimizers.SparseAdagrad, fk.optimizers.SparseAdam):
            model = fk.models.DeepFwFM(layout, 4, linear="LW", hidden_units=[4], dropout=0.1)
            model.compile(optimizer(), "binary_crossentropy", jit_compile=xla)
            losses = model.fit(ids, ids[:, 0] % 2, epochs=5, verbose=0).history["loss"]
            assert losses[-1] < losses[0]
