"""Kills, full disks and a double start, each on a night of its own.

    unshare --map-root-user --mount python -m benchmarks.faults [WORD]

The mount namespace is for the small disks. After each fault, the old versions must be unchanged
and any new one must answer. The next run must then leave exactly one version for that night.
"""

import contextlib
import hashlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.nightly import Site
from benchmarks.pipeline import STAGES
from fwfm_keras import data, serving

DISK_BYTES = 1 << 30


def kill(folder: str, pattern: str, site: Site) -> str:
    process = _run_until(site, getattr(site, folder), pattern)
    process.kill()
    process.communicate()
    _require(process.returncode == -9, "the kill came too late")
    return "killed"


def fill(folder: str, pattern: str, site: Site) -> str:
    disk: Path = getattr(site, folder)
    process = _run_until(site, disk, pattern)
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)
    space = os.statvfs(disk)
    with open(disk / "ballast", "wb") as file:
        os.posix_fallocate(file.fileno(), 0, space.f_bavail * space.f_frsize)
    process.send_signal(signal.SIGCONT)
    text, _ = process.communicate()
    (disk / "ballast").unlink()
    _require(process.returncode == 1 and "Traceback" not in text, f"on a full disk:\n{text}")
    return text.splitlines()[-1].replace(str(site.logs.parent), "")


def start_twice(site: Site) -> str:
    processes = [site.start(), site.start()]
    endings = sorted((process.communicate()[0], process.returncode)[::-1] for process in processes)
    _require([code for code, _ in endings] == [0, 1], f"{endings}")
    return endings[1][1].strip().replace(str(site.logs.parent), "")


def _start_of(stage: str) -> tuple[str, str]:
    return "work", f"ads/{stage}/[a-z]*/[0-9]*"


FAULTS: dict[str, Callable[[Site], str]] = {
    # SchemaGen first, as it is cached after the first night.
    **{f"kill in {stage}": partial(kill, *_start_of(stage)) for stage in ("SchemaGen", *STAGES)},
    "kill while shards are written": partial(kill, "work", "ads/ExampleGen/.system/*/*/.temp/*"),
    "kill after a checkpoint": partial(kill, "work", "ads/checkpoints/*/checkpoint*"),
    "kill in the export": partial(kill, "work", "ads/Trainer/model/*/.draft-*/variables"),
    "kill during the push": partial(kill, "served", ".draft-*"),
    "kill just after the push": partial(kill, "served", "[0-9]*"),
    **{
        f"disk fills in {stage}": partial(fill, *_start_of(stage))
        for stage in ("ExampleGen", "Transform", "Trainer", "Evaluator")
    },
    "disk fills during the push": partial(fill, "served", ".draft-*"),
    "two runs at once": start_twice,
}


def try_fault(site: Site, fault: Callable[[Site], str]) -> str:
    """Returns what the run said, and what the next one did."""
    before = {path: _digest(path) for path in site.versions()}
    rows = site.next_day()
    site.deliver(rows)
    said = fault(site)
    _require(all(_digest(path) == old for path, old in before.items()), "a version changed")
    for version in set(site.versions()) - before.keys():
        _require(np.isfinite(serving.load(version).predict(rows[:100])).all(), "a partial version")
    code, text = site.call()
    _require(code == 0 and len(site.versions()) == len(before) + 1, f"the next run:\n{text}")
    lines = {line.split()[0]: line for line in text.splitlines()}
    cached = sum(" cached" in line for line in lines.values())
    resumed = ", resumed" * ("resumed" in lines["Trainer"] and "cached" not in lines["Trainer"])
    return f"{said} | {cached} stages cached{resumed}, {lines['Pusher'].split(' s  ')[1]}"


def _run_until(site: Site, folder: Path, pattern: str) -> subprocess.Popen[str]:
    """Starts a run, and returns as soon as a new path matches."""
    known, process = _glob(folder, pattern), site.start()
    while not _glob(folder, pattern) - known:
        if process.poll() is not None:
            raise SystemExit(
                f"The run ended before {pattern} was seen:\n{process.communicate()[0]}"
            )
        time.sleep(0.001)
    return process


def _glob(folder: Path, pattern: str) -> set[Path]:
    while True:
        with contextlib.suppress(FileNotFoundError):  # the run deletes folders as we look
            return set(folder.glob(pattern))


def _digest(version: Path) -> str:
    files = sorted(path for path in version.rglob("*") if path.is_file())
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise SystemExit(f"Failed: {problem}")


@contextlib.contextmanager
def _small_disk(folder: Path) -> Iterator[None]:
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={DISK_BYTES}", "none", folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", folder], check=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        # A large table, so that a push lasts long enough to be hit.
        fields = data.click_fields() | {"user": {"kind": "hashed", "buckets": 400_000}}
        site = Site(Path(folder), rows=10_000, fields=fields)
        with _small_disk(site.work), _small_disk(site.served):
            print("| Fault | The run | The next run |\n|---|---|---|")
            for name, fault in FAULTS.items():
                if all(word in name for word in sys.argv[1:]):
                    print(f"| {name} | {try_fault(site, fault)} |", flush=True)


if __name__ == "__main__":
    main()
