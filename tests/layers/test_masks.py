"""The layers that pool a list of items, whose length may vary."""

import keras
import numpy as np
import pytest

from fwfm_keras import layers

MODES = {"eager": {"run_eagerly": True}, "default": {}, "xla": {"jit_compile": True}}
LISTS = [[3, 5], [7], [1, 2, 2, 9], []]
each_layer = pytest.mark.parametrize(
    "make", [lambda: layers.AttentionPooling(3), layers.BiInteraction], ids=["attention", "bi"]
)


def padded(length):
    return np.array([ids + [0] * (length - len(ids)) for ids in LISTS])


def pooling_model(layer, length):
    keras.utils.set_random_seed(0)
    ids = keras.Input((length,), dtype="int32")
    table = keras.layers.Embedding(10, 4, embeddings_initializer="glorot_normal", mask_zero=True)
    return keras.Model(ids, layer(table(ids))), table


@each_layer
@pytest.mark.filterwarnings("error:.*masking")
@pytest.mark.parametrize("length", [5, None])
@pytest.mark.parametrize("mode", MODES)
def test_padding_changes_no_output_and_learns_nothing(make, length, mode):
    layer = make()
    model, table = pooling_model(layer, length)
    model.compile("sgd", "mean_squared_error", **MODES[mode])
    (start,) = table.get_weights()
    expected = [layer(start[None, ids])[0] if ids[1:] else None for ids in LISTS]
    expected[1] = start[7] * isinstance(layer, layers.AttentionPooling)  # one item has no pair
    expected[3] = np.zeros(4)
    for size in [5] if length else [4, 5, 9]:
        np.testing.assert_allclose(model.predict(padded(size), verbose=0), expected, atol=1e-6)
    for size in [5] if length else [4, 5, 9]:
        model.train_on_batch(padded(size), np.ones((4, 4)))
    assert all(np.isfinite(weight).all() for weight in model.get_weights())
    changed = (table.get_weights()[0] != start).any(axis=1)
    assert changed[[1, 2, 3, 5, 9]].all()
    assert not changed[0]


@each_layer
def test_a_saved_model_keeps_its_mask(make, tmp_path):
    model, _ = pooling_model(make(), None)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_allclose(loaded(padded(8)), model(padded(4)), atol=1e-6)


@pytest.mark.parametrize("dtype", ["float32", "mixed_float16"])
def test_masked_items_get_no_attention(dtype):
    layer, mask = layers.AttentionPooling(3, dtype=dtype), padded(5) > 0
    items = np.where(mask[:, :, None], np.ones((4, 5, 2), "float32"), np.nan)
    np.testing.assert_allclose(layer(items, mask=mask)[:, 0], [1, 1, 1, 0], atol=1e-3)
    weights = mask / np.maximum(mask.sum(axis=1, keepdims=True), 1)
    np.testing.assert_allclose(layer.attention(items, mask), weights, atol=1e-6)
