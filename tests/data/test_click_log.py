import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fwfm_keras as fk
from fwfm_keras.data.holdout import held_out

FIELDS = {"site": {"kind": "categorical"}}


def click_log(train, fields=FIELDS, task="binary", **data):
    data = {"train": train, "label": "click", **data}
    settings = {"name": "ads", "data": data, "fields": fields, "model": {"task": task}}
    return fk.data.ClickLog(fk.config.parse(settings))


@pytest.fixture
def labels(write, gather):
    def labels(cells, **data):
        path = write("click,site\n" + "".join(f"{cell},a\n" for cell in cells))
        return gather(click_log(path, **data).labelled(path))["click"]

    return labels


@pytest.mark.parametrize(
    "pair", ["1/0", "+1/-1", "True/False", "YES/no", "y/n", "1.0/0.0", "1.00/-0", " 1 / 0"]
)
def test_label_spellings(labels, pair):
    assert labels(pair.split("/") * 2) == [1, 0, 1, 0]


def test_other_labels_need_the_positive_class(labels):
    with pytest.raises(fk.InputError, match=r"line 2.*'gold'.*data.positive_label"):
        labels(["gold", "silver"])
    assert labels(["silver", "Gold"], positive_label="gold") == [0, 1]
    assert labels([1, 2], positive_label=2) == [0, 1]
    with pytest.raises(fk.InputError, match=r"line 3.*third class.*'glod'"):
        labels(["silver", "gold"], positive_label="glod")


@pytest.mark.parametrize(("bad", "message"), [(2, "'2' is not 0/1"), ("", "blank"), (-1, "third")])
def test_a_bad_label_is_named_with_file_and_line(labels, small_blocks, bad, message):
    with pytest.raises(fk.InputError, match=rf"log.csv, line 202, column 'click'.*{message}"):
        labels([0] * 100 + [1] * 100 + [bad])


def test_regression_labels(labels):
    assert labels([2.5, -1], task="regression") == [2.5, -1]
    with pytest.raises(fk.InputError, match=r"line 3.*blank"):
        labels([2.5, ""], task="regression")


def test_zero_is_a_value(tmp_path, gather):
    path = tmp_path / "log.parquet"
    table = {"click": [0, 1, 0, 0], "price": [0.0, None, 2.5, 0.0], "site": ["", "a", None, "a"]}
    pq.write_table(pa.table(table), path)
    log = click_log(path, {**FIELDS, "price": {"kind": "numeric"}}, validation=path)
    assert gather(log.batches("train")) == {**table, "site": ["", "a", "", "a"]}


def test_weights_and_groups(write, gather):
    path = write("click,site,w,user\n1,,0,007\n0,,2.5,8\n")
    log = click_log(path, weight="w", group="user", test=path)
    expected = {"site": ["", ""], "click": [1, 0], "w": [0, 2.5], "user": ["007", "8"]}
    assert gather(log.batches("test")) == expected
    for weight in ("-1", ""):
        with pytest.raises(fk.InputError, match="line 2, column 'w'"):
            gather(log.labelled(write(f"click,site,w,user\n1,a,{weight},u\n")))


def test_the_split_is_fair_when_rows_repeat_and_are_sorted(write, gather):
    log = click_log(write("click,site\n" + "0,a\n" * 900 + "1,a\n" * 100))
    assert gather(log.batches("validation"))["click"] == [0] * 90 + [1] * 10
    assert len(gather(log.batches("train"))["click"]) == 900


def test_the_split_survives_moving_growing_and_another_format(
    tmp_path, write, gather, small_blocks
):
    def held(pattern):
        return gather(click_log(pattern).batches("validation"))["site"]

    def text(rows):
        return "click,site\n" + "".join(f"0,{n}\n" for n in rows)

    first = held(write(text(range(300))))
    pq.write_table(pa.table({"click": [0] * 400, "site": range(400)}), tmp_path / "more.parquet")
    assert held(tmp_path / "more.parquet")[:30] == first

    before = held(write(text(range(300)), "here/b.csv").parent)
    write(text(range(300)), "there/a.csv")
    after = held(write(text(range(300)), "there/b.csv").parent / "*.csv")
    assert after[30:] == before != after[:30]


def test_parts_add_up_to_the_split(write, gather, small_blocks):
    log = click_log(write("click,site\n" + "".join(f"0,{n}\n" for n in range(500))))
    rows = {}
    for split in ("train", "validation"):
        copy, parts = pickle.loads(pickle.dumps((log, log.parts(split, per_file=3))))
        pieces = [gather(copy.read_part(part, split))["site"] for part in parts]
        rows[split] = sorted((row for piece in pieces for row in piece), key=int)
        assert rows[split] == gather(log.batches(split))["site"]
    assert sorted(map(int, rows["train"] + rows["validation"])) == list(range(500))


def test_an_empty_split_is_an_error(write):
    with pytest.raises(fk.InputError, match="too few rows to give any to the validation split"):
        list(click_log(write("click,site\n0,a\n")).batches("validation"))
    with pytest.raises(fk.InputError, match="has no rows"):
        list(click_log("any.csv", validation=write("click,site\n")).batches("validation"))


@settings(derandomize=True, deadline=None)
@given(share=st.floats(0.001, 0.5), cut=st.integers(0, 3000), key=st.text(max_size=3))
def test_the_held_out_share_is_exact_in_any_batches(share, cut, key):
    whole = held_out(0, 3000, share, key)
    assert abs(whole.sum() - 3000 * share) <= 1
    pieces = [held_out(0, cut, share, key), held_out(cut, 3000 - cut, share, key)]
    np.testing.assert_array_equal(np.concatenate(pieces), whole)


def test_the_held_out_rows_follow_no_period():
    places = np.flatnonzero(held_out(0, 100_000, 0.1, "")) % 10
    np.testing.assert_allclose(np.bincount(places), 1000, rtol=0.12)
