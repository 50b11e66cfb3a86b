"""Kills, full disks and a double start, each on a night of its own.

    unshare --map-root-user --mount python -m benchmarks.faults

The mount namespace is for the small disks. After each fault, the old versions must be unchanged
and any new one must answer. The next run must then leave exactly one version for that night.
"""

import contextlib
import hashlib
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.nightly import Site
from fwfm_keras import serving

STAGES = ("ExampleGen", "StatisticsGen", "SchemaGen", "ExampleValidator", "Transform", "Trainer")
STAGES += ("Evaluator", "Pusher")
DISK_BYTES = 200 << 20


def kill_at(folder: str, pattern: str, site: Site) -> str:
    """Sends SIGKILL as soon as a new path matches."""
    place: Path = getattr(site, folder)
    known, process = _glob(place, pattern), site.start()
    while not _glob(place, pattern) - known:
        _require(process.poll() is None, f"the run ended before {pattern} appeared")
        time.sleep(0.0005)
    process.kill()
    process.communicate()
    _require(process.returncode == -9, "the kill came too late")
    return "killed"


def fill_disk(folder: str, spare: int, site: Site) -> str:
    disk: Path = getattr(site, folder)
    space, ballast = os.statvfs(disk), disk / "ballast"
    with open(ballast, "wb") as file:
        os.posix_fallocate(file.fileno(), 0, space.f_bavail * space.f_frsize - spare)
    code, text = site.call()
    ballast.unlink()
    _require(code == 1 and "Traceback" not in text, f"exit code {code}:\n{text}")
    return text.splitlines()[-1].replace(str(site.logs.parent), "")


def start_twice(site: Site) -> str:
    processes = [site.start(), site.start()]
    endings = sorted((process.communicate()[0], process.returncode)[::-1] for process in processes)
    _require([code for code, _ in endings] == [0, 1], f"{endings}")
    return endings[1][1].strip().replace(str(site.logs.parent), "")


FAULTS: dict[str, Callable[[Site], str]] = {
    **{
        f"kill in {stage}": partial(kill_at, "work", f"ads/{stage}/[a-z]*/[0-9]*")
        for stage in STAGES
    },
    "kill while shards are written": partial(kill_at, "work", "ads/ExampleGen/.system/*/*/.temp/*"),
    "kill after a checkpoint": partial(kill_at, "work", "ads/checkpoints/*/checkpoint*"),
    "kill in the export": partial(kill_at, "work", "ads/Trainer/model/*/.draft-*/variables"),
    "kill during the push": partial(kill_at, "served", ".draft-*"),
    "kill just after the push": partial(kill_at, "served", "[0-9]*"),
    "work disk full": partial(fill_disk, "work", 0),
    "work disk fills up later": partial(fill_disk, "work", 3 << 20),
    "model folder's disk fills up": partial(fill_disk, "served", 100 << 10),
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
        site = Site(Path(folder), rows=10_000)
        with _small_disk(site.work), _small_disk(site.served):
            print("| Fault | The run | The next run |\n|---|---|---|")
            for name, fault in FAULTS.items():
                print(f"| {name} | {try_fault(site, fault)} |", flush=True)


if __name__ == "__main__":
    main()
