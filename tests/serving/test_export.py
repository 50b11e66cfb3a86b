import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf

import fwfm_keras as fk
from fwfm_keras.serving import served

SMALL_ROWS = {"a": ["x", "y", "z"], "b": ["q", "p", ""]}


def with_last_step(encoder, step):
    inputs = encoder.layout.inputs()
    vectors = fk.layers.FieldEmbedding(encoder.layout, 2, stddev=0.5)(inputs)
    logit = fk.layers.FMInteraction()(vectors)
    return keras.Model(inputs, keras.layers.Lambda(step, output_shape=(1,))(logit))


def test_load_gives_back_the_model_the_encoder_and_the_metadata(exported, encoder, rows):
    loaded = fk.serving.load(exported.version.parent)
    assert loaded.encoder.fitted == encoder.fitted
    for ours, theirs in zip(loaded.model.weights, exported.model.weights, strict=True):
        np.testing.assert_array_equal(ours, theirs)
    assert loaded.metadata["metrics"] == {"auc": 0.75}
    assert "| auc | 0.75 |" in (loaded.path / "assets.extra" / "model_card.md").read_text()


def test_predict_keeps_the_order_across_batches(exported, rows, monkeypatch):
    monkeypatch.setattr(served, "_BATCH_ROWS", 4)
    monkeypatch.setattr("fwfm_keras.data.tensors._CELLS_AT_ONCE", 1)
    loaded = fk.serving.load(exported.version)
    scores = loaded.predict([rows[:1], rows[1:], rows, rows[:3]])
    np.testing.assert_allclose(scores, np.resize(exported.scores, 15), rtol=0, atol=1e-6)
    assert loaded.predict(rows[:0]).shape == (0,)


@pytest.mark.parametrize(
    ("table_dtype", "megabytes", "error"),
    [("float32", 3.2, 0), ("float16", 1.6, 1e-3), ("int8", 1.2, 5e-3)],
)
def test_weights_are_stored_once(randomized, tmp_path, table_dtype, megabytes, error):
    encoder = fk.FieldEncoder({"a": fk.Hashed(50_000), "b": fk.Hashed(50_000)})
    encoder.adapt(SMALL_ROWS)
    inputs = encoder.encode(SMALL_ROWS)
    model = randomized(fk.models.FwFM(encoder.layout, 8, linear="FiLV"))
    model.compile("adam", "binary_crossentropy", jit_compile=False)
    model.optimizer.build(model.trainable_weights)
    before = model(inputs).numpy()

    version = fk.export(model, encoder, tmp_path, table_dtype=table_dtype)

    stored = sum(file.stat().st_size for file in version.rglob("*") if file.is_file())
    assert stored / 1e6 == pytest.approx(megabytes, abs=0.25)
    with fk.serving.SessionModel(version) as session:
        scores = session.run("columns", SMALL_ROWS)["outputs"]
    np.testing.assert_allclose(scores, before, rtol=0, atol=error + 1e-6)
    np.testing.assert_allclose(fk.serving.load(version).model(inputs), scores, rtol=0, atol=1e-6)
    np.testing.assert_array_equal(model(inputs), before)


def test_a_model_that_keras_cannot_rebuild_safely_still_predicts(small_encoder, tmp_path):
    model = with_last_step(small_encoder, lambda logit: logit * 3)
    loaded = fk.serving.load(fk.export(model, small_encoder, tmp_path))
    expected = model(small_encoder.encode(SMALL_ROWS))[:, 0]
    np.testing.assert_allclose(loaded.predict(SMALL_ROWS), expected, atol=1e-6)
    with pytest.raises(fk.FwfmError, match="cannot rebuild"):
        _ = loaded.model


