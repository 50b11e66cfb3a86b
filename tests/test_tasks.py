"""A task that the package does not know, from the configuration to the report."""

import math

import numpy as np

import fwfm_keras as fk
from fwfm_keras.tasks.regression import Regression


class Poisson(Regression):
    """Its loss is negative here, and its metric has a name of its own."""

    name = "poisson"
    metric_names = ("poisson_error",)
    loss_metric = "poisson_error"

    def objective(self, mean, variance, keep, unit):
        return fk.tasks.Objective("poisson", mean, mean - mean * math.log(mean))

    def metrics(self, labels, scores, weights, groups):
        return {"poisson_error": np.average(np.abs(labels - scores), weights=weights)}


def test_a_new_task_trains_and_is_reported(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(fk.tasks.TASKS, "poisson", Poisson())
    log = fk.data.generate_clicks(1000)
    log.assign(views=20 + 3 * (log["device"] == "device_0")).to_csv(tmp_path / "log.csv")
    settings = {
        "name": "views",
        "data": {"train": "log.csv", "label": "views"},
        "fields": {name: {"kind": "categorical"} for name in ("site", "device")},
        "model": {"preset": "LR", "task": "poisson"},
        "train": {"epochs": 3},
    }
    run = fk.train(fk.config.parse(settings, tmp_path), tmp_path / "served")
    assert run.history[0]["loss"] < 0
    assert run.metrics["poisson_error"] < run.history[0]["val_poisson_error"]
    assert "val_poisson_error" in capsys.readouterr().err
    assert "poisson error" in run.report.read_text()
