"""`ClickModel` against a stock `keras.Model` on the same layers."""

import os
import re

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.version import Version

import fwfm_keras as fk
from fwfm_keras.models import feeding
from fwfm_keras.models.feeding import STEPS
from tests import forked
from tests.models.test_presets import LAYOUT, each_variant, randomized, rows, small

MODEL = randomized(small("DeepFwFM"))


def stock(model):
    return keras.Model(model.input, model.output)


def compiled(model, **options):
    model.compile(fk.optimizers.SparseAdagrad(0.05), "binary_crossentropy", **options)
    return model


@each_variant
def test_predict_equals_a_plain_call(name, options):
    model, (inputs, _) = randomized(small(name, **options)), rows(300)
    scores = model.predict(inputs, batch_size=8, verbose=0)
    np.testing.assert_allclose(scores, model(inputs), atol=1e-6)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(count=st.integers(1, 9000), batch_size=st.sampled_from([None, np.int64(7)]))
def test_predict_keeps_every_row_in_order(count, batch_size):
    inputs, _ = rows(count)
    np.testing.assert_allclose(MODEL.predict(inputs, batch_size, 0), MODEL(inputs), atol=1e-6)


def test_predict_takes_what_keras_takes():
    model = randomized(fk.models.FM(fk.FieldLayout({"a": 5, "b": 5}), 4))
    ids = np.random.default_rng(0).integers(0, 5, (50, 2))
    expected = stock(model).predict(ids, verbose=0)
    tensor = keras.ops.convert_to_tensor(ids)
    for alike in (ids.astype("uint8"), ids.astype(float), np.asfortranarray(ids), [ids], tensor):
        np.testing.assert_allclose(model.predict(alike, verbose=0), expected, atol=1e-6)
    assert len(model.predict(ids, batch_size=10, steps=2, verbose=0)) == 20
    with pytest.raises(ValueError, match="shape"):
        model.predict(ids[:, :1], verbose=0)


def test_predict_gives_each_output():
    inputs = LAYOUT.inputs()
    vectors = fk.layers.FieldEmbedding(LAYOUT, 4)(inputs)
    model = fk.models.ClickModel(inputs, {"e": vectors, "fm": fk.layers.FMInteraction()(vectors)})
    found, expected = (each.predict(rows()[0], verbose=0) for each in (model, stock(model)))
    assert found.keys() == expected.keys()
    for key in expected:
        np.testing.assert_allclose(found[key], expected[key], atol=1e-6)


def test_predict_follows_new_weights_and_a_new_compilation():
    model, (inputs, _) = small("FM", task="regression"), rows()
    model.predict(inputs, verbose=0)
    scores = randomized(model).predict(inputs, verbose=0)
    np.testing.assert_allclose(scores, model(inputs), atol=1e-6)
    model.layers[-1].factor = 2.0
    np.testing.assert_allclose(compiled(model).predict(inputs, verbose=0), 2 * scores, atol=1e-6)


def test_fit_takes_the_steps_that_keras_takes():
    data, held_out, results = rows(4 * (STEPS + 5) + 1), rows(100), []

    class Scores(keras.callbacks.Callback):
        def on_epoch_end(self, epoch, logs):
            logs["scored"] = len(self.model.predict(held_out[0], 8, steps=3, verbose=0))

    for make in (lambda model: model, stock):
        model = compiled(make(randomized(small("FwFM"))))
        options = {"validation_data": held_out, "validation_steps": 3, "callbacks": [Scores()]}
        history = model.fit(*data, batch_size=4, epochs=2, shuffle=False, verbose=0, **options)
        assert int(model.optimizer.iterations.numpy()) == 2 * (STEPS + 6)
        assert (model.steps_per_execution, history.history["scored"]) == (1, [24, 24])
        results.append([*history.history.values(), *model.get_weights()])
    for found, expected in zip(*results, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)


WEIGHTS = np.random.default_rng(0).random(70)


