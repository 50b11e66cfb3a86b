"""Labels that can be read in two ways: blanks that may mean 0, and rates of an unknown whole."""

import numpy as np
import pandas as pd
import pytest

import fwfm_keras as fk
from fwfm_keras.runs.doubts import doubts

ROWS = np.arange(1200)
LOG = pd.DataFrame(
    {"ad": ROWS % 7, "second": ROWS, "click": ROWS % 2, "sale": 1.0 * (ROWS % 8 == 1)}
)
JOINED = LOG.assign(sale=LOG["sale"].where((LOG["sale"] == 1) | (ROWS % 100 == 3)))


def infer(log, *labels):
    return fk.config.infer(log, labels, target_stats=False)


@pytest.mark.parametrize(
    ("log", "is_doubtful"),
    [
        (JOINED, True),
        (JOINED.sort_values("sale").assign(second=ROWS), True),
        (LOG.assign(sale=LOG["sale"].where((LOG["sale"] == 1) | (ROWS % 8 == 3))), True),
        (LOG.assign(sale=LOG["sale"].where(ROWS < 500))[::-1], False),  # not final yet
        (LOG.assign(sale=LOG["sale"].where(LOG["click"] == 1)), False),
    ],
)
def test_blanks_that_may_mean_zero_are_doubted(log, is_doubtful, tmp_path):
    log.to_csv(tmp_path / "log.csv", index=False)
    labels = {"click": {}, "sale": {"given": "click"}}
    data = {"train": "log.csv", "labels": labels, "time": "second"}
    settings = {"name": "ads", "data": data, "fields": {"ad": fk.Categorical()}}
    config = fk.config.parse(settings, tmp_path)
    in_training = list(doubts(config, fk.data.ClickLog(config), None, {}, None, False))
    hints = fk.config.infer(log, list(labels), time="second", target_stats=False).hints
    for messages in (in_training, hints):
        assert any("the true rate is about 25.0%" in text for text in messages) == is_doubtful
        assert len(messages) == is_doubtful


@pytest.mark.parametrize(("shown", "rate"), [(20, 0.3), (5000, 0.02)])
def test_a_later_rate_is_out_of_the_clicks_or_the_impressions(shown, rate):
    random = np.random.default_rng(0)
    impressions = random.integers(shown, 2 * shown, 200)
    clicks = random.binomial(impressions, rate) + 1
    sales = random.binomial(clicks, rate)
    log = pd.DataFrame({"ad": ROWS[:200] % 7, "impressions": impressions})
    log["ctr"] = (clicks / impressions).round(4)
    for whole, settings in [(clicks, {"given": "ctr"}), (impressions, {})]:
        later = infer(log.assign(cvr=(sales / whole).round(4)), "ctr", "cvr").later_labels["cvr"]
        assert (later.settings, "a rate out of" in later.reason) == (settings, True)

    in_percent = log.assign(ctr=100 * log["ctr"])
    with pytest.raises(fk.InputError, match="seems to be in percent"):
        infer(in_percent, "ctr")
    assert fk.config.infer(in_percent, "ctr", task="regression").task == "regression"
