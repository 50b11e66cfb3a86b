"""`adapt` and `encode` on 39 string fields, against one Keras `StringLookup` for each field."""

import argparse
import statistics
import timeit
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import keras
import pandas as pd
import pyarrow as pa

import fwfm_keras as fk
from benchmarks.tokens import as_tokens
from benchmarks.workload import WORKLOADS


def medians(jobs: Sequence[Callable[[], Any]], rounds: int) -> list[float]:
    """Each job's seconds, taken in turns."""
    samples = [[timeit.timeit(job, number=1) for job in jobs] for _ in range(rounds)]
    return [statistics.median(seconds) for seconds in zip(*samples, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=250_000)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()

    ids, _ = WORKLOADS["criteo"].draw(args.rows)
    table = pa.table(as_tokens(ids))
    encoder = fk.FieldEncoder({name: fk.Categorical(min_count=1) for name in table.column_names})
    lookups = {name: keras.layers.StringLookup() for name in table.column_names}

    def adapt(data: Any) -> None:
        encoder.adapt(data)
        _ = encoder.rules  # builds the lookup table, as StringLookup.adapt does

    def by_column(step: Callable[[Any, Any], Any], data: Any) -> None:
        for name, lookup in lookups.items():  # whole columns are StringLookup's fastest way
            step(lookup, data[name].to_numpy())

    steps = {
        "adapt": (keras.layers.StringLookup.adapt, adapt),
        "encode": (keras.layers.StringLookup.__call__, encoder.encode),
    }
    inputs = {"Arrow": table, "Python strings": pd.DataFrame(table.to_pydict(), dtype=object)}
    print("| rows/s | from | StringLookup | ours | ratio |\n|---|---|---|---|---|")
    for step, (theirs, ours) in steps.items():
        for source, data in inputs.items():
            jobs = [partial(by_column, theirs, data), partial(ours, data)]
            base, rate = (args.rows / seconds for seconds in medians(jobs, args.rounds))
            print(f"| {step} | {source} | {base:,.0f} | {rate:,.0f} | {rate / base:.1f}x |")


if __name__ == "__main__":
    main()
