import pandas as pd
import pytest

import fwfm_keras as fk

ROWS = pd.DataFrame(
    {"site": list("abcd"), "click": [0, 0, 1, 1], "city": ["a/b", "São = 5%", "x", None]}
)


@pytest.mark.parametrize("prefix", ["", "file://"])
def test_partition_folders_are_columns(tmp_path, gather, prefix):
    ROWS.to_parquet(tmp_path / "logs", partition_cols=["click", "city"])
    path = f"{prefix}{tmp_path}/logs"
    assert fk.data.column_names(path) == ["site", "click", "city"]
    found = gather(fk.data.read(path, dict.fromkeys(ROWS, "token")))
    assert sorted(zip(*found.values(), strict=True)) == [
        ("a", "0", "a/b"),
        ("b", "0", "São = 5%"),
        ("c", "1", "x"),
        ("d", "1", ""),
    ]
    assert gather(fk.data.read(path, {"Click": "number"})) == {"Click": [0, 0, 1, 1]}


def test_training_reads_the_label_from_the_folders(tmp_path, gather):
    ROWS.to_parquet(tmp_path / "logs", partition_cols=["click"])
    data = {"train": str(tmp_path / "logs"), "label": "click"}
    config = fk.config.parse({"name": "m", "data": data, "fields": {"site": fk.Categorical()}})
    found = gather(fk.data.ClickLog(config).labelled(data["train"]))
    assert (found["site"], found["click"]) == (list("abcd"), [0, 0, 1, 1])


@pytest.mark.parametrize(
    ("content", "name", "columns"),
    [
        ("x,y\n7,a\n,\n", "x", None),
        ("7,a\n,\n", "x", ("x", "y")),
        ('{"x": 7}\n{}\n', "x", None),
        ("1 7:1\n0\n", "features", None),
        ("1 |x 7\n0 |\n", "x", None),
    ],
)
def test_every_text_format_has_partitions(tmp_path, write, gather, content, name, columns):
    write(content, "logs/_day=3/part")
    options = fk.data.ReadOptions(columns=columns)
    found = gather(fk.data.read(tmp_path / "logs", {"_day": "token", name: "token"}, options))
    assert found == {"_day": ["3", "3"], name: ["7", ""]}
    assert gather(fk.data.read(tmp_path / "logs", {"_day": "token"}, options)) == {
        "_day": ["3", "3"]
    }


@pytest.mark.parametrize("content", ["Hour,x\n14102105,a\n", '{"Hour": 14102105, "x": "a"}\n'])
def test_a_column_in_the_file_wins_over_a_folder(write, gather, content):
    path = write(content, "hour=05/part")
    assert gather(fk.data.read(path, {"hour": "token"})) == {"hour": ["14102105"]}
    assert fk.data.column_names(path) == ["Hour", "x"]


def test_a_file_outside_the_partitions_is_refused(tmp_path, write, gather):
    write("x,y\n1,a\n", "logs/country=us/part")
    write("x,y\n2,b\n", "logs/stray")
    with pytest.raises(fk.InputError, match="stray has no column 'country'"):
        gather(fk.data.read(tmp_path / "logs", {"country": "token"}))
