"""Aggregated logs, which must give what their expansion would."""

import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fwfm_keras as fk

FUNNEL = {"click": {}, "conversion": {"given": "click"}}
FIELDS = {"site": {"kind": "categorical"}, "ad": {"kind": "categorical"}}


def configured(train="unused", labels=FUNNEL, **data):
    data = {"train": train, "labels": labels, **data}
    return fk.config.parse({"name": "ads", "data": data, "fields": FIELDS})


def frame(batches):
    return pa.Table.from_batches(batches).to_pandas()


def sums(rows, by=("site", "ad")):
    """The trials, clicks and conversions of each cell."""
    labels = rows[["click", "conversion"]].fillna(0)
    return labels.mul(rows["n"], axis=0).assign(n=rows["n"]).groupby([rows[k] for k in by]).sum()


def totals(cells=3000, most=200, seed=0):
    random = np.random.default_rng(seed)
    n = random.integers(1, most, cells)
    click = random.binomial(n, 0.2)
    site, ad = np.divmod(np.arange(cells), 60)
    conversion = random.binomial(click, 0.3)
    return pd.DataFrame({"site": site, "ad": ad, "n": n, "click": click, "conversion": conversion})


@pytest.fixture
def log_of(tmp_path):
    def log_of(table, **data):
        table.to_parquet(tmp_path / "log.parquet")
        return fk.data.ClickLog(configured(tmp_path / "log.parquet", **({"trials": "n"} | data)))

    return log_of


@pytest.fixture
def pieces(write, gather):
    def pieces(lines, **data):
        path = write("site,ad,n,click,conversion\n" + "".join(f"a,b,{x}\n" for x in lines))
        found = gather(
            fk.data.ClickLog(fk.data.find_rates(configured(path, **data))).labelled(path)
        )
        return list(zip(found["click"], found["conversion"], found["n"], strict=True))

    return pieces


def test_a_row_becomes_weighted_pieces(pieces):
    expected = [(1, 1, 1), (1, 0, 2), (0, None, 9)]
    assert pieces(["12,3,1", "0,0,0", "0,,"], trials="n") == expected
    assert pieces(["12,0.25,0.333333", "0,,"], weight="n") == expected
    assert pieces(["12,25%,33.33333%"], weight="n") == expected


def test_blank_fractional_and_surplus_conversions(pieces):
    assert pieces(["5,2,"], trials="n") == [(1, None, 2), (0, None, 3)]
    assert pieces(["5,2,3"], trials="n") == [(1, 1, 2), (0, None, 3)]
    assert pieces(["2.5,2,0.5"], trials="n") == [(1, 1, 0.5), (1, 0, 1.5), (0, None, 0.5)]


@pytest.mark.parametrize(
    ("line", "data", "message"),
    [
        ("5,6,0", {"trials": "n"}, "'click': the count '6' is more than this row's trials, in 'n'"),
        ("5,-1,0", {"trials": "n"}, "'click': the count '-1' is not 0 or more"),
        ("5,,0", {"trials": "n"}, "'click': the label is blank"),
        (",1,0", {"trials": "n"}, "'n': the number of trials '' is not 0 or more"),
        ("5,0.2,0", {"trials": "n"}, "'click': '0.2' looks like a rate.*`data.weight`"),
        ("5,1.2,0", {"weight": "n", "rates": True}, "'click': the rate '1.2' is not from 0 to 1"),
        ("5,2,0", {}, "'click': the label '2' is not 0/1.*`data.trials`"),
    ],
)
def test_bad_totals_are_named(pieces, line, data, message):
    with pytest.raises(fk.InputError, match=f"line 3, column {message}"):
        pieces(["1,1,1", line], **data)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.lists(st.integers(0, 9), min_size=4, max_size=4), min_size=1, max_size=5))
def test_the_pieces_add_up_for_every_label(counts):
    table = pd.DataFrame(counts, columns=["click", "cart", "buy", "like"]).assign(site=1, ad=2, n=9)
    labels = {"click": {}, "cart": {"given": "click"}, "buy": {"given": "cart"}, "like": {}}
    rows = frame(fk.data.ClickLog(configured(labels=labels, trials="n")).labelled(table))
    carts = np.minimum(table["cart"], table["click"])
    expected = {
        "click": (table["click"], table["n"]),
        "cart": (carts, table["click"]),
        "buy": (np.minimum(table["buy"], carts), carts),
        "like": (table["like"], table["n"]),
    }
    for name, (positives, trials) in expected.items():
        assert rows["n"][rows[name] == 1].sum() == positives.sum()
        assert rows["n"][rows[name].notna()].sum() == trials.sum()


