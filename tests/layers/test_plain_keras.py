"""The layers in a model that has neither an encoder nor a layout."""

import keras
import numpy as np
import pytest

import fwfm_keras as fk
from fwfm_keras import layers

SIZES = {"user": 2, "site": 2, "ad": 4}
COLUMNS = {
    name: np.random.default_rng(n).integers(0, SIZES[name], 64) for n, name in enumerate(SIZES)
}
MATRIX = np.stack(list(COLUMNS.values()), axis=1)
ON_FIELDS = [
    lambda: layers.AFMInteraction(3),
    lambda: layers.AnovaInteraction(3),
    lambda: layers.AttentionPooling(3),
    lambda: layers.CompressedInteraction([2]),
    lambda: layers.MLP([3]),
    layers.BiInteraction,
    layers.FFMInteraction,
    layers.FMInteraction,
    layers.FmFMInteraction,
    layers.FwFMInteraction,
    layers.LinearFiLV,
    layers.PairwiseProducts,
]


def stock_vectors(shape=(), **options):
    inputs = {name: keras.Input(shape, dtype="int32", name=name) for name in SIZES}
    tables = {name: keras.layers.Embedding(size, 4, **options) for name, size in SIZES.items()}
    return inputs, [table(inputs[name]) for name, table in tables.items()]


@pytest.mark.parametrize("sizes", [SIZES, list(SIZES.values())])
def test_every_form_of_input_reads_the_same_rows(sizes):
    layer = layers.FieldEmbedding(sizes, 3)
    found, table = layer(MATRIX), layer.embeddings.numpy()
    np.testing.assert_array_equal(found, table[MATRIX + np.array([0, 2, 4])])
    assert table.all()  # No row is reserved.
    named = dict(zip(layer.layout.names, MATRIX.T, strict=True))
    tall = {name: ids[:, None].astype("float32") for name, ids in reversed(named.items())}
    for inputs in (named, tall, {**named, "other": MATRIX}, list(MATRIX.T), tuple(MATRIX.T)):
        np.testing.assert_array_equal(layer(inputs), found)


def test_an_id_out_of_range_is_not_taken_for_id_0():
    vectors = layers.FieldEmbedding([3], 2)([np.array([-1, 3, 0])])
    assert np.any(vectors, axis=(1, 2)).tolist() == [False, False, True]


def test_ids_0_and_1_learn_a_pure_interaction_and_are_saved(tmp_path):
    keras.utils.set_random_seed(0)
    inputs = {name: keras.Input((), dtype="int64", name=name) for name in SIZES}
    pairs = layers.FwFMInteraction()(layers.FieldEmbedding(SIZES, 4)(inputs))
    model = fk.models.sum_of_terms(inputs, [layers.LinearLW(SIZES)(inputs), pairs])
    model.compile(fk.optimizers.SparseAdagrad(), "binary_crossentropy")
    clicks = COLUMNS["user"] ^ COLUMNS["site"]
    model.fit(COLUMNS, clicks, batch_size=8, epochs=6, verbose=0)
    model.save(tmp_path / "model.keras")
    scores = keras.saving.load_model(tmp_path / "model.keras")(COLUMNS)
    np.testing.assert_allclose(scores[:, 0], clicks, atol=0.1)


@pytest.mark.parametrize("make", ON_FIELDS)
def test_a_list_equals_its_stack(make):
    vectors = np.random.default_rng(0).normal(size=(5, 3, 4)).astype("float32")
    layer, fields = make(), [vectors[:, 0], vectors[:, 1:2], vectors[:, 2]]
    shapes = [field.shape for field in fields]
    layer.build(shapes)
    np.testing.assert_allclose(layer(fields), layer(vectors), atol=1e-6)
    assert layer.compute_output_shape(shapes)[1:] == layer(fields).shape[1:]


@pytest.mark.filterwarnings("error:.*masking")
@pytest.mark.parametrize("shape", [(), (1,)])
def test_a_masked_field_is_left_out_after_loading_too(shape, tmp_path):
    inputs, vectors = stock_vectors(shape, mask_zero=True)
    vectors[0] = keras.layers.Embedding(2, 4)(inputs["user"])  # This one has no mask.
    pairs, pooling = layers.FMInteraction(), layers.AttentionPooling(3)
    keras.Model(inputs, [pairs(vectors), pooling(vectors), *vectors]).save(tmp_path / "m.keras")
    rows = {name: ids.reshape(-1, *shape) for name, ids in COLUMNS.items()}
    found, pooled, *each = keras.saving.load_model(tmp_path / "m.keras").predict(rows, verbose=0)
    stacked = np.stack([field.reshape(-1, 4) for field in each], axis=1)
    mask = (MATRIX > 0) | [True, False, False]
    np.testing.assert_allclose(found, pairs(stacked * mask[:, :, None]), atol=1e-6)
    np.testing.assert_allclose(pooled, pooling(stacked, mask=mask), atol=1e-6)


