import inspect

import keras
import numpy as np
import pytest

import fwfm_keras as fk
from fwfm_keras.models import PRESETS
from fwfm_keras.models.presets import training_defaults

LAYOUT = fk.FieldLayout({"site": 6, "tags": 9, "price": 3, "user": 20}, lengths={"tags": 2})
SMALL = {"embedding_dim": 4, "hidden_units": (8, 4), "cin_units": (3, 2), "buckets": 500}
VARIANTS = [
    *((name, {}) for name in PRESETS),
    ("FwFM", {"linear": "FeLV"}),
    ("FmFM", {"form": "vector"}),
]
each_variant = pytest.mark.parametrize(("name", "options"), VARIANTS, ids=str)


def small(name, **options):
    accepted = inspect.signature(PRESETS[name]).parameters
    return PRESETS[name](LAYOUT, **{k: v for k, v in SMALL.items() if k in accepted}, **options)


def randomized(model):
    random = np.random.default_rng(0)
    for weight in model.trainable_weights:
        weight.assign(random.normal(0, 0.3, weight.shape))
    return model


def rows(count=64):
    random = np.random.default_rng(0)
    ids = random.integers(0, [6, 9, 9, 3, 20], (count, 5))
    values = random.choice(np.float32([0, 0.5, 1]), ids.shape)
    return {"ids": ids, "values": values}, (ids[:, :1] % 2).astype("float32")


def test_parameter_counts_equal_the_formulas():
    m, n, k, t = 5389, 10, 10, 128
    layout = fk.FieldLayout({f"f{i}": 5380 if i == 0 else 1 for i in range(n)})
    p, d = n * (n - 1) // 2, n * k

    def mlp(inputs):
        return (inputs + 1) * 400 + 2 * 401 * 400 + 401

    for name, options, count in (
        ("FM", {}, m + m * k),
        ("FFM", {}, m + m * (n - 1) * k),
        ("FwFM", {}, m + m * k + p),
        ("FwFM", {"linear": "FeLV"}, 2 * m * k + p),
        ("FwFM", {"linear": "FiLV"}, n * k + m * k + p),
        ("FmFM", {}, m + m * k + p * k * k),
        ("FmFM", {"form": "vector"}, m + m * k + p * k),
        ("HOFM", {"order": 4}, m + 3 * m * k),
        ("AFM", {"attention_dim": t}, m + m * k + t * k + 2 * t + k),
        ("NFM", {}, m + m * k + mlp(k)),
        ("WideDeep", {}, m + m * k + mlp(d)),
        ("DeepFM", {}, m + m * k + mlp(d)),
        ("DeepFwFM", {}, m * k + n * k + p + mlp(d)),
        ("DeepCrossing", {}, m * k + 3 * (2 * d * 400 + 400 + d) + d + 1),
        ("xDeepFM", {}, m + m * k + mlp(d) + 32 * (1 + n * n) + 32 * (1 + n * 32)),
    ):
        assert PRESETS[name](layout, k, **options).count_params() == count + 1, (name, options)
    assert fk.models.LR(layout).count_params() == m + 1
    assert fk.models.Poly2(layout, buckets=1000).count_params() == m + 1000 + 1


@each_variant
def test_a_saved_model_scores_alike(name, options, tmp_path):
    model, (inputs, _) = randomized(small(name, task="regression", **options)), rows()
    model.save(tmp_path / "model.keras")
    scores = keras.ops.convert_to_numpy(model(inputs))
    assert scores.min() < 0 or scores.max() > 1
    np.testing.assert_array_equal(keras.saving.load_model(tmp_path / "model.keras")(inputs), scores)


@each_variant
def test_compiled_steps_equal_eager_ones(name, options):
    """The default step runs XLA programs with their own gradients; the eager one runs plain ops."""
    results, modes = [], [{"run_eagerly": True}, {"jit_compile": "auto"}]
    for mode in modes + [{"jit_compile": True}] * (name in ("FwFM", "FFM", "AFM")):
        model = randomized(small(name, **options))
        model.compile(fk.optimizers.SparseAdagrad(0.05, l2=0.01), "binary_crossentropy", **mode)
        losses = model.fit(*rows(), batch_size=64, epochs=3, verbose=0).history["loss"]
        assert losses[-1] < losses[0]
        results.append(np.concatenate([weight.ravel() for weight in model.get_weights()]))
    for weights in results[1:]:
        np.testing.assert_allclose(weights, results[0], atol=2e-4)


