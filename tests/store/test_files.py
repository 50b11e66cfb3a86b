import gzip

import pytest

import fwfm_keras as fk
from fwfm_keras.store import files

NAMES = ["a.csv", "x/b.csv", "x/y/c.csv", "x/y/d.tsv", "x/_tmp/e.csv", "z [1]/f.csv"]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("", "abcdf"),
        ("/**/*.csv", "abcf"),
        ("/**", "abcdf"),
        ("/x/**/*.csv", "bc"),
        ("/*.csv", "a"),
        ("/*/y", "cd"),
        ("/z [1]/*.csv", "f"),
    ],
)
def test_a_glob_finds_the_same_files_everywhere(place, pattern, expected):
    for name in NAMES:
        files.write_bytes(f"{place}/{name}", b"site\n1\n")
    found = fk.data.find_files(place + pattern)
    assert found == [f"{place}/{name}" for name in NAMES if files.name(name)[0] in expected]


def test_a_compressed_file_is_copied_as_it_is_and_read_unpacked(place, tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(packed := gzip.compress(b"site\nx\n"))
    files.copy(tmp_path / "a.csv.gz", f"{place}/a.csv.gz")
    assert files.read_bytes(f"{place}/a.csv.gz") == packed
    (batch,) = fk.data.read(place, {"site": "token"})
    assert batch.to_pydict() == {"site": ["x"]}


def test_a_failed_write_keeps_the_old_file(place):
    def fail():
        with files.writing(f"{place}/a") as file:
            file.write(b"half")
            raise KeyError

    files.write_bytes(f"{place}/a", b"old")
    with pytest.raises(KeyError):
        fail()
    assert [files.read_bytes(child) for child in files.children(place)] == [b"old"]


@pytest.mark.parametrize(
    ("url", "message"), [("file://logs/a", "three slashes"), ("nowhere://a/b", "s3://")]
)
def test_a_bad_url_is_explained(url, message):
    with pytest.raises(fk.InputError, match=message):
        files.exists(url)
