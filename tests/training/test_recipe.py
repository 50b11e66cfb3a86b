import keras
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fwfm_keras as fk
from fwfm_keras.data import click_fields, generate_clicks
from fwfm_keras.training.schedule import Schedule, Settings

TOKEN = {"kind": "categorical"}


def test_the_default_finds_the_pairs_and_keeps_its_best_epoch(run, measure, tmp_path):
    trained = run(generate_clicks(20_000), click_fields())
    fresh = generate_clicks(20_000, seed=1, probability=True)
    best_possible = fk.analysis.metrics(fresh["click"], fresh["probability"])["auc"]
    assert measure(trained, fresh)["auc"] > best_possible - 0.03

    losses = [epoch["val_log_loss"] for epoch in trained.history]
    assert np.argmin(losses) < len(losses) - 1 < 99
    assert trained.metrics["log_loss"] == pytest.approx(min(losses), rel=5e-3)
    data = {"train": str(tmp_path / "log.parquet"), "label": "click"}
    log = fk.data.ClickLog(fk.config.Config(name="ads", data=data, fields=click_fields()))
    held_out = pa.Table.from_batches(log.batches("validation"))
    assert measure(trained, held_out) == pytest.approx(trained.metrics, abs=1e-6)


@pytest.mark.parametrize("preset", ["LR", "FM", "FFM", "FwFM", "AFM"])
def test_numbers_interact(preset, run):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"segment": random.choice(["a", "b"], 4000), "x": random.normal(size=4000)})
    rows["click"] = (rows["segment"] == "a") == (rows["x"] > 0)
    fields = {"segment": TOKEN, "x": {"kind": "numeric"}}
    auc = run(rows, fields, model={"preset": preset}, train={"epochs": 5}).metrics["auc"]
    assert abs(auc - 0.5) < 0.1 if preset == "LR" else auc > 0.95


def test_an_id_for_each_row_does_no_harm(run, measure):
    def draw(seed):
        random = np.random.default_rng(seed)
        site = random.integers(0, 10, 2000)
        click = random.random(2000) < 0.1 + site / 20
        return pd.DataFrame({"site": site, "id": np.arange(2000) + 2000 * seed, "click": click})

    without = run(draw(0), {"site": TOKEN}, model={"preset": "LR"})
    with_ids = run(draw(0), {"site": TOKEN, "id": TOKEN})
    losses = [measure(trained, draw(1))["log_loss"] for trained in (with_ids, without)]
    assert losses[0] < losses[1] + 0.005


def test_wild_numbers_train(run):
    rows = pd.DataFrame({"x": [0, -3, 1e9, np.nan] * 50, "same": 7.0, "click": [0, 1, 0, 1] * 50})
    fields = {"x": {"kind": "numeric"}, "same": {"kind": "numeric"}}
    assert run(rows, fields, train={"epochs": 10}).metrics["auc"] == 1


def test_down_sampled_training_serves_the_true_rate(run, tmp_path):
    fields, fresh = click_fields(4), generate_clicks(200_000, 1, num_fields=4, click_rate=0.02)
    rows = generate_clicks(200_000, num_fields=4, click_rate=0.02)
    trained = run(rows, fields, data={"keep_negatives": 0.1})
    assert trained.history[0]["loss"] > 2 * trained.history[0]["val_log_loss"]
    served = fk.serving.load(fk.export(trained.model, trained.encoder, tmp_path / "served"))
    assert served.predict(fresh).sum() == pytest.approx(fresh["click"].sum(), rel=0.05)


def test_weights_count_as_repeats(run):
    rows = pd.DataFrame({"site": ["a", "a", "b", "b"] * 2000, "click": [1, 0] * 4000})
    rows["rows"] = [300, 100, 100, 400] * 2000
    trained = run(rows, {"site": TOKEN}, data={"weight": "rows"}, model={"preset": "LR"})
    scores = trained.model(trained.encoder.encode({"site": ["a", "b"]}))
    np.testing.assert_allclose(np.ravel(scores), [0.75, 0.2], atol=0.03)


