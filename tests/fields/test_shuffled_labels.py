"""Labels that are pure noise must leave validation at chance, with target statistics too."""

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import fwfm_keras as fk

ROWS, TRAIN = 10_000, 7000
FIELDS = {
    "user": fk.Categorical(),
    "ad": fk.Categorical(),
    "users": fk.TargetStats(["user"], "click"),
}
CHANCE = pytest.approx(0.5, abs=0.04)  # about 3.5 standard errors


@pytest.fixture(scope="module")
def log():
    random = np.random.default_rng(0)
    columns = {"user": random.integers(700, size=ROWS), "ad": random.integers(50, size=ROWS)}
    return pd.DataFrame(columns).assign(click=random.integers(2, size=ROWS))


def fit(encoder, inputs, labels, **options):
    model = fk.models.LR(encoder.layout)
    model.compile(keras.optimizers.Adam(0.3), "binary_crossentropy")
    model.fit(inputs, labels, 1000, epochs=8, verbose=0, **options)
    return model


def test_plain_keras(log):
    encoder, labels = fk.FieldEncoder(FIELDS), log["click"].to_numpy()
    encoder.adapt(log[:TRAIN])
    inputs = encoder.encode(log)
    model = fit(encoder, inputs, labels, validation_split=1 - TRAIN / ROWS)
    assert fk.analysis.metrics(labels[TRAIN:], model(inputs)[TRAIN:])["auc"] == CHANCE


@pytest.mark.parametrize("route", ["split", "arrays", "dataset", "out_of_fold"])
def test_fit_refuses_to_validate_on_counted_rows(log, route):
    fields = FIELDS | {"users": fk.TargetStats(["user"], "click", max_keys=100)}
    encoder = fk.FieldEncoder(fields)
    encoder.adapt(log)
    encoder = encoder.out_of_fold() if route == "out_of_fold" else encoder
    train, held = log.sample(frac=0.7, random_state=0), log.sample(500, random_state=1)
    options = {"validation_data": (encoder.encode(held), held["click"].to_numpy())}
    if route == "split":
        options = {"validation_split": 0.3}
    if route == "dataset":
        rows = tf.data.Dataset.from_tensor_slices(options["validation_data"])
        options = {"validation_data": rows.batch(64)}
    with pytest.raises(fk.InputError, match="on the training rows only"):
        fit(encoder, encoder.encode(train), train["click"].to_numpy(), **options)


@pytest.mark.parametrize("changed", [0.05, 1])
@pytest.mark.parametrize("as_dataset", [False, True])
def test_fit_refuses_rows_that_were_changed_after_adapt(log, changed, as_dataset):
    encoder, labels = fk.FieldEncoder(FIELDS), log["click"].to_numpy()
    encoder.adapt(log)
    inputs = encoder.encode(log.assign(ad=log["ad"].mask(log.index % 20 < 20 * changed, -1)))
    if as_dataset:
        inputs, labels = tf.data.Dataset.from_tensor_slices((inputs, labels)).batch(64), None
    with pytest.raises(fk.InputError, match="changed a column"):
        fit(encoder, inputs, labels)


@pytest.mark.filterwarnings("ignore:On the validation rows")
def test_a_run(log, tmp_path):
    log.to_csv(tmp_path / "log.csv", index=False)
    data = {"train": "log.csv", "label": "click", "validation_share": 0.3}
    settings = {"model": {"preset": "LR"}, "train": {"epochs": 3}}
    config = fk.config.parse({"name": "ads", "data": data, "fields": FIELDS, **settings}, tmp_path)
    run = fk.train(config, tmp_path / "models", progress=False)
    assert run.metrics["auc"] == CHANCE
    assert "seen 7-14 times" in run.report.read_text()