@keras.saving.register_keras_serializable("tests")
class Subclass(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.table = keras.layers.Embedding(4, 1)

    def call(self, ids):
        return keras.ops.sum(self.table(ids), axis=1)

    def get_build_config(self):
        return None  # so it is rebuilt without weights


def test_a_subclassed_model_predicts_with_its_trained_weights(small_encoder, tmp_path):
    model = Subclass()
    expected = model(small_encoder.encode(SMALL_ROWS))[:, 0]
    loaded = fk.serving.load(fk.export(model, small_encoder, tmp_path))
    assert loaded.metadata["signatures"] == ["serving_default", "columns"]
    np.testing.assert_allclose(loaded.predict(SMALL_ROWS), expected, atol=1e-6)


def test_a_layer_may_take_some_of_the_fields(small_encoder, tmp_path):
    inputs = small_encoder.layout.inputs()
    model = keras.Model(inputs, fk.layers.LinearLW(fk.FieldLayout({"b": 4}))(inputs[:, 1:]))
    model.set_weights([np.arange(4.0)[:, None]])
    loaded = fk.serving.load(fk.export(model, small_encoder, tmp_path))
    assert loaded.predict(SMALL_ROWS).tolist() == [3, 2, 1]


def test_mixed_precision_serves_float32(small_encoder, randomized, tmp_path):
    keras.mixed_precision.set_global_policy("mixed_bfloat16")
    try:
        model = randomized(fk.models.FwFM(small_encoder.layout, 4))
    finally:
        keras.mixed_precision.set_global_policy("float32")
    version = fk.export(model, small_encoder, tmp_path, catalog={"b": ["p"]}, item_key="b")
    with fk.serving.SessionModel(version) as session:
        assert session.run("columns", SMALL_ROWS)["outputs"].dtype == np.float32


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda x: x + tf.random.uniform(tf.shape(x)), "differ from the model's"),
        (lambda x: x * np.nan, "differ from the model's by nan"),
        (lambda x: tf.py_function(abs, [x], tf.float32), "needs Python or XLA"),
        (lambda x: tf.function(tf.abs, jit_compile=True)(x), "needs Python or XLA"),
        (lambda x: tf.concat([x, x], 1), "one score for each row"),
    ],
)
def test_a_model_that_would_serve_wrongly_leaves_nothing(small_encoder, tmp_path, step, message):
    with pytest.raises(fk.FwfmError, match=message):
        fk.export(with_last_step(small_encoder, step), small_encoder, tmp_path / "new")
    assert not list(tmp_path.iterdir())


def test_bad_arguments_are_refused(exported, encoder, small_encoder, tmp_path):
    with pytest.raises(fk.InputError, match="encoder that it was trained with"):
        fk.export(exported.model, small_encoder, tmp_path)
    with pytest.raises(fk.InputError, match="'int4'"):
        fk.export(exported.model, encoder, tmp_path, table_dtype="int4")
    with pytest.raises(fk.InputError, match="not empty"):
        fk.serving.write_saved_model(exported.model, encoder, exported.version)
    with pytest.raises(fk.InputError, match="cannot be read or written"):
        fk.export(exported.model, encoder, "nowhere://models")
    broken = fk.models.LR(small_encoder.layout)
    broken.weights[-1].assign(broken.weights[-1] * np.nan)
    with pytest.raises(fk.FwfmError, match="not finite"):
        fk.export(broken, small_encoder, tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_folder_may_look_like_a_glob(small_encoder, randomized, tmp_path):
    model = randomized(fk.models.LR(small_encoder.layout))
    version = fk.export(model, small_encoder, tmp_path / "run [1]" / "广告")
    fk.serving.publish(version, version.parent)
    scores = fk.serving.load(version.parent).predict(SMALL_ROWS)
    np.testing.assert_allclose(scores, model(small_encoder.encode(SMALL_ROWS))[:, 0])


def test_publishing_counts_on_from_the_highest_number(exported, tmp_path):
    for name in ("9", "10", "notes", ".draft-1"):
        (tmp_path / name).mkdir()
    assert fk.serving.publish(exported.version, tmp_path) == str(tmp_path / "11")
    assert fk.serving.load(tmp_path).path == tmp_path / "11"
    files = [{f.relative_to(v) for f in v.rglob("*")} for v in (exported.version, tmp_path / "11")]
    assert files[0] == files[1]


def test_publishers_at_once_get_a_version_each(exported, tmp_path):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda _: fk.serving.publish(exported.version, tmp_path), range(6)))
    assert sorted(path.name for path in tmp_path.iterdir()) == list("123456")


def test_what_is_not_a_readable_export_is_explained(exported, tmp_path):
    with pytest.raises(fk.InputError, match="no exported model"):
        fk.serving.load(tmp_path / "nowhere")
    with pytest.raises(fk.InputError, match="not a SavedModel"):
        fk.serving.publish(tmp_path, tmp_path / "models")

    copy = shutil.copytree(exported.version, tmp_path / "1")
    (copy / "assets.extra" / "checksums.json").unlink()  # as in an export of 0.2.0
    (copy / "variables" / "variables.data-00000-of-00001").write_bytes(b"cut short")
    with pytest.raises(fk.InputError, match="damaged"):
        _ = fk.serving.load(tmp_path).model
    (copy / "assets.extra" / "metadata.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(fk.InputError, match="format version 2"):
        fk.serving.load(tmp_path)
    shutil.rmtree(copy / "assets.extra")
    with pytest.raises(fk.InputError, match="not exported by fwfm-keras"):
        fk.serving.load(tmp_path)