def test_tiles_cover_a_batch_that_they_do_not_divide():
    layout = fk.FieldLayout({f"f{n}": 5 for n in range(30)})
    ids = np.random.default_rng(0).integers(0, 5, (150, 30))
    weights = []
    for eagerly in (True, False):
        model = randomized(fk.models.AFM(layout, 16))
        model.compile(keras.optimizers.SGD(1.0), "binary_crossentropy", run_eagerly=eagerly)
        model.fit(ids, ids[:, 0] % 2, batch_size=100, shuffle=False, verbose=0)
        weights.append(np.concatenate([weight.ravel() for weight in model.get_weights()]))
    np.testing.assert_allclose(*weights, atol=1e-5)


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision(policy):
    inputs, labels = rows()
    expected = {name: randomized(small(name))(inputs) for name in PRESETS}
    keras.config.set_dtype_policy(policy)
    try:
        models = {name: randomized(small(name)) for name in PRESETS}
    finally:
        keras.config.set_dtype_policy("float32")
    for name, model in models.items():
        scores = model(inputs)
        assert keras.backend.standardize_dtype(scores.dtype) == "float32"
        np.testing.assert_allclose(scores, expected[name], atol=0.02, err_msg=name)
    model = models["DeepFwFM"]
    model.compile(fk.optimizers.SparseAdagrad(), "binary_crossentropy")
    losses = model.fit(inputs, labels, batch_size=64, epochs=12, verbose=0).history["loss"]
    assert losses[-1] < 0.7 * losses[0]


def test_layers_compose_with_stock_ones_and_stock_optimisers(tmp_path):
    inputs = LAYOUT.inputs()
    vectors = fk.layers.FieldEmbedding(LAYOUT, 4)(inputs)
    pooled = fk.layers.AttentionPooling(3)(fk.layers.PairwiseProducts()(vectors))
    logit = fk.layers.FwFMInteraction()(vectors) + keras.layers.Dense(1)(pooled)
    model = keras.Model(inputs, keras.layers.Activation("sigmoid")(logit))
    model.compile(keras.optimizers.Adam(0.1), "binary_crossentropy")
    assert model.fit(*rows(), batch_size=64, epochs=25, verbose=0).history["loss"][-1] < 0.4
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_array_equal(loaded(rows()[0]), model(rows()[0]))


def test_keras_own_export_holds_no_xla(tmp_path):
    pytest.importorskip("tensorflow")
    model = small("FwFM")
    model.predict(rows()[0], verbose=0)
    model.export(tmp_path / "export", verbose=False)
    assert b"_XlaMustCompile" not in (tmp_path / "export" / "saved_model.pb").read_bytes()


def test_copy_embeddings():
    source, model = randomized(small("FM")), small("AFM")
    fk.models.copy_embeddings(model, source)
    for name in ("embedding", "linear"):
        np.testing.assert_array_equal(*(m.get_layer(name).get_weights() for m in (model, source)))
    with pytest.raises(fk.InputError, match=r"dimensions \[8, 1\] and FM \[4, 1\]"):
        fk.models.copy_embeddings(fk.models.AFM(LAYOUT, 8), source)


def test_each_preset_carries_its_training_defaults():
    found = {name: training_defaults(small(name)) for name in PRESETS}
    rates = {"LR": 0.4} | dict.fromkeys(["FM", "FFM", "FwFM", "NFM"], 0.16)
    assert {name: own.learning_rate for name, own in found.items()} == {
        name: rates.get(name, 0.06) for name in PRESETS
    }
    unweighted = {name for name, own in found.items() if own.has_unweighted_pairs}
    assert unweighted == {"Poly2", "FM", "HOFM", "AFM", "DeepFM"}


def test_a_model_of_ones_own_gets_defaults_from_its_layers():
    inputs = LAYOUT.inputs()
    vectors = keras.layers.Dropout(0.1)(fk.layers.FieldEmbedding(LAYOUT, 4)(inputs))
    weighted, plain = fk.layers.FwFMInteraction()(vectors), fk.layers.FMInteraction()(vectors)
    dense = keras.layers.Dense(1)(keras.layers.Flatten()(vectors))
    assert training_defaults(fk.models.sum_of_terms(inputs, [weighted])) == (0.16, False)
    assert training_defaults(fk.models.sum_of_terms(inputs, [plain, dense])) == (0.06, True)


def test_unknown_choices_are_refused():
    with pytest.raises(fk.InputError, match="'ranking'"):
        fk.models.FM(LAYOUT, task="ranking")
    with pytest.raises(fk.InputError, match="'lw'"):
        fk.models.FwFM(LAYOUT, linear="lw")
