import numpy as np
import pandas as pd
import pytest

import fwfm_keras as fk
from fwfm_keras.data.seen import RowSample, Seen, sample_rows

COLUMNS = {"site": "token", "price": "number", "click": "number"}


def draw(rows, values, seed):
    random = np.random.default_rng(seed)
    sites = (values * random.random(rows) ** 2).astype(int)
    return pd.DataFrame({"site": sites, "price": 1.5, "click": random.random(rows) < 0.2})


def batches(log):
    return fk.data.to_batches(log.astype({"click": int}), COLUMNS)


def record(log, base=None):
    return Seen.record(batches(log), ["site", "price"], "click", base)


def hashes(seen, log):
    return np.concatenate([seen.hashes(batch, "click") for batch in batches(log)])


@pytest.mark.parametrize("values", [25, 500, 5000, 50_000, 10**9])
def test_fresh_rows_are_not_taken_for_copies_however_often_they_match(values):
    for seed in range(10):
        seen = record(draw(5000, values, seed))
        fresh = hashes(seen, draw(1000, values, 100 + seed))
        assert seen.fraction(fresh) == 0
        assert seen.unseen(fresh).all()


@pytest.mark.parametrize(
    ("rows", "values", "deliveries"),
    [(5000, 10**9, 1), (5000, 10**9, 3), (5000, 20_000, 1), (200_000, 10**12, 1)],
)
def test_the_fraction_of_copies_is_found_in_any_order(rows, values, deliveries):
    log = draw(rows, values, 0)
    seen = record(pd.concat([log] * deliveries))
    assert len(seen.model_dump_json()) < 1_100_000
    for copied in (1000, 2000, 4000):
        mixed = pd.concat([log.sample(copied, random_state=0), draw(4000 - copied, values, 1)])
        found = hashes(seen, mixed)
        assert seen.fraction(found) == pytest.approx(copied / 4000, abs=0.05)
        assert not seen.unseen(found)[:copied].any()
        assert seen.unseen(found)[copied:].sum() >= 0.25 * (4000 - copied)


def test_a_warm_start_remembers_earlier_runs_within_a_bound(tmp_path):
    logs, seen = [draw(2000, 10**9, seed) for seed in range(33)], None
    for log in logs:
        seen = record(log, seen)
    seen.write(tmp_path / Seen.FILE)
    stored = Seen.of(tmp_path)
    assert [round(stored.fraction(hashes(stored, logs[n])), 2) for n in (1, 2, 32)] == [0, 1, 1]


def test_a_sample_in_pieces_equals_the_sample_of_the_whole():
    log = draw(100_000, 50_000, 0)
    whole = RowSample.of(hashes(record(log[:1]), log), size=500)
    assert sample_rows(batches(log), ["site", "price"], "click", size=500) == whole


def test_new_totals_of_the_same_few_values_are_no_copies():
    cells = [{"site": str(n // 2), "click": float(n % 2)} for n in range(600)]
    [totals] = fk.data.to_batches(pd.DataFrame(cells), {"site": "token", "click": "number"})
    seen = Seen.record([totals], ["site"], "click")
    assert seen.fraction(seen.hashes(totals, "click")) == 0


@pytest.mark.parametrize("roles", [{}, {"time": "ts"}, {"group": "site", "weight": "price"}])
def test_a_log_samples_the_rows_that_it_yields(tmp_path, roles):
    rows = draw(1000, 10**9, 0).assign(ts=1_700_000_000 + np.arange(1000))
    pd.concat([rows, rows[:300]]).to_csv(tmp_path / "log.csv", index=False)
    data = {"train": tmp_path / "log.csv", "label": "click", **roles}
    fields = {"site": fk.Categorical(), "price": fk.Numeric(), "ts": fk.Timestamp()}
    log = fk.data.ClickLog(fk.config.Config(name="ads", data=data, fields=fields))
    for split in ("train", "validation", "all"):
        assert log.sample(split) == sample_rows(log.batches(split), fields, "click")
    assert log.sample("all").counts.sum() == 1000
