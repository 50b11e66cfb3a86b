"""`fwfm init` and `fwfm train`, unedited, on a generated log with a long tail of ids.

The test rows are the days that follow the training rows. Their true click probabilities are known,
which gives the best metrics that any model could reach.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import pandas as pd
import yaml
from sklearn.metrics import log_loss, roc_auc_score

from benchmarks import large_log

THIS_RELEASE = Path(__file__).parents[1]
HEADINGS = ("", "init, s", "train, s", "CPU s in all", "peak MB", "AUC", "log loss", "calibration")


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def fwfm(release: Path, *arguments: object, output: IO[str] = sys.stderr) -> Cost:
    """Runs the command of the checkout `release`, and returns what it cost."""
    module = "fwfm_cli" if (release / "fwfm_cli/main.py").exists() else "fwfm_keras"
    command = [sys.executable, "-m", module, *map(str, arguments)]
    start = time.perf_counter()
    # A child's peak memory starts from its parent's, so this process does not load TensorFlow.
    with subprocess.Popen(command, cwd=release, stdout=output) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"`fwfm {arguments[0]}` failed in {release}.")
    seconds = time.perf_counter() - start
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def edit(config: Path, settings: list[str]) -> None:
    """Applies settings such as `train.l2=0.001` to a configuration file."""
    document = yaml.safe_load(config.read_text())
    for setting in settings:
        path, value = setting.split("=", 1)
        *sections, key = path.split(".")
        section = document
        for name in sections:
            section = section.setdefault(name, {})
        section[key] = yaml.safe_load(value)
    config.write_text(yaml.safe_dump(document, sort_keys=False))


def measure(release: Path, log: Path, suffix: str, settings: list[str]) -> list[str]:
    """Runs `init`, `train` and `predict`, and returns the cells of a row of the table."""
    with tempfile.TemporaryDirectory() as folder:
        config, served, scores = (Path(folder, name) for name in ("a.yaml", "served", "scores.csv"))
        rows = log / f"train.{suffix}"
        init = fwfm(release, "init", rows, "--label", large_log.LABEL, "--output", config)
        if settings:
            edit(config, settings)
        train = fwfm(release, "train", config, "--output", served)
        with scores.open("w") as output:
            fwfm(release, "predict", served, log / f"test.{suffix}", output=output)
        predictions = pd.read_csv(scores)["prediction"].to_numpy()
    return [
        f"{init.seconds:.1f}",
        f"{train.seconds:.1f}",
        f"{init.cpu_seconds + train.cpu_seconds:.1f}",
        f"{max(init.megabytes, train.megabytes):,.0f}",
        *metrics(log, predictions),
    ]


def metrics(log: Path, predictions: np.ndarray) -> list[str]:
    """Returns the test AUC, the log loss, and the ratio of predicted clicks to clicks."""
    labels = pd.read_parquet(log / "truth.parquet")[large_log.LABEL]
    return [
        f"{roc_auc_score(labels, predictions):.4f}",
        f"{log_loss(labels, predictions):.5f}",
        f"{predictions.mean() / labels.mean():.3f}",
    ]


def show(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000, help="the training rows")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--format", choices=["parquet", "csv"], default="parquet")
    parser.add_argument("--folder", type=Path, help="keeps the log, or has one from an earlier run")
    parser.add_argument("--generate-only", action="store_true")
    parser.add_argument("--release", type=Path, help="a checkout of another release, to run too")
    parser.add_argument(
        "--set",
        nargs="+",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="adds a run with these settings, such as train.l2=0.001; it may be repeated",
    )
    parser.add_argument("--skip-unedited", action="store_true")
    args = parser.parse_args()

    edits: list[list[str]] = args.set if args.skip_unedited else [[], *args.set]
    runs = [(" ".join(settings) or "unedited", THIS_RELEASE, settings) for settings in edits]
    if args.release:
        runs.append((f"{args.release}, unedited", args.release.resolve(), []))
    with tempfile.TemporaryDirectory() as temporary:
        log = (args.folder or Path(temporary)).resolve()
        if not (log / f"test.{args.format}").exists():
            large_log.write(log, args.rows, args.seed, args.format)
        show(*HEADINGS)
        show(*["---"] * len(HEADINGS))
        truth = pd.read_parquet(log / "truth.parquet")["probability"].to_numpy()
        show("the true probabilities", "", "", "", "", *metrics(log, truth))
        for name, release, settings in [] if args.generate_only else runs:
            show(name, *measure(release, log, args.format, settings))


if __name__ == "__main__":
    main()
