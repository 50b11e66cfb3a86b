import bz2
import gzip
import io
import json
import lzma
import os
import pickle
import struct
import tarfile
import zipfile

import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.orc
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

import fwfm_keras as fk
from fwfm_keras.data.tables import stored_index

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


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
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


def write_stream(table, path):
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write(table)


def write_json(table, path):
    path.write_text("".join(json.dumps(row) + "\n" for row in table.to_pylist()))


@pytest.mark.parametrize(
    "save", [pyarrow.feather.write_feather, write_stream, pyarrow.orc.write_table, write_json]
)
def test_other_tables(tmp_path, gather, save):
    save(pa.table(TABLE), tmp_path / "log")
    assert gather(fk.data.read(tmp_path / "log", COLUMNS)) == EXPECTED


def test_a_header_may_start_like_an_orc_file(read):
    assert read("ORCID,x\n1,2\n", {"ORCID": "token"}) == {"ORCID": ["1"]}


def zstd(content):
    return pa.compress(content, "zstd", asbytes=True)


@pytest.mark.parametrize(
    "pack", [zstd, lzma.compress, lambda text: pa.compress(text, "lz4", asbytes=True)]
)
def test_compression(read, pack):
    content = pack(b"x,y\n" + b"1,a\n" * 50) + pack(b"2,b\n")
    assert read(content, {"x": "token"}) == {"x": ["1"] * 50 + ["2"]}
    with pytest.raises(fk.InputError, match=r"log\.csv (is damaged|cannot be read)"):
        read(content[:-5], {"x": "token"})


def test_compression_that_a_format_cannot_have_is_named(tmp_path, read):
    with pytest.raises(fk.InputError, match="inside a compressed file"):
        read(zstd(parquet_bytes()), COLUMNS)
    with pytest.raises(fk.InputError, match="only with gzip or ZLIB"):
        read(bz2.compress(write_examples(tmp_path / "log").read_bytes()), COLUMNS)


def zipped(name):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(name, "x\n1\n")
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (zipped("log.csv"), "a zip archive"),
        (zipped("[Content_Types].xml"), "an Excel workbook"),
        (gzip.compress(tarfile.TarInfo("log.csv").tobuf()), "a tar archive"),
        (b"Obj\x01\x04\x16avro.schema", "an Avro file"),
        (pickle.dumps(TABLE), "a Python pickle"),
        ("<!DOCTYPE html>\n<p>Not found", "XML or a web page"),
        (json.dumps([TABLE]), "a JSON array"),
        (json.dumps([TABLE], indent=2), "a JSON array"),
        (json.dumps(TABLE, indent=2), "one JSON document"),
        (pd.DataFrame(TABLE).to_json(), "one JSON document"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_a_format_that_is_not_read_is_named(read, content, name):
    with pytest.raises(fk.InputError, match=rf"log\.csv is {name}"):
        read(content, COLUMNS)


def test_parquet_parts_with_no_rows(tmp_path, write, gather):
    table = pa.table(TABLE)
    pq.ParquetWriter(tmp_path / "a", table.schema).close()
    pq.write_table(table[:0], tmp_path / "b")
    pq.write_table(pa.table({}), tmp_path / "c")
    pq.write_table(table, tmp_path / "d")
    assert gather(fk.data.read(tmp_path, COLUMNS)) == EXPECTED
    assert fk.data.column_names(tmp_path) == list(TABLE)


def test_a_stored_index_is_known(tmp_path, write):
    rows, path = pd.DataFrame({"x": [3, 1, 2], "y": 0}), str(tmp_path / "log")
    for frame, index in [
        (rows, []),
        (rows.iloc[[2, 0, 1]], ["__index_level_0__"]),
        (rows.set_index("x"), ["x"]),
    ]:
        frame.to_parquet(path)
        assert stored_index(path) == index
    assert stored_index(str(write("x\n1\n"))) == []


def test_long_lists_come_in_smaller_batches(tmp_path, monkeypatch):
    monkeypatch.setattr("fwfm_keras.data.tables._BATCH_VALUES", 400)
    pq.write_table(pa.table({"x": [1] * 10, "tags": [[1] * 100] * 10}), tmp_path / "log")
    for columns, sizes in [({"x": "token"}, [10]), ({"tags": COLUMNS["tags"]}, [5, 5])]:
        assert list(map(len, fk.data.read(tmp_path / "log", columns))) == sizes


@pytest.mark.parametrize(
    "cells",
    [
        pa.array(["133,62", "1.234,5"], pa.large_string()),
        pa.array(["133,62", "1.234,5"], pa.string_view()),
        pa.DictionaryArray.from_arrays([1, 0], pa.array(["1.234,5", "133,62"], pa.string_view())),
        pa.array([[b"133,62"], [b"1.234,5"]]),
    ],
)
def test_text_of_any_layout_shows_its_decimal_mark(tmp_path, gather, cells):
    pyarrow.feather.write_feather(pa.table({"x": cells, "id": cells}), tmp_path / "log")
    found = gather(fk.data.read(tmp_path / "log", {"x": "number", "id": "token"}))
    assert found == {"x": pytest.approx([133.62, 1234.5]), "id": ["133,62", "1.234,5"]}


@pytest.mark.parametrize(
    "save", [pq.write_table, pyarrow.feather.write_feather, pyarrow.orc.write_table]
)
def test_the_members_of_a_struct_are_columns(tmp_path, gather, save):
    table = pa.table({"geo": [{"city": {"name": "a"}, "lat": 1.5}, None], "n": [1, 2]})
    save(table, str(tmp_path / "log"))
    assert fk.data.column_names(tmp_path / "log") == ["geo.city.name", "geo.lat", "n"]
    wanted = {"geo.city.name": "token", "geo.lat": "number"}
    expected = {"geo.city.name": ["a", ""], "geo.lat": [1.5, None]}
    assert gather(fk.data.read(tmp_path / "log", wanted)) == expected
    assert gather(fk.data.to_batches(table, wanted)) == expected


def test_a_parquet_interval_is_a_duration(write, gather):
    cells = [struct.pack("<3I", 1, 2, 1500), None]
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table({"wait": pa.array(cells, pa.binary(12))}), sink, store_schema=False)
    # Arrow cannot write the type, so it is added to the column's entry in the footer.
    content = sink.getvalue().to_pybytes().replace(b"\x18\x04wait\0", b"\x18\x04wait\x25\x2a\0")
    (size,) = struct.unpack("<I", content[-8:-4])
    path = write(content[:-8] + struct.pack("<I", size + 2) + b"PAR1")
    assert gather(fk.data.read(path, {"wait": "number"})) == {"wait": [32 * 86_400 + 1.5, None]}


def test_a_type_that_arrow_lacks_is_refused(write):
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, pa.schema({"id": pa.int64()})):
        pass
    content = sink.getvalue().to_pybytes().replace(b"\x01\x40\0\0\0", b"\x01\x80\0\0\0")
    with pytest.raises(fk.InputError, match="Arrow cannot read: Integers with more than 64 bits"):
        fk.data.column_names(write(content))
