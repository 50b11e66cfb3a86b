"""Labels that are pure noise must leave validation at chance, with target statistics too."""

import keras
import numpy as np
import pandas as pd
import pytest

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


def test_plain_keras(log):
    whole, part = fk.FieldEncoder(FIELDS), fk.FieldEncoder(FIELDS)
    whole.adapt(log)
    part.adapt(log[:TRAIN])
    model, labels = fk.models.LR(whole.layout), log["click"].to_numpy()
    model.compile(keras.optimizers.Adam(0.3), "binary_crossentropy")
    start = model.get_weights()

    def auc(encoder):
        inputs = encoder.encode(log)
        model.set_weights(start)
        model.fit(inputs, labels, 1000, epochs=8, verbose=0, validation_split=1 - TRAIN / ROWS)
        return fk.analysis.metrics(labels[TRAIN:], model(inputs)[TRAIN:])["auc"]

    assert auc(part) == CHANCE
    # An encoder that has counted the validation rows does leak. The order of folds limits that.
    assert 0.5 < auc(whole) < auc(whole.out_of_fold()) - 0.1


@pytest.mark.filterwarnings("ignore:On the validation rows")
def test_a_run(log, tmp_path):
    log.to_csv(tmp_path / "log.csv", index=False)
    data = {"train": "log.csv", "label": "click", "validation_share": 0.3}
    settings = {"model": {"preset": "LR"}, "train": {"epochs": 3}}
    config = fk.config.parse({"name": "ads", "data": data, "fields": FIELDS, **settings}, tmp_path)
    run = fk.train(config, tmp_path / "models", progress=False)
    assert run.metrics["auc"] == CHANCE
    assert "seen 7-14 times" in run.report.read_text()
