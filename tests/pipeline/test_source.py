import json
import os
import shutil

import pytest

from fwfm_keras import InputError
from tfx_pipeline.state.source import Source


@pytest.fixture
def find(tmp_path, make_config):
    def find(days=None, **data):
        config = make_config(tmp_path, data=data, pipeline={"days": days})
        return Source.find(config, str(tmp_path / "root"))

    return find


@pytest.fixture
def write(tmp_path):
    def write(name, text=None):
        path = tmp_path / "logs" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text or f"click,site\n1,{name}\n")
        return path

    return write


def names(source):
    return [day.name for day in source.days]


def test_the_window_is_the_newest_days_however_they_are_filed(find, write):
    for name in ("2024-12-31.csv", "dt=20250101/a.csv", "dt=20250101/b.csv", "2025/01/02/a.csv"):
        write(name)
    source = find({"window": 2})
    assert names(source) == ["20250101", "2025/01/02"]
    assert [len(day.files) for day in source.days] == [2, 1]
    assert source.newest.span == 20250102


def test_days_are_ordered_as_numbers(find, write):
    for number in (9, 10, 11):
        write(f"day_{number}.csv")
    assert names(find({"pattern": r"day_\d+"})) == ["day_9", "day_10", "day_11"]


def test_a_file_with_no_day_is_named(find, write):
    write("2025-01-01.csv"), write("notes.csv")
    with pytest.raises(InputError, match=r"notes\.csv has no day"):
        find({})


def test_a_refused_day_is_left_out_until_it_is_delivered_again(find, write):
    write("2025-01-01.csv"), write("2025-01-02.csv")
    find({}).newest.record("refused")
    assert names(find({})) == ["2025-01-01", "2025-01-02"]
    write("2025-01-03.csv")
    assert find({}).left_out == {"2025-01-02": "refused"}
    write("2025-01-02.csv", "click,site\n0,mended\n")
    assert len(find({}).days) == 3


def test_bad_settings_do_not_condemn_a_day_that_passed(find, write):
    write("2025-01-01.csv")
    day = find({}).newest
    day.record("passed"), day.record("refused")
    assert day.verdict() == "passed"


def test_the_fingerprint_follows_content_and_not_times(find, write):
    path = write("a.csv", "click\n0\n")
    first, times = find().fingerprint, os.stat(path)
    os.utime(path, (0, 0))
    assert find().fingerprint == first
    write("a.csv", "click\n1\n")
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert find().fingerprint != first


def test_a_refused_file_is_left_out_and_its_day_is_kept(find, write):
    write("2025-01-01.csv"), write("2025-01-02.csv")
    late, source = write("2025-01-01.late.csv"), find({})
    source.reject(source.days[0].files[1], "refused")
    assert find({}).left_out == {str(late): "refused"}
    assert [len(day.files) for day in find({}).days] == [1, 1]


def test_a_copy_is_taken_again_once_its_original_is_gone(find, write):
    original, _ = write("a.csv"), write("b.csv")
    source = find()
    source.reject(source.files[1], "refused", original=source.files[0])
    write("c.csv")
    assert len(find().files) == 2
    original.unlink()
    assert not find().left_out


def test_a_renamed_file_is_not_new_but_a_copy_is(find, write):
    path = write("2025-01-01.csv")
    known = find({})
    copy = shutil.copy(path, path.with_name("2025-01-01.copy.csv"))
    assert [file.path for file in find({}).new_files(known)] == [str(copy)]
    path.unlink()
    assert not find({}).new_files(known)


def test_a_refused_model_blames_a_late_file_as_well_as_the_newest_day(find, write):
    write("2025-01-01.csv")
    known = find({})
    late, _ = write("2025-01-01.late.csv"), write("2025-01-02.csv")
    find({}).blame("refused", known)
    write("2025-01-03.csv")
    assert find({}).left_out == {str(late): "refused", "2025-01-02": "refused"}


def test_a_late_file_does_not_bring_back_a_day_that_was_rolled_back(find, write):
    write("2025-01-01.csv")
    known, fallen = find({}), write("2025-01-02.csv")
    find({}).blame("rolled back", known)
    write("2025-01-02.late.csv"), write("2025-01-03.csv")
    assert find({}).left_out == {str(fallen): "rolled back"}


def test_a_newer_record_is_refused(find, write, tmp_path):
    write("a.csv")
    find().save(str(tmp_path))
    assert Source.of(str(tmp_path)) == find()
    path = tmp_path / "source.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 2}))
    with pytest.raises(InputError, match="format version 2"):
        Source.of(str(tmp_path))
