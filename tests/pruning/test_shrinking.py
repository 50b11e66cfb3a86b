import keras
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import fwfm_keras as fk
from fwfm_keras.pruning import shrink
from fwfm_keras.pruning.parts import Parts

SIZES = dict.fromkeys("abcdef", 7)
LAYOUTS = {
    "ids": fk.FieldLayout(SIZES),
    "values": fk.FieldLayout(SIZES, has_values=True),
    "lists": fk.FieldLayout(SIZES, lengths={"b": 3, "c": 3, "f": 2}),
}


def pruned_at_random(layout, random, kept=0.5, **arguments):
    model = fk.models.DeepFwFM(layout, 6, hidden_units=(8, 5), **arguments)
    for weight in model.weights:
        values = random.normal(0, 0.4, weight.shape)
        weight.assign(0.1 + np.abs(values) if "variance" in weight.name else values)
    masks = [random.random(group.size) < kept for group in Parts(model).groups()]
    for group, mask in zip(Parts(model).groups(), masks, strict=True):
        group.keep(mask)
    return model, masks


def rows(layout, random):
    ids = random.integers(-1, 8, (9, layout.num_slots), "int32")
    values = random.normal(size=ids.shape).astype("float32")
    return {"ids": ids, "values": values} if layout.has_values else ids


@settings(max_examples=12, derandomize=True, deadline=None, database=None)
@given(
    kind=st.sampled_from(list(LAYOUTS)),
    linear=st.sampled_from(["LW", "FeLV", "FiLV"]),
    batch_norm=st.booleans(),
    task=st.sampled_from(["binary", "regression"]),
    kept=st.floats(0.2, 0.8),
    seed=st.integers(0, 99),
)
@example("lists", "FiLV", True, "regression", 0.5, 0)
@example("lists", "FeLV", True, "regression", 1.0, 0)
@example("ids", "LW", True, "binary", 0.0, 0)
def test_shrinking_keeps_the_scores_and_drops_the_zeros(kind, linear, batch_norm, task, kept, seed):
    random, layout = np.random.default_rng(seed), LAYOUTS[kind]
    arguments = {"linear": linear, "batch_norm": batch_norm, "dropout": 0.5, "task": task}
    model, masks = pruned_at_random(layout, random, kept, **arguments)
    small, inputs = shrink(model), rows(layout, random)

    np.testing.assert_allclose(small(inputs), model(inputs), rtol=1e-5, atol=1e-5)
    sizes = [group.size for group in Parts(small).groups()]
    assert sizes == [max(1, mask.sum()) for mask in masks]


@pytest.mark.parametrize("linear", ["LW", "FeLV", "FiLV"])
def test_aligning_keeps_the_scores_and_gathers_the_table_into_few_dimensions(linear):
    random, layout = np.random.default_rng(0), LAYOUTS["lists"]
    model, inputs = pruned_at_random(layout, random, 1, linear=linear)[0], rows(layout, random)
    parts = Parts(model)
    parts.embedding.set_weights([random.normal(0, 0.2, (42, 2)) @ random.normal(size=(2, 6))])
    before = model(inputs)
    parts.align()
    np.testing.assert_allclose(model(inputs), before, atol=1e-5)
    assert (parts.groups()[0].magnitudes() > 1e-4).sum() == 2


def test_a_shrunk_model_can_be_pruned_and_shrunk_again():
    random, layout = np.random.default_rng(0), LAYOUTS["ids"]
    small, inputs = shrink(pruned_at_random(layout, random)[0]), rows(layout, random)
    for group in Parts(small).groups():
        group.keep(np.arange(group.size) > 0)
    smaller = shrink(small)
    assert smaller.count_params() < small.count_params()
    np.testing.assert_allclose(smaller(inputs), small(inputs), atol=1e-6)


