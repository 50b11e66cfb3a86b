"""The lookup of a layout with values, when the values are data and so need no gradient."""

import numpy as np
import pytest
import tensorflow as tf

import fwfm_keras as fk
from fwfm_keras import kernels


@pytest.mark.parametrize("lengths", [{}, {"a": 3, "c": 2}])
def test_it_gives_the_sums_and_the_gradient_of_the_formula(lengths, monkeypatch):
    random = np.random.default_rng(0)
    layout = fk.FieldLayout({"a": 4, "b": 3, "c": 5}, lengths, has_values=True)
    ids = random.integers(0, 3, (6, layout.num_slots), "int32")
    values = random.normal(size=ids.shape).astype("float32")
    upstream = random.normal(size=(6, 3, 2)).astype("float32")
    layer = fk.layers.FieldEmbedding(layout, 2)
    layer.build()
    layer.embeddings.assign(table := random.normal(size=(layout.num_rows, 2)))

    @tf.function(autograph=False)
    def step(inputs):
        with tf.GradientTape() as tape:
            sums = layer(inputs, training=True)
        return sums, tf.convert_to_tensor(tape.gradient(sums, layer.embeddings.value, upstream))

    if not tf.config.get_visible_devices("GPU"):
        monkeypatch.delattr(kernels, "weighted_sums")  # Only the fast path can pass now.
    found = step({"ids": ids, "values": values})

    sums, gradient = np.zeros_like(upstream), np.zeros_like(table)
    for (row, slot), value in np.ndenumerate(values):
        field = layout.slot_fields[slot]
        place = layout.offsets[field] + ids[row, slot]
        sums[row, field] += value * table[place]
        gradient[place] += value * upstream[row, field]
    for ours, expected in zip(found, (sums, gradient), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-5)
