"""Times `fwfm evaluate` beside `fwfm predict`, as whole commands, on a generated CSV file.

python -m benchmarks.evaluation --rows 1000000 --repeats 3
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import fwfm_keras as fk

COMMANDS = (
    "predict",
    "evaluate",
    "evaluate --group request",
    "evaluate --by country",
    "evaluate --baseline model",
    "evaluate --importance",
    "predict --keep request,user",
)


def prepare(folder: Path, rows: int) -> None:
    fk.data.generate_clicks(50_000).to_csv(folder / "train.csv", index=False)
    log = fk.data.generate_clicks(rows, seed=1).assign(request=np.arange(rows) // 5)
    log.to_csv(folder / "test.csv", index=False)
    data = {"train": str(folder / "train.csv"), "label": "click"}
    settings = {
        "name": "ads",
        "data": data,
        "fields": fk.data.click_fields(),
        "train": {"epochs": 1},
    }
    fk.train(fk.config.parse(settings), folder / "model", progress=False)


def seconds(folder: Path, command: str) -> tuple[float, float]:
    """Returns the command's seconds by the clock, and its CPU seconds."""

    def now() -> np.ndarray:
        return np.array(
            [time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])]
        )

    start = now()
    arguments = [sys.executable, "-m", "fwfm_keras", *command.split(), "model", "test.csv"]
    subprocess.run(arguments, cwd=folder, stdout=subprocess.DEVNULL, check=True)
    clock, cpu = now() - start
    return clock, cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        prepare(Path(folder), options.rows)
        rounds = [[seconds(Path(folder), c) for c in COMMANDS] for _ in range(options.repeats)]
    medians = np.median(rounds, axis=0)
    print(f"{'':<30}{'seconds':>9}{'ratio':>7}{'CPU seconds':>13}{'ratio':>7}")
    for command, took, ratio in zip(COMMANDS, medians, medians / medians[0], strict=True):
        print(f"{command:<30}{took[0]:>9.1f}{ratio[0]:>7.2f}{took[1]:>13.1f}{ratio[1]:>7.2f}")


if __name__ == "__main__":
    main()
