import gzip
import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import fwfm_keras as fk

COLUMNS = {"site": "token", "a.b": "number", "tags": fk.data.ListColumn("|")}
TABLE = {"site": ["", "a", None], "a.b": [0.0, None, 2.5], "tags": [[0, 2], [], [2**53 + 1]]}
EXPECTED = {"site": ["", "a", ""], "a.b": [0.0, None, 2.5], "tags": ["0|2", "", str(2**53 + 1)]}


def parquet_bytes():
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table(TABLE), sink, row_group_size=2)
    return sink.getvalue().to_pybytes()


def write_examples(path, compression=""):
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for site, number, tags in zip(*TABLE.values(), strict=True):
            example = tf.train.Example()
            features = example.features.feature
            features["tags"].int64_list.value.extend(tags)
            if site is not None:
                features["site"].bytes_list.value.append(site.encode())
            if number is not None:
                features["a.b"].float_list.value.append(number)
            writer.write(example.SerializeToString())
    return path


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_parquet(read, pack):
    assert read(pack(parquet_bytes()), COLUMNS) == EXPECTED
    with pytest.raises(fk.InputError, match="row 2, column 'site': 'a' is not a number"):
        read(pack(parquet_bytes()), {"site": "number"})
    with pytest.raises(fk.InputError, match=r"log\.csv is damaged or cut short"):
        read(pack(parquet_bytes()[:-20]), COLUMNS)


@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_tfrecord(tmp_path, gather, compression):
    path = write_examples(tmp_path / "log", compression)
    assert gather(fk.data.read(path, COLUMNS)) == EXPECTED
    assert fk.data.column_names(path) == sorted(COLUMNS)
    with pytest.raises(fk.InputError, match="no column 'user'"):
        gather(fk.data.read(path, {"user": "token"}))


def test_a_cut_tfrecord_is_refused(tmp_path, read):
    with pytest.raises(fk.InputError, match=r"log\.csv cannot be read as tf\.Examples"):
        read(write_examples(tmp_path / "log").read_bytes()[:-10], COLUMNS)


def test_folders_and_globs(tmp_path, write, gather):
    folder = tmp_path / "logs [new]"
    write("x,y\n1,a\n", folder / "day1/part.csv")
    write(gzip.compress(b"y;x\nb;2\n"), folder / "day2/part.csv.gz")
    write("", folder / "day3/part.csv")
    write("x,y\n9,z\n", folder / "day1/_manifest")
    write("x,y\n9,z\n", folder / "_temporary/part.csv")
    write("junk", folder / "day1/.part.csv.crc")
    for pattern in (folder, folder / "*", folder / "*/*", folder / "**/part.*"):
        assert gather(fk.data.read(pattern, {"x": "token"})) == {"x": ["1", "2"]}
    with pytest.raises(fk.InputError, match="no such file"):
        fk.data.find_files(folder / "*.tsv")


def test_a_pipe_is_refused_and_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(fk.InputError, match="is a pipe"):
        fk.data.find_files(tmp_path / "pipe")


def test_a_url_is_read_like_a_path(tmp_path, write, gather):
    write(parquet_bytes(), "logs/a.parquet")
    write(gzip.compress(b"site\nb\n"), "logs/b.csv.gz")
    write_examples(tmp_path / "logs/c.tfrecord")
    expected = {"site": [*EXPECTED["site"], "b", *EXPECTED["site"]]}
    for pattern in ("logs", "logs/*.*"):
        assert gather(fk.data.read(f"file://{tmp_path}/{pattern}", {"site": "token"})) == expected
    with pytest.raises(fk.InputError, match="nowhere://logs cannot be read"):
        fk.data.find_files("nowhere://logs")


def test_libffm(read):
    text = "# made by hand\n1 0:3:1 2:7:0.5 2:8:1.0\r\n\n0\n-1\t1:4:1e-1 # a note\n"
    assert read(
        text, dict.fromkeys(["y", "field_0", "field_2", "field_9"], "token"), label="y"
    ) == {
        "y": ["1", "0", "-1"],
        "field_0": ["3", "", ""],
        "field_2": ["7:0.5 8", "", ""],
        "field_9": ["", "", ""],
    }


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("1 0:3:1 2:7:1\n", ["field_0", "field_2"]),
        ("1 1:1 5:1\n-1 2:1 6:1\n", ["field_0", "field_1"]),
        ("1 1:0.5 2:3\n-1 1:0.7 2:4\n", ["feature_1", "feature_2"]),
        ("1 1:1 2:1\n-1 2:1 3:1\n", ["feature_1", "feature_2", "feature_3"]),
        ("".join(f"1 {n}:1 {n + 1}:1\n" for n in range(300)), ["features"]),
    ],
    ids=["libffm", "one-hot", "dense", "sparse", "wide"],
)
def test_the_natural_columns_of_a_sparse_file(write, text, names):
    assert fk.data.column_names(write(text)) == ["label", *names]


@pytest.mark.parametrize(
    ("line", "column", "message"),
    [
        ("1 3:x", "features", "line 3: '3:x' is not index:value"),
        ("1 0:3:1", "features", "line 3: '0:3:1' is not index:value"),
        ("1 3:1e99", "features", "line 3: '3:1e99' is too large"),
        ("1 6:1", "field_0", "line 3 has 1 entries"),
        ("1 2:1 6:1", "site", "no column 'site'"),
    ],
)
def test_bad_sparse_lines(read, line, column, message):
    with pytest.raises(fk.InputError, match=message):
        read(f"1 1:1 5:1\n\n{line}\n", {column: "token"})


@settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck), max_examples=50)
@given(
    rows=st.lists(
        st.dictionaries(st.integers(0, 5), st.sampled_from([1, 0.5, -2]), min_size=1), min_size=1
    ),
    label=st.sampled_from(["", "+1 "]),
)
def test_libsvm_round_trip(read, small_blocks, rows, label):
    lines = [" ".join(f"{index}:{value}" for index, value in row.items()) for row in rows]
    text = "".join(f"{label}{line}\n" for line in lines)
    assert read(text, {"features": "token", "feature_3": "number"}) == {
        "features": [line.replace(":1", "") for line in lines],
        "feature_3": [row.get(3, 0) for row in rows],
    }