def test_a_shrunk_model_saves_predicts_and_explains_like_the_pruned_one(tmp_path):
    random, layout = np.random.default_rng(1), LAYOUTS["lists"]
    model, inputs = pruned_at_random(layout, random)[0], rows(layout, random)
    shrink(model).save(tmp_path / "small.keras")
    small = keras.saving.load_model(tmp_path / "small.keras")

    np.testing.assert_allclose(small.predict_on_batch(inputs), model(inputs), atol=1e-6)
    for analyse in (lambda m: fk.analysis.explain(m, inputs), fk.analysis.pair_weights):
        np.testing.assert_allclose(analyse(small), analyse(model), atol=1e-5)


class OwnLinear(fk.layers.LinearFiLV):
    pass


def own_deep_fwfm(layout, before_mlp):
    inputs = layout.inputs()
    vectors = keras.layers.Dropout(0.1)(fk.layers.FieldEmbedding(layout, 6, name="v")(inputs))
    terms = [
        keras.layers.Dropout(0.1)(fk.layers.MLP((8, 4), name="net")(before_mlp(vectors))),
        keras.layers.Dropout(0.1)(fk.layers.FwFMInteraction(name="r")(vectors)),
        OwnLinear(name="logit")(vectors),
        fk.layers.Bias(name="b")(inputs),
    ]
    return keras.Model(inputs, keras.ops.sigmoid(sum(terms)), name="own")


def test_an_own_model_with_dropout_and_other_names_is_pruned_and_shrunk(tmp_path):
    random, layout = np.random.default_rng(0), LAYOUTS["ids"]
    model, inputs = own_deep_fwfm(layout, keras.layers.GaussianNoise(0.1)), rows(layout, random)
    model.compile(keras.optimizers.Adam(0.05), "binary_crossentropy")
    pruning = fk.pruning.GradualPruning(mlp=0.5, pairs=0.8, embeddings=0.5)
    model.fit(inputs, np.arange(9) % 2, epochs=5, callbacks=[pruning], verbose=0)
    small = shrink(model)

    assert [group.size for group in Parts(small).groups()] == [3, 3, 4, 2]
    assert (small.name, small.compiled) == ("own", False)
    assert {layer.name for layer in small.layers[1:]} == {"v", "net", "r", "logit", "b"}
    small.save(tmp_path / "small.keras")
    reloaded = keras.saving.load_model(tmp_path / "small.keras", {"OwnLinear": OwnLinear})
    np.testing.assert_allclose(reloaded(inputs), model(inputs), atol=1e-5)
    assert np.ptp(model(inputs)) > 0.01


def test_a_model_whose_mlp_reads_other_vectors_is_refused():
    with pytest.raises(fk.InputError, match="Only a DeepFwFM"):
        shrink(own_deep_fwfm(LAYOUTS["ids"], keras.layers.LayerNormalization()))


@pytest.mark.parametrize("preset", [fk.models.FwFM, fk.models.DeepFM])
def test_other_models_are_refused(preset):
    with pytest.raises(fk.InputError, match="Only a DeepFwFM"):
        shrink(preset(LAYOUTS["ids"]))


def test_a_bias_field_and_attention_survive_shrinking():
    roles = {"bias": ["position"], "shared": {"seen": "ad"}, "attended": {"seen": "ad"}}
    layout = fk.FieldLayout({"ad": 9, "seen": 9, "position": 5}, {"seen": 3}, **roles)
    model, random = fk.models.DeepFwFM(layout, 4, hidden_units=[4]), np.random.default_rng(0)
    model.set_weights([random.uniform(0.01, 0.3, weight.shape) for weight in model.weights])
    inputs = {"ids": random.integers(5, size=(20, 5)), "values": np.ones((20, 5), "float32")}
    np.testing.assert_allclose(fk.pruning.shrink(model)(inputs), model(inputs), atol=1e-6)
    with pytest.raises(fk.InputError, match="the attention of seen depends on them"):
        Parts(model).check(embeddings=0.5)
