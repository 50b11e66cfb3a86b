"""What unedited `init` and `train` report and reach when some of a log's rows come twice.

Each set is a subfolder of the folder that you pass; those missing are left out.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import fwfm_keras as fk
from benchmarks.sets import LABELS, files, read_lines

SETS = ("criteo", "avazu", "adult", "movietweetings", "frappe", "movielens")


def with_repeats(name: str, train: Path, fraction: float, folder: Path) -> Path:
    """Writes the file again, followed by a random fraction of its rows."""

    def order(count: int) -> list[int]:
        return [
            *range(count),
            *np.random.default_rng(0).permutation(count)[: int(fraction * count)],
        ]

    if train.suffix == ".parquet":
        rows = pd.read_parquet(train)
        rows.iloc[order(len(rows))].to_parquet(folder / "repeated", index=False)
    else:
        header, lines = read_lines(name, train)
        (folder / "repeated").write_bytes(b"".join(header + [lines[n] for n in order(len(lines))]))
    return folder / "repeated"


def measure(name: str, train: Path, test: Path, folder: Path) -> tuple[dict, dict]:
    """Returns the reported metrics and those of the test rows."""
    (folder / "model.yaml").write_text(
        fk.config.infer(train, LABELS[name]).to_yaml("m", str(train))
    )
    config = fk.config.load(folder / "model.yaml")
    data = config.data.model_copy(update={"test": str(test)})
    run = fk.train(config.model_copy(update={"data": data}), folder / "served", progress=False)
    return run.metrics, run.test_metrics or {}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", default=SETS)
    parser.add_argument("--fractions", nargs="+", type=float, default=[0.1, 0.5, 1])
    args = parser.parse_args()
    print(
        "| Data | Repeated | Reported AUC | Test AUC | Test log loss | Change |\n"
        + "|---" * 6
        + "|"
    )
    for name in filter(lambda name: (args.folder / name).is_dir(), args.only):
        with tempfile.TemporaryDirectory() as temporary:
            folder, clean = Path(temporary), 0.0
            train, test = files(name, args.folder / name, folder)
            for fraction in (0, *args.fractions):
                repeated = with_repeats(name, train, fraction, folder)
                reported, tested = measure(name, repeated, test, folder)
                loss, clean = tested["log_loss"], clean or tested["log_loss"]
                print(
                    f"| {name} | {fraction:.0%} | {reported['auc']:.4f} | {tested['auc']:.4f} "
                    f"| {loss:.4f} | {loss / clean - 1:+.1%} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
