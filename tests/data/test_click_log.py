import pickle

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fwfm_keras as fk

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


def test_train_may_be_a_list(write, gather, tmp_path):
    write("click,site\n0,a\n", "b/1.csv")
    write("click,site\n1,b\n", "a/1.csv")
    data = {"train": ["b", "a/*.csv", "b/1.csv"], "label": "click"}
    config = fk.config.parse({"name": "ads", "data": data, "fields": FIELDS}, tmp_path)
    assert gather(fk.data.ClickLog(config).batches("all"))["site"] == ["a", "b"]
    for wrong in ([], [3], {"a": "b"}):
        with pytest.raises(fk.InputError, match=r"^data.train: needs a file.*list of those.$"):
            click_log(wrong)


def test_files_that_are_set_aside_do_not_train(write, gather, tmp_path):
    paths = [write(f"click,site\n0,{site}\n", f"logs/{site}.csv") for site in "abc"]
    log = click_log(tmp_path / "logs", validation=paths[1], test=paths[2])
    found = {split: gather(log.batches(split))["site"] for split in ("train", "all", "test")}
    assert found == {"train": ["a"], "all": ["a", "b"], "test": ["c"]}