def test_only_fractions_make_weights_into_trials():
    config = configured(labels=["click"], weight="n")
    clicks = pd.DataFrame({"site": 1, "ad": 2, "n": 4, "click": [0, 1]})
    rates = clicks.assign(click=[0, 0.25])
    assert not fk.data.find_rates(config, clicks).data.counts_rows
    assert fk.data.find_rates(config, rates).data.counts_rows
    # The loss is right without that step too.
    rows = frame(fk.data.ClickLog(config).labelled(rates))
    assert rows[["click", "n"]].to_numpy().tolist() == [[0, 4], [1, 1], [0, 3]]


def test_each_trial_is_held_out_by_its_own_luck(log_of):
    log = log_of(totals())
    train, held, both = (frame(log.batches(split)) for split in ("train", "validation", "all"))
    pd.testing.assert_frame_equal(sums(pd.concat([train, held])), sums(both))
    assert held["n"].sum() / both["n"].sum() == pytest.approx(0.1, abs=0.005)
    # Every cell has the same true rate, so one side's luck must say nothing of the other's.
    first, second = sums(train).align(sums(held), "inner")
    assert abs((first["click"] / first["n"]).corr(second["click"] / second["n"])) < 0.06


def test_one_huge_cell_is_on_both_sides(log_of):
    table = totals(500)
    table.loc[7, ["n", "click", "conversion"]] = 10**9, 0, 0
    held = sums(frame(log_of(table).batches("validation")))["n"]
    assert held["0", "7"] == pytest.approx(10**8, rel=0.001)
    assert held.drop(("0", "7")).sum() == pytest.approx(table["n"].drop(7).sum() / 10, rel=0.1)


def test_single_trials_are_split_as_a_plain_log_is(log_of):
    table = totals(most=2)
    held = [frame(log_of(table, trials=n).batches("validation")) for n in ("n", None)]
    pd.testing.assert_frame_equal(held[0].drop(columns="n"), held[1])


def test_the_latest_tenth_is_counted_in_trials(log_of):
    table = totals(1000).assign(hour=range(1000), n=[1000] * 900 + [9000] * 100)
    held = frame(log_of(table, time="hour").batches("validation"))
    assert held["hour"].astype(int).min() == pytest.approx(980, abs=1)


def test_groups_stay_whole(log_of):
    log = log_of(totals().assign(request=np.arange(3000) // 3), group="request")
    train, held = (set(frame(log.batches(split))["request"]) for split in ("train", "validation"))
    assert len(held) > 50
    assert not train & held


@pytest.mark.parametrize("hours", [3, 24])
def test_equal_rows_of_different_hours_are_not_copies(log_of, hours):
    table = pd.concat(totals(500, most=4, seed=hour) for hour in range(hours))
    assert table.duplicated().mean() > 0.1
    assert frame(log_of(table).batches("all"))["n"].sum() == table["n"].sum()


def test_equal_totals_without_clicks_are_not_copies(log_of):
    large = pd.concat(totals(100, seed=seed).assign(n=200) for seed in (0, 1))
    empty = totals(2000).assign(site=lambda rows: rows["site"] + 9, n=2, click=0, conversion=0)
    for table in (pd.concat([large, empty, empty]), pd.concat([empty, empty, large[:100]])):
        assert frame(log_of(table).batches("all"))["n"].sum() == table["n"].sum()


def test_a_file_that_came_twice_counts_once(log_of):
    table = totals()
    assert frame(log_of(pd.concat([table, table])).batches("all"))["n"].sum() == table["n"].sum()


def test_folds_divide_the_trials(log_of):
    log = log_of(totals(500, most=30))
    both, folds = frame(log.batches("all")), [[*map(frame, log.fold(n, 3))] for n in range(3)]
    pd.testing.assert_frame_equal(sums(pd.concat(inside for _, inside in folds)), sums(both))
    for outside, inside in folds:
        pd.testing.assert_frame_equal(sums(pd.concat([outside, inside])), sums(both))
        assert inside["n"].sum() / both["n"].sum() == pytest.approx(1 / 3, abs=0.03)


def test_other_processes_draw_the_same_trials(log_of):
    log = log_of(totals(500))
    [part], copy = log.parts("validation"), pickle.loads(pickle.dumps(log))
    there = frame(copy.read_part(part, "validation", copy.plan([part])))
    pd.testing.assert_frame_equal(there, frame(log.batches("validation")))
