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


@pytest.mark.parametrize("preset", [fk.models.FwFM, fk.models.DeepFM])
def test_other_models_are_refused(preset):
    with pytest.raises(fk.InputError, match="Only a DeepFwFM"):
        shrink(preset(LAYOUTS["ids"]))
