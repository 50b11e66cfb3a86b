import contextlib
import errno
import itertools
import os
import subprocess
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import fwfm_keras as fk
from fwfm_keras.store import ModelStore, checksums, files, lock


def names(folder):
    return [files.name(child) for child in files.children(folder)]


def test_writers_at_once_get_a_version_each(place, source):
    with ThreadPoolExecutor(4) as pool:
        added = list(pool.map(lambda _: fk.serving.publish(source, place), range(4)))
    assert sorted(added) == [f"{place}/{number}" for number in "1234"]
    assert names(place) == list("1234")


@pytest.mark.parametrize(("keep", "left"), [(None, "1234"), (2, "34"), (1, "4")])
def test_retention_deletes_the_oldest_versions_with_their_reports(place, source, keep, left):
    store = ModelStore(place, keep)
    files.write_bytes(f"{place}/notes.txt", b"mine")
    for _ in range(4):
        files.write_bytes(store.report(store.publish(source)), b"report")
    assert names(place) == [*left, "notes.txt", "reports"]
    assert names(f"{place}/reports") == [f"{number}.html" for number in left]


def test_an_incomplete_version_is_not_served_counted_or_deleted(place, source):
    store = ModelStore(place, keep_versions=2)
    store.publish(source)
    files.write_bytes(f"{place}/2/variables/being copied by someone else", b"")
    assert files.name(store.newest()) == "1"
    store.publish(source)
    assert list(store.versions()) == [3, 1]
    assert names(place) == list("123")


def test_retention_does_not_follow_a_link(source, tmp_path):
    (tmp_path / "ads").mkdir()
    (tmp_path / "ads/1").symlink_to(source)
    ModelStore(tmp_path / "ads", keep_versions=1).publish(source)
    assert names(tmp_path / "ads") == ["2"]
    checksums.verify(source)


@pytest.mark.parametrize("name", ["assets.extra/encoder.json", "variables/variables.index"])
def test_a_flipped_bit_or_a_lost_file_is_not_published(place, source, name):
    content = (source / name).read_bytes()
    (source / name).write_bytes(bytes([content[0] ^ 1]) + content[1:])
    with pytest.raises(fk.InputError, match=f"source is damaged: {name} does not match"):
        fk.serving.publish(source, place)
    (source / name).unlink()
    with pytest.raises(fk.InputError, match=f"{name} is missing"):
        fk.serving.publish(source, place)
    assert not files.exists(place)


def test_a_saved_model_without_checksums_gains_them(place, source):
    expected = (source / checksums.FILE).read_bytes()
    (source / checksums.FILE).unlink()
    assert files.read_bytes(f"{fk.serving.publish(source, place)}/{checksums.FILE}") == expected


def test_everything_is_on_the_disk_before_a_version_appears(source, tmp_path, monkeypatch):
    folder, flushed = tmp_path / "ads", {}

    def record(descriptor):
        flushed[os.fstat(descriptor).st_ino] = (folder / "1").exists()

    monkeypatch.setattr(os, "fsync", record)
    version = Path(fk.serving.publish(source, folder))
    before = {path.stat().st_ino: False for path in (version, *version.rglob("*"))}
    assert flushed == before | {folder.stat().st_ino: True}


@pytest.mark.parametrize(("code", "left"), [(errno.EINVAL, ["1"]), (errno.EIO, [])])
def test_a_flush_may_be_unsupported_but_may_not_fail(source, tmp_path, monkeypatch, code, left):
    def fail(descriptor):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "fsync", fail)
    with contextlib.nullcontext() if left else pytest.raises(fk.FwfmError, match="Cannot write"):
        fk.serving.publish(source, tmp_path / "ads")
    assert names(tmp_path / "ads") == left


def test_only_an_old_draft_is_deleted(source, tmp_path):
    for name in (".draft-new", ".draft-old"):
        (tmp_path / "ads" / name).mkdir(parents=True)
    os.utime(tmp_path / "ads/.draft-old", (0, 0))
    fk.serving.publish(source, tmp_path / "ads")
    assert names(tmp_path / "ads") == [".draft-new", "1"]


def test_a_lock_holds_until_its_process_is_killed(source, tmp_path):
    hold = "import fcntl, os, sys; fcntl.flock(os.open(sys.argv[1], 0), 2); print(); input()"
    (folder := tmp_path / "ads").mkdir()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        ThreadPoolExecutor(1) as pool,
        subprocess.Popen([sys.executable, "-uc", hold, folder], **pipes) as holder,
    ):
        holder.stdout.readline()
        waiting = pool.submit(fk.serving.publish, source, folder)
        with pytest.raises(TimeoutError):
            waiting.result(0.3)
        holder.kill()
        assert waiting.result(30) == str(folder / "1")


def test_a_lease_is_renewed_while_it_is_held(bucket, source, monkeypatch):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 1.0)
    store = ModelStore(f"{bucket.url}/ads")
    with ThreadPoolExecutor(1) as pool:
        with store.locked():
            waiting = pool.submit(store.publish, source)
            time.sleep(1.5)
            assert not store.versions()
        assert waiting.result(30) == f"{bucket.url}/ads/1"


@pytest.mark.parametrize("fault", ["refused", "reply lost", "killed"])
def test_a_fault_at_any_step_of_an_upload_leaves_no_broken_version(bucket, source, fault):
    store, failures = ModelStore(f"{bucket.url}/ads", keep_versions=2), 0
    for _ in range(2):
        store.publish(source)
    start = dict(bucket.objects)
    for step in itertools.count():
        bucket.objects, requests, added = dict(start), itertools.count(), None

        def fail(step=step, requests=requests):
            number = next(requests)
            if number == step or (fault == "killed" and number > step):
                raise OSError("the store is down")

        setattr(bucket, "after" if fault == "reply lost" else "before", fail)
        with contextlib.suppress(fk.FwfmError), warnings.catch_warnings(action="ignore"):
            added = store.publish(source)
        bucket.before = bucket.after = lambda: None
        if next(requests) <= step:
            break

        failures += not added
        assert files.name(store.newest()) == ("3" if added else "2")
        for version in store.versions().values():
            assert files.exists(f"{version}/{checksums.FILE}")
            checksums.verify(version)
        if not added and fault != "killed":
            assert "3" not in names(store.location)

        # Without any help, the next writer gets the lock and clears up.
        was_visible = "3" in names(store.location)
        bucket.times = dict.fromkeys(bucket.times, 0)
        newest = files.name(store.publish(source))
        assert names(store.location) == ["3" if added else "2", newest]
        assert newest == "4" or not was_visible
    assert failures > 10
