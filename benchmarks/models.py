"""Training and prediction rates of our presets and of each peer, interleaved in one run."""

import argparse
import json
import math
import shutil
import statistics
import subprocess
import sys
from collections import defaultdict

from benchmarks.trainers import libffm
from benchmarks.workload import WORKLOADS

PRESETS = (
    *("FwFM", "FM", "FFM", "AFM", "DeepFM", "DeepFwFM", "LR", "HOFM", "FmFM", "NFM"),
    *("WideDeep", "DeepCrossing", "xDeepFM", "Poly2"),
)
PEERS = ("fuxictr", "deepctr")


class Library:
    """A library's own process, which sits idle while another is timed."""

    def __init__(self, name: str, python: str) -> None:
        self.name = name
        self.process = subprocess.Popen(
            [python, "-m", f"benchmarks.trainers.{name}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def ask(self, do: str, workload: str, **request: object) -> float:
        assert self.process.stdout
        message = json.dumps({"do": do, "workload": workload, **request})
        print(message, file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def close(self) -> None:
        self.process.communicate()


def measure(
    libraries: list[Library], preset: str, workload: str, rounds: int, seconds: float
) -> dict[tuple[str, str], float]:
    """Median rows/s by (job, library), and under "first" the seconds until one step is done."""
    libraries = [library for library in libraries if library.ask("build", workload, preset=preset)]
    samples, batch_size = defaultdict(list), WORKLOADS[workload].batch_size
    for job in ("train", "predict"):
        steps = {}
        for library in libraries:
            first = library.ask(job, workload, steps=1)
            if job == "train":
                samples["first", library.name].append(first)
            # Lengthen the call until it fills its time, so that fixed costs weigh on all alike.
            count, taken = 1, library.ask(job, workload, steps=1)
            while taken < seconds / 2:
                count = math.ceil(count * min(seconds / taken, 10))
                taken = library.ask(job, workload, steps=count)
            steps[library.name] = count
            samples[job, library.name].append(count * batch_size / taken)
        for _ in range(rounds - 1):
            for library in libraries:
                taken = library.ask(job, workload, steps=steps[library.name])
                samples[job, library.name].append(steps[library.name] * batch_size / taken)
    return {key: statistics.median(values) for key, values in samples.items()}


def table_row(preset: str, figures: dict[tuple[str, str], float], peers: list[str]) -> str:
    cells = [preset]
    for job in ("train", "predict"):
        ours = figures[job, "fwfm"]
        cells.append(f"{ours:,.0f}")
        for peer in peers:
            theirs = figures.get((job, peer))
            cells.append(f"{theirs:,.0f} ({ours / theirs:.1f}x)" if theirs else "")
    firsts = (figures.get(("first", name)) for name in ("fwfm", *peers))
    cells.append(" / ".join(f"{first:.1f}" if first else "-" for first in firsts))
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for peer in PEERS:
        parser.add_argument(f"--{peer}", metavar="PYTHON", help=f"an interpreter that has {peer}")
    parser.add_argument("--presets", nargs="+", default=PRESETS, choices=PRESETS)
    parser.add_argument("--workloads", nargs="+", default=WORKLOADS, choices=WORKLOADS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1.0, help="the length of one timing")
    args = parser.parse_args()

    peers = [peer for peer in PEERS if getattr(args, peer)]
    pythons = {"fwfm": sys.executable} | {peer: getattr(args, peer) for peer in peers}
    for workload in args.workloads:
        header = [workload, "train rows/s", *peers, "predict rows/s", *peers, "first step, s"]
        print(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
        for preset in args.presets:
            # New processes, because old ones keep memory that FuxiCTR's larger models need.
            libraries = [Library(name, python) for name, python in pythons.items()]
            figures = measure(libraries, preset, workload, args.rounds, args.seconds)
            for library in libraries:
                library.close()
            print(table_row(preset, figures, peers), flush=True)
            if preset == "FFM" and shutil.which("ffm-train"):
                rate = libffm.rows_per_second(WORKLOADS[workload])
                print(f"| libffm | {rate:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
