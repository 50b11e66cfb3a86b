"""`adapt`, `encode` and `dataset.map` on 39 fields, against Keras's own lookup layers."""

import argparse
import statistics
import timeit
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import keras
import pandas as pd
import pyarrow as pa
import tensorflow as tf

import fwfm_keras as fk
from benchmarks.tokens import as_tokens
from benchmarks.workload import WORKLOADS


def medians(jobs: Sequence[Callable[[], Any]], rounds: int) -> list[float]:
    """Each job's seconds, taken in turns."""
    samples = [[timeit.timeit(job, number=1) for job in jobs] for _ in range(rounds)]
    return [statistics.median(seconds) for seconds in zip(*samples, strict=True)]


def in_dataset(columns: dict[str, Any], batch: int, rounds: int) -> list[float]:
    """Rows a second in `dataset.map`: for lookup layers, a `FeatureSpace` and the encoder."""
    dataset = tf.data.Dataset.from_tensor_slices(columns).batch(batch).cache()
    is_text = all(spec.dtype == tf.string for spec in dataset.element_spec.values())
    encoder = fk.FieldEncoder({name: fk.Categorical(min_count=1) for name in columns})
    encoder.adapt(dataset)
    feature = keras.utils.FeatureSpace.integer_categorical
    feature = keras.utils.FeatureSpace.string_categorical if is_text else feature
    space = keras.utils.FeatureSpace({name: feature(output_mode="int") for name in columns}, "dict")
    space.adapt(dataset.rebatch(65_536))
    lookups = {name: space.preprocessors[name] for name in columns}

    def look_up(features: dict[str, tf.Tensor]) -> tf.Tensor:
        return tf.stack([lookup(features[name]) for name, lookup in lookups.items()], axis=1)

    def drain(mapped: tf.data.Dataset) -> Callable[[], Any]:
        job = tf.function(lambda: mapped.reduce(0, lambda count, _: count + 1))
        job()  # traces it, and fills the cache
        return job

    steps = (look_up, space, encoder)
    jobs = [drain(dataset.map(step, num_parallel_calls=tf.data.AUTOTUNE)) for step in steps]
    return [len(next(iter(columns.values()))) / seconds for seconds in medians(jobs, rounds)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=250_000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--batch", type=int, default=1024, help="the batch size in dataset.map")
    args = parser.parse_args()
    keras.config.disable_interactive_logging()  # FeatureSpace would put a progress bar in the table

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

    print("\n| rows/s in dataset.map | lookup layers | FeatureSpace | ours |\n|---|---|---|---|")
    strings = {name: table[name].to_numpy() for name in table.column_names}
    integers = dict(zip(table.column_names, ids.T.astype("int64"), strict=True))
    for source, columns in {"strings": strings, "integers": integers}.items():
        rates = in_dataset(columns, args.batch, args.rounds)
        print(f"| {source} | " + " | ".join(f"{rate:,.0f}" for rate in rates) + " |")


if __name__ == "__main__":
    main()
