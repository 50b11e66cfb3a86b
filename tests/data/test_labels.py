"""Several labels in one log."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fwfm_keras as fk

FUNNEL = {"click": {}, "conversion": {"given": "click"}}


def click_log(train, labels=FUNNEL, fields=("site",), task="binary", **data):
    fields = {name: {"kind": "categorical"} for name in fields}
    data = {"train": train, "labels": labels, **data}
    settings = {"name": "ads", "data": data, "fields": fields, "model": {"task": task}}
    return fk.data.ClickLog(fk.config.parse(settings))


@pytest.fixture
def rows(write, gather):
    def rows(text, *args, **settings):
        path = write(text)
        return gather(click_log(path, *args, **settings).labelled(path))

    return rows


def test_a_conversion_counts_only_after_a_click(rows):
    found = rows("site,click,conversion\na,1,1\na,1,0\na,0,0\na,0,\na,0,1\na,1,\na,1,NULL\n")
    assert found["click"] == [1, 1, 0, 0, 0, 1, 1]
    assert found["conversion"] == [1, 0, None, None, None, None, None]


def test_a_chain_of_labels(rows):
    labels = {"click": {}, "cart": {"given": "click"}, "buy": {"given": "cart"}, "like": {}}
    found = rows("site,click,cart,buy,like\na,1,1,1,0\na,1,0,1,1\na,0,1,1,1\na,1,,1,\n", labels)
    assert found["cart"] == [1, 0, None, None]
    assert found["buy"] == [1, None, None, None]
    assert found["like"] == [0, 1, 1, None]


def test_each_label_has_its_own_positive_class(rows):
    labels = {"click": {}, "conversion": {"given": "click", "positive_label": "sale"}}
    text = "site,click,conversion\na,hit,sale\na,hit,bounce\na,miss,no visit\n"
    assert rows(text, labels, positive_label="hit")["conversion"] == [1, 0, None]


def test_several_quantities(rows):
    found = rows("site,x,y\na,1.5,\na,0,-2\n", ["x", "y"], task="regression")
    assert (found["x"], found["y"]) == ([1.5, 0], [None, -2])


@pytest.mark.parametrize(
    ("line", "message"), [("a,1,7", "'conversion'.*'7' is not 0/1"), ("a,,1", "'click'.*blank")]
)
def test_a_bad_label_is_named_with_its_line(rows, line, message):
    with pytest.raises(fk.InputError, match=f"line 4, column {message}"):
        rows(f"site,click,conversion\na,0,\na,1,0\n{line}\n")


def test_a_table_in_memory_with_a_blank_primary_label(gather):
    table = pd.DataFrame({"site": "a", "click": [1, None], "conversion": [0, 1]})
    found = gather(click_log("unused").labelled(table, allow_blanks=True))
    assert (found["click"], found["conversion"]) == ([1, None], [0, None])


@pytest.mark.parametrize("order", [1, -1], ids=["conversions last", "conversions first"])
@pytest.mark.parametrize("again", ["all rows", "converted rows"])
def test_a_conversion_in_a_second_delivery_is_kept(tmp_path, order, again):
    log = fk.data.generate_ads(6000, conversion_rate=0.03).drop(columns="content")
    later = log if again == "all rows" else log[log["conversion"] == 1]
    pd.concat([log.assign(conversion=0), later][::order]).to_parquet(tmp_path / "log.parquet")
    found = click_log(tmp_path / "log.parquet", fields=("user", "site", "ad"), time="time")
    table = pa.Table.from_batches(found.batches("all"))
    assert len(table) == len(log)
    assert np.nansum(table["conversion"]) == log["conversion"].sum() > 10