class Subclassed(keras.Model):
    def __init__(self):
        super().__init__()
        self.tables = [keras.layers.Embedding(size, 4) for size in SIZES.values()]
        self.pairs = layers.FwFMInteraction()

    def call(self, inputs, training=None):
        return self.pairs([table(inputs[n]) for n, table in zip(SIZES, self.tables, strict=True)])


def test_a_subclassed_model_trains_on_a_list():
    keras.utils.set_random_seed(0)
    model = Subclassed()
    model.compile(keras.optimizers.Adam(0.05), "mean_squared_error")
    clicks = COLUMNS["user"] ^ COLUMNS["site"]
    assert model.fit(COLUMNS, clicks, batch_size=8, epochs=9, verbose=0).history["loss"][-1] < 0.02


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: layers.FMInteraction()([np.ones((2, 4)), np.ones((2, 8))]), r"FMI.*\[4, 8\]"),
        (lambda: layers.FMInteraction()([np.ones((2, 4)), np.ones((2, 3, 4))]), "Pool a sequence"),
        (lambda: layers.FMInteraction()([np.ones((2, 4))]), "at least 2"),
        (lambda: layers.FMInteraction()([]), "one for each field"),
        (lambda: layers.FieldEmbedding(SIZES, 2)({"ad": COLUMNS["ad"]}), "lack.*'user', 'site'"),
        (lambda: layers.FieldEmbedding(SIZES, 2)([COLUMNS["ad"]]), "3 inputs"),
        (lambda: layers.FieldEmbedding([4], 2)([MATRIX]), "'field_0' needs the shape"),
        (lambda: layers.FieldEmbedding([4, 0], 2), "'field_1' needs a positive"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize("dtype", ["mixed_float16", "mixed_bfloat16"])
@pytest.mark.parametrize("has_values", [False, True])
def test_mixed_precision_does_not_round_float_ids(dtype, has_values):
    layout = fk.FieldLayout({"a": 5000, "b": 5000}, has_values=has_values)
    ids, vectors = np.array([[4097, 2049], [4099, 4999]]), np.ones((2, 2, 2), "float32")
    for layer in (
        layers.FieldEmbedding(layout, 2, dtype=dtype),
        layers.LinearLW(layout, dtype=dtype),
        layers.LinearFeLV(layout, dtype=dtype),
        layers.Poly2Interaction(layout, 99, dtype=dtype),
        layers.EntryInteraction(layout, 2, dtype=dtype),
    ):
        forms = [ids, ids.astype("float32")]
        forms = [{"ids": own, "values": vectors[0]} if has_values else own for own in forms]
        forms = [[own, vectors] if type(layer) is layers.LinearFeLV else own for own in forms]
        layer(forms[0])
        layer.set_weights([np.random.default_rng(0).normal(size=w.shape) for w in layer.weights])
        whole, floats = map(layer, forms)
        assert floats.dtype == layer.compute_dtype
        assert keras.ops.all(whole == floats)


def test_inputs_that_do_not_fit_the_sizes_are_refused_when_the_model_is_built():
    inputs, _ = stock_vectors()
    with pytest.raises(fk.InputError, match="give a dict of sizes"):
        layers.FieldEmbedding(list(SIZES.values()), 2)(inputs)
    with pytest.raises(fk.InputError, match=r"in the order \['ad', 'site', 'user'\]"):
        layers.LinearLW(SIZES)([inputs[name] for name in sorted(SIZES)])
    with pytest.raises(fk.InputError, match=r"shape \(batch, 3\)"):
        layers.FieldEmbedding(SIZES, 2)(keras.Input((4,)))


def test_a_dict_of_vectors_names_the_fields_by_its_keys():
    inputs, vectors = stock_vectors()
    layer = layers.FwFMInteraction()
    model = keras.Model(inputs, layer(dict(zip("cab", vectors, strict=True))))
    layer.set_weights([np.float32([1, 2, 3])])
    in_order = keras.Model(inputs, layer([*vectors[1:], vectors[0]]))
    np.testing.assert_array_equal(model(COLUMNS), in_order(COLUMNS))
    copy = keras.Model.from_config(model.get_config())
    assert list(fk.analysis.pair_weights(copy)) == ["a", "b", "c"]


def test_pairs_are_named_in_a_model_inside_another():
    layout = fk.FieldLayout(SIZES, bias=["site"])
    outer = keras.Model(ids := layout.inputs(), fk.models.FwFM(layout, 2)(ids))
    assert list(fk.analysis.pair_weights(outer)) == ["user", "ad"]


@pytest.mark.filterwarnings("error:.*masking")
@pytest.mark.parametrize("make", ON_FIELDS)
def test_a_mask_on_one_tensor_does_what_it_does_in_a_list(make):
    table = keras.layers.Embedding(4, 4, embeddings_initializer="ones", mask_zero=True)
    layer, ids = make(), keras.Input((3,), dtype="int32")
    expected = layer([table(column) for column in MATRIX.T])
    model = keras.Model(ids, layer(table(ids)))
    for found in (model(MATRIX), layer(table(MATRIX))):
        np.testing.assert_allclose(found, expected, atol=1e-6)
