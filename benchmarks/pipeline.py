"""Time and peak memory of `fwfm-tfx run`, stage by stage, beside stock TFX parts.

python -m benchmarks.pipeline [--rows 100000] [--repeats 1] [--no-stock]
"""

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import yaml

from benchmarks.workload import WORKLOADS

STAGES = (
    *("ExampleGen", "SchemaGen", "StatisticsGen", "ExampleValidator"),
    *("Transform", "Trainer", "Evaluator", "Pusher"),
)
WHOLE = "Whole command"

Costs = dict[str, tuple[float, float]]  # seconds and MiB


def write_log(folder: Path, rows: int) -> Path:
    """39 string fields, and clicks that a model can learn, so that both pipelines push."""
    ids, _ = WORKLOADS["criteo"].draw(rows)
    chance = 1 / (1 + np.exp(1 - np.sin(ids[:, :8]).sum(axis=1) / 2))
    columns = {"click": (np.random.default_rng(1).random(rows) < chance).astype(int)}
    for number, column in enumerate(ids.T):
        tokens = pa.array([f"x{n * 2654435761 % 2**28:07x}" for n in range(column.max() + 1)])
        columns[f"c{number}"] = tokens.take(column)
    (folder / "log").mkdir()
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    with open(folder / "log" / "clicks.csv", "wb") as file:
        file.write(",".join(columns).encode() + b"\n")
        pyarrow.csv.write_csv(pa.table(columns), file, options)
    settings = {
        "name": "speed",
        "data": {"train": "log", "label": "click"},
        "fields": {name: {"kind": "categorical"} for name in list(columns)[1:]},
        "model": {"preset": "FM"},
        "train": {"epochs": 1},
    }
    (folder / "speed.yaml").write_text(yaml.safe_dump(settings, sort_keys=False))
    return folder / "speed.yaml"


def measure(command: list[str], served: Path) -> Costs:
    """A stage ends when its name is printed. The first one's time includes the imports."""
    costs, start = {}, time.perf_counter()
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as child,
    ):
        last = start
        for line in child.stdout or ():
            if (name := line.partition(" ")[0].strip()) in STAGES:
                costs[name] = time.perf_counter() - last, _take_peak(child.pid)
                last = time.perf_counter()
        if child.wait() or not served.exists():
            log.seek(0)
            sys.exit(f"{command} pushed nothing:\n{log.read()[-3000:]}")
    return {**costs, WHOLE: (time.perf_counter() - start, max(mib for _, mib in costs.values()))}


def _take_peak(pid: int) -> float:
    """The most memory that was resident since the last call."""
    peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    Path(f"/proc/{pid}/clear_refs").write_text("5")
    return int(peak[1]) / 1024 if peak else 0.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--stock", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()
    runs: dict[str, list[Costs]] = {"fwfm-tfx": [], **({"stock": []} if options.stock else {})}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        config = write_log(folder, options.rows)
        for repeat in range(options.repeats):
            for side, own in runs.items():
                work = folder / f"{side}-{repeat}"
                ours = ["tfx_pipeline", "run", config, "--output", work / "served"]
                arguments = (
                    ours if side != "stock" else ["benchmarks.stock_tfx", folder / "log", work]
                )
                own.append(measure([sys.executable, "-m", *map(str, arguments)], work / "served"))

    print(f"| {options.rows:,} rows |" + "".join(f" {side}, s | MiB |" for side in runs))
    print("|---|" + "---:|" * 2 * len(runs))
    medians = {}
    for stage in (*STAGES, WHOLE):
        medians[stage] = [
            [statistics.median(run[stage][part] for run in own) for part in (0, 1)]
            for own in runs.values()
        ]
        print(f"| {stage} |" + "".join(f" {s:.1f} | {mib:,.0f} |" for s, mib in medians[stage]))
    if options.stock:
        print(f"{medians[WHOLE][1][0] / medians[WHOLE][0][0]:.1f} times as fast")


if __name__ == "__main__":
    main()
