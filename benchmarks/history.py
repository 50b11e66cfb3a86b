"""What a history adds on MovieTweetings: python -m benchmarks.history DATA/movietweetings

Each row gets the films that its user rated strictly earlier, without their ratings. FwFM trains
with the defaults of `fk.train` on the first 90,000 rows, and is tested on the last 10,000.
"""

import argparse
import collections
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

import fwfm_keras as fk
from benchmarks.sets import LABELS, files

SET = "movietweetings"
FIELDS = {
    "user_id": {"kind": "categorical"},
    "movie_id": {"kind": "categorical"},
    "genres": {"kind": "multi_categorical"},
    "year": {"kind": "bucketized"},
}
HISTORIES: dict[str, dict[str, str] | None] = {
    "none": None,
    "unshared": {},
    "shared": {"share": "movie_id"},
    "attention": {"share": "movie_id", "pooling": "attention"},
}


def histories(rows: pd.DataFrame, length: int) -> Iterator[str]:
    """For each row in order of time, the latest films that its user rated at an earlier second."""
    rated: dict[str, list[tuple[int, str]]] = collections.defaultdict(list)
    for user, film, second in zip(rows.user_id, rows.movie_id, rows.time.astype(int), strict=True):
        yield "|".join([earlier for then, earlier in rated[user] if then < second][-length:])
        rated[user].append((second, film))


def write(source: Path, folder: Path, length: int) -> dict[str, str]:
    """Writes the training and test rows with their histories, and returns the `data` section."""
    parts = [pd.read_csv(path, dtype=str) for path in files(SET, source, folder)]
    rows = pd.concat(parts, ignore_index=True)
    if not rows.time.astype(int).is_monotonic_increasing:
        raise SystemExit(f"The rows of {source} must be in order of time.")
    rows["history"] = list(histories(rows, length))
    paths = {name: str(folder / f"{name}.csv") for name in ("train", "test")}
    rows[: len(parts[0])].to_csv(paths["train"], index=False)
    rows[len(parts[0]) :].to_csv(paths["test"], index=False)
    return {**paths, "label": LABELS[SET], "time": "time"}


def measure(data: dict[str, str], fields: Any, seed: int, output: Path) -> dict[str, float]:
    settings = {"name": SET, "data": data, "fields": fields, "train": {"seed": seed}}
    start = time.process_time()
    run = fk.train(fk.config.parse(settings), output, progress=False)
    tested = run.test_metrics or {}
    return {
        "validation AUC": run.metrics["auc"],
        "test AUC": tested["auc"],
        "test log loss": tested["log_loss"],
        "CPU seconds": time.process_time() - start,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder that holds ratings.csv.gz")
    parser.add_argument("--seeds", type=int, default=1, help="the number of seeds")
    parser.add_argument("--length", type=int, default=20, help="the most films in a history")
    parser.add_argument("--only", nargs="+", default=HISTORIES, choices=HISTORIES)
    args = parser.parse_args()

    results = {}
    with tempfile.TemporaryDirectory() as scratch:
        data = write(args.folder, Path(scratch), args.length)
        for name in args.only:
            fields: dict[str, Any] = dict(FIELDS)
            if (options := HISTORIES[name]) is not None:
                fields["history"] = {"kind": "multi_categorical", "max_length": args.length}
                fields["history"] |= options
            for seed in range(args.seeds):
                results[name, seed] = measure(data, fields, seed, Path(scratch, f"{name}-{seed}"))
                print(f"{name}, seed {seed}: {results[name, seed]}", flush=True)
    means = pd.DataFrame(results).T.groupby(level=0, sort=False).mean()
    print(f"\nMeans over {args.seeds} seeds:\n{means.round(4).to_string()}")


if __name__ == "__main__":
    main()
