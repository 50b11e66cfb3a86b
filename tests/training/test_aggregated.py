"""Training on an aggregated log, beside training on its expansion."""

import numpy as np
import pytest

import fwfm_keras as fk
from fwfm_keras.runs import steps

KEYS = ["site", "position"]
LABELS = {"click": {}, "conversion": {"given": "click"}}


def totals(log):
    cells = log.groupby(KEYS, as_index=False)
    return cells.agg(click=("click", "sum"), conversion=("conversion", "sum"), shown=("ad", "size"))


def as_rates(counts):
    click, conversion = counts["click"] / counts["shown"], counts["conversion"] / counts["click"]
    return counts.assign(click=click, conversion=conversion)


def expansion(counts):
    rows = counts.loc[counts.index.repeat(counts["shown"])]
    turn = rows.groupby(level=0).cumcount()
    return rows[KEYS].assign(**{name: (turn < rows[name]).astype(int) for name in LABELS})


def trained(folder, form, **data):
    folder.mkdir()
    for seed, split in enumerate(("train", "validation")):
        log = fk.data.generate_ads(3000, seed, click_rate=0.3, conversion_rate=0.3)
        form(totals(log)).to_csv(folder / f"{split}.csv", index=False)
    settings = {
        "name": "ads",
        "data": {"train": "train.csv", "validation": "validation.csv", "labels": LABELS, **data},
        # About half of the sites reach this count, and none has so many rows of totals.
        "fields": {"site": fk.Categorical(min_count=150), "position": fk.Categorical()},
        # One batch of all the rows takes the luck of their order away.
        "train": {"epochs": 5, "l2": 0.001, "batch_size": 3000, "oov_rate": 0},
    }
    config = fk.data.find_rates(fk.config.parse(settings, folder))
    return steps.fit_and_refit(config, fk.data.ClickLog(config), None, progress=False)


def test_rates_give_what_the_expanded_log_gives(tmp_path):
    plain = trained(tmp_path / "plain", expansion)
    summed = trained(tmp_path / "summed", as_rates, weight="shown")
    assert summed.encoder.layout == plain.encoder.layout
    assert 5 < len(plain.encoder.fitted[0].tokens) < 15
    assert summed.encoder.fitted[0].tokens == plain.encoder.fitted[0].tokens
    assert summed.metrics == pytest.approx(plain.metrics, abs=1e-3)
    inputs = plain.encoder.encode(fk.data.generate_ads(200, seed=2))
    for label in LABELS:
        scores = [run.model(inputs)[label] for run in (plain, summed)]
        np.testing.assert_allclose(*scores, atol=1e-3)
