"""Unedited `fwfm init` and `fwfm train` beside CatBoost, LightGBM and a logistic regression.

Each subfolder of DATA is a set. It is named like one of the public sets, or it holds train.*,
test.* and a columns.json such as {"label": "click", "numbers": ["price"]}. Each DATA gets its own
tables. A run is repeated only if its rows have changed or, for our model, the package's source.
"""

import argparse
import itertools
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.accuracy import tables
from benchmarks.accuracy.columns import find_sets
from benchmarks.accuracy.runs import DataSet, Run, add_options


def results_of(data: DataSet, args: argparse.Namespace) -> Iterator[dict[str, Any]]:
    """Runs what is asked for and not stored, and yields the stored results of the rest too."""
    for model, seed in itertools.product(tables.TITLES, range(args.seeds)):
        run = Run(data, model, seed, args.results)
        result = run.result()
        if model in args.models and (args.again or not result):
            result = run.measure(args.peers)
            metrics = ", ".join(f"{name} {value:.4f}" for name, value in result.items())
            print(f"{data.name}, {model}, seed {seed}: {metrics}", file=sys.stderr, flush=True)
        if result:
            yield {"set": data.name, "model": model} | result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, metavar="DATA")
    add_options(parser)
    parser.add_argument("--only", nargs="+", metavar="SET", help="the sets to run and show")
    parser.add_argument(
        "--models", nargs="*", default=tables.TITLES, choices=tables.TITLES, help="those to run"
    )
    parser.add_argument("--seeds", type=int, default=3, help="the number of seeds")
    parser.add_argument("--again", action="store_true", help="repeat the stored runs too")
    args = parser.parse_args()

    found = {folder: find_sets(folder) for folder in args.folders}
    if empty := [folder for folder, sets in found.items() if not sets]:
        parser.error(f"{empty[0]} has no subfolder that is a public set or has a columns.json.")
    names = [name for sets in found.values() for name in sets]
    if len(set(names)) < len(names):
        parser.error("Two sets have one name, so their results would replace each other.")
    if unknown := set(args.only or ()) - set(names):
        parser.error(f"There is no set {min(unknown)!r}. The sets are {', '.join(names)}.")

    for folder, sets in found.items():
        chosen = [name for name in sets if name in (args.only or names)]
        results: list[dict[str, Any]] = []
        for name in chosen:
            with tempfile.TemporaryDirectory() as scratch:
                results.extend(
                    results_of(DataSet.split(folder / name, sets[name], Path(scratch)), args)
                )
        if chosen:
            text = tables.markdown(pd.DataFrame(results), chosen, args.seeds)
            print(f"{folder}, means over {args.seeds} seeds:\n\n{text}\n", flush=True)


if __name__ == "__main__":
    main()
