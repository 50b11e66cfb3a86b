"""The memory check under the limits of control groups, which is how containers set theirs."""

import psutil
import pytest

import fwfm_keras as fk
from fwfm_keras.hardware import memory

MIB = 2**20


def version_2(folder, limit, used=0, cached=0):
    return {
        f"{folder}/memory.max": limit if limit == "max" else limit * MIB,
        f"{folder}/memory.current": used * MIB,
        f"{folder}/memory.stat": f"anon 1\nactive_file 0\ninactive_file {cached * MIB}",
    }


def version_1(folder, limit, used=0, cached=0):
    return {
        f"memory/{folder}/memory.limit_in_bytes": limit * MIB,
        f"memory/{folder}/memory.usage_in_bytes": used * MIB,
        f"memory/{folder}/memory.stat": f"active_file 7\ntotal_active_file {cached * MIB}",
    }


@pytest.fixture
def enter(tmp_path, monkeypatch):
    def write(membership, files):
        files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
        for name, text in {"proc/self/cgroup": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        monkeypatch.setattr(memory, "_ROOT", tmp_path)

    return write


@pytest.mark.parametrize(
    ("membership", "files", "free"),
    [
        ("0::/", version_2(".", 100, 70, 20), 50),
        ("0::/pod/job", version_2("pod/job", "max") | version_2("pod", 100, 40), 60),
        ("0::/pod/job", version_2("pod/job", 30) | version_2("pod", 100, 40), 30),
        ("0::/", version_2(".", 100, 101), 0),
        ("5:cpu:/\n4:memory:/docker/abc\n0::/", version_1(".", 100, 70, 20), 50),
        ("4:memory:/slurm/job", version_1("slurm/job", 80) | version_1(".", 2**43), 80),
    ],
)
def test_the_tightest_limit_counts(enter, membership, files, free):
    enter(membership, files)
    assert memory.available_bytes() == free * MIB


def test_with_no_limit_the_machines_memory_counts(enter):
    enter("0::/", version_2(".", "max"))
    assert memory.available_bytes() == pytest.approx(psutil.virtual_memory().available, rel=0.2)


def test_a_table_that_fits_the_machine_but_not_its_container_is_refused(enter):
    enter("0::/", version_2(".", 100))
    with pytest.raises(fk.InputError, match=r"but 0\.1 GiB are free"):
        fk.models.FM(fk.FieldLayout({"a": 1_000_000, "b": 9}))