@pytest.mark.parametrize("scale", [0.001, 1, 10_000])
def test_regression_at_any_scale(scale, run, measure):
    random = np.random.default_rng(0)
    first, second = random.integers(0, 8, (2, 6000))
    signal = first / 4 + np.sin(first) * np.cos(second)
    target = scale * (20 + signal + random.normal(0, 0.1, 6000))
    rows = pd.DataFrame({"a": first, "b": second, "click": target})
    trained = run(rows, {"a": TOKEN, "b": TOKEN}, model={"task": "regression"}, train={"epochs": 8})
    assert trained.metrics["rmse"] < 0.15 * scale


def test_divergence_stops_the_run(run):
    with pytest.raises(fk.TrainingError, match=r"diverged.*epoch 1.*learning_rate`, now 1e\+06"):
        run(generate_clicks(2000), click_fields(), train={"learning_rate": 1e6})


def test_one_class_is_refused(run):
    with pytest.raises(fk.InputError, match="'click' is 0 in every training row"):
        run(generate_clicks(200).assign(click=0), click_fields())


def own_model(layout, width: int = 3):
    inputs = layout.inputs()
    logit = fk.layers.MLP([width])(fk.layers.FieldEmbedding(layout, 2)(inputs))
    return keras.Model(inputs, keras.layers.Activation("sigmoid")(logit))


def test_a_users_own_model_and_tensorboard(run, tmp_path):
    import tensorflow as tf

    model = {"preset": f"{__name__}:own_model", "width": "5"}
    trained = run(
        generate_clicks(500), click_fields(), (), model, {"epochs": 2}, logs=tmp_path / "tb"
    )
    assert trained.model.layers[-2].hidden_units == (5,)
    events = tf.compat.v1.train.summary_iterator(str(next((tmp_path / "tb").iterdir())))
    assert [e.step for e in events for v in e.summary.value if v.tag == "val_auc"] == [1, 2]


class Interrupt(keras.callbacks.Callback):
    def on_epoch_begin(self, epoch, logs=None):
        if epoch == 2:
            raise KeyboardInterrupt


def test_an_interrupted_run_resumes(run, tmp_path):
    arguments = generate_clicks(3000), click_fields(4)
    options = {"train": {"epochs": 4, "patience": 3}, "checkpoints": tmp_path / "checkpoints"}
    with pytest.raises(KeyboardInterrupt):
        run(*arguments, **options, callbacks=[Interrupt()])
    begun = []
    watch = keras.callbacks.LambdaCallback(on_epoch_begin=lambda epoch, _: begun.append(epoch))
    resumed = run(*arguments, **options, callbacks=[watch])
    assert begun == [2, 3]
    assert [epoch["epoch"] for epoch in resumed.history] == [1, 2, 3, 4]
    assert resumed.history[2]["loss"] < resumed.history[1]["loss"]
    assert int(resumed.model.optimizer.iterations) == 4 * 88

    run(*arguments, **options | {"train": {"epochs": 1, "seed": 1}}, callbacks=[watch])
    assert begun == [2, 3, 0], "another run's checkpoint is not used"


def test_the_first_plateau_lowers_the_rate_and_the_second_stops():
    schedule = Schedule(Settings(learning_rate=1.0, l2=0.0), patience=2)
    states = [
        (schedule.record(error), schedule.settings.learning_rate, schedule.finished)
        for error in (5, 6, 4, 4, 4, 3, 3, 3)
    ]
    assert [state[0] for state in states] == [True, False, True, False, False, True, False, False]
    assert [state[1] for state in states[:-1]] == [1, 1, 1, 1, 0.3, 0.3, 0.3]
    assert [state[2] for state in states] == [False] * 7 + [True]