@pytest.mark.parametrize(
    "options",
    [
        {"validation_split": 0.3, "sample_weight": WEIGHTS},
        {"class_weight": {0: 1.0, 1: 3.0}, "steps_per_epoch": 2},
        {"validation_data": (*rows(70), pd.Series(WEIGHTS)), "validation_batch_size": 9},
    ],
    ids="+".join,
)
def test_arrays_are_fed_as_keras_feeds_them(options):
    inputs, labels = rows(70)
    labels, results = pd.Series(labels.ravel().astype(int)), []
    for make in (lambda model: model, stock):
        model = compiled(make(randomized(small("LR"))), metrics=["accuracy", "auc"])
        history = model.fit(inputs, labels, 16, 2, 0, shuffle=False, **options).history
        loss = model.evaluate(inputs, labels, sample_weight=WEIGHTS, verbose=0)
        results.append([loss, *history.values(), *model.get_weights()])
    for found, expected in zip(*results, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_each_epoch_has_all_rows_in_a_new_order_that_follows_from_the_seed():
    def epochs(seed):
        keras.utils.set_random_seed(seed)
        options = {"x": np.arange(50), "y": -np.arange(50), "sample_weight": None}
        feeding.replace_arrays(options := options | {"batch_size": 16, "shuffle": True})
        assert options["x"].options().autotune.enabled is False
        passes = [np.concatenate([np.stack(batch) for batch in options["x"]], 1) for _ in range(2)]
        assert all(sorted(x) == list(range(50)) and (x == -y).all() for x, y in passes)
        return [x.tolist() for x, _ in passes]

    first, second = epochs(1)
    assert first != second
    assert epochs(1) == [first, second] != epochs(2)


def test_fit_calls_tensorflow_once_for_many_steps_unless_that_would_show(monkeypatch):
    model, seen, calls = compiled(small("LR")), [], []
    monkeypatch.setattr(
        keras.callbacks.History, "on_train_batch_begin", lambda _, at, logs: calls.append(at)
    )
    watcher = keras.callbacks.LambdaCallback(on_train_batch_end=lambda at, logs: seen.append(at))
    for options, expected in (({}, 2), ({"callbacks": [watcher]}, 40), ({"steps_per_epoch": 5}, 5)):
        calls.clear()
        model.fit(*rows(80), batch_size=2, verbose=0, **options)
        assert len(calls) == expected
    assert seen == list(range(40))
    assert int(model.optimizer.iterations.numpy()) == 85


def test_the_progress_bar_counts_batches_and_stops_at_the_end(capsys):
    compiled(small("LR")).fit(*rows(10), batch_size=2)
    assert set(re.findall(r"(\d+)/5", capsys.readouterr().out)) == {"5"}


def test_a_failed_fit_leaves_the_model_as_it_was():
    model, (inputs, labels) = compiled(small("LR")), rows()
    with pytest.raises(ValueError, match="cardinality"):
        model.fit(inputs, labels[:5])
    assert model.steps_per_execution == 1


def test_copies_keep_the_class(tmp_path):
    MODEL.save(tmp_path / "model.keras")
    for copy in (
        keras.saving.load_model(tmp_path / "model.keras"),
        keras.models.clone_model(MODEL),
    ):
        assert type(copy) is fk.models.ClickModel


PROGRAMS = """
import numpy as np
import fwfm_keras as fk

layout = fk.FieldLayout({f"f{i}": 5 for i in range(12)}, has_values=True)
inputs = {"ids": np.zeros((8, 12), "int32"), "values": np.ones((8, 12), "float32")}
tiled = [fk.models.AFM(layout), fk.models.xDeepFM(layout), fk.models.xDeepFM(layout, cin_units=[4])]
others = [fk.models.PRESETS[name](layout) for name in ("Poly2", "HOFM", "FFM", "FmFM", "NFM")]
for model in (*tiled, *others, fk.models.FwFM(layout, linear="FeLV")):
    model.predict(inputs)
for model in tiled:
    model.compile("sgd", "binary_crossentropy")
    model.train_on_batch(inputs, np.zeros(8))
"""


@pytest.mark.skipif(Version(tf.__version__) >= Version("2.22"), reason="It has no such crash.")
def test_no_program_that_threads_share_gives_ynnpack_a_constant(tmp_path):
    """TensorFlow 2.21 crashes, now and then, when two threads first run such a program."""
    (script := tmp_path / "programs.py").write_text(PROGRAMS)
    forked.run(script, XLA_FLAGS=f"{os.environ['XLA_FLAGS']} --xla_dump_to={tmp_path}")
    programs = [path.read_text() for path in tmp_path.glob("*after_optimizations.txt")]
    assert len(programs) > 20
    for program in programs:
        for name in re.findall(r"calls=(%[\w.]+).*__ynn_fusion", program):
            body = program.split(f"\n{name} ")[1].split("\n}")[0]
            assert " constant(" not in body, body
