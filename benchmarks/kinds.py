"""What one more field of each kind costs, from `adapt` to the export: python -m benchmarks.kinds

Each row of the result is an FwFM of eight categorical fields, with the named field added.
"""

import argparse
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import fwfm_keras as fk
from benchmarks.timing import latencies
from fwfm_keras.data.tensors import to_tensor

SMALL, LARGE, REQUEST = 1000, 100_000, 1000
BATCH, STEPS, HISTORY = 1024, 32, 20
SIZES = {"ad": 20_000, "user": 20_000, "site": 500} | {f"f{n}": 10 * 3**n for n in range(5)}
CASES: dict[str, dict[str, fk.fields.Kind]] = {
    "none": {},
    "bias": {"position": fk.Categorical(bias=True)},
    "number as spline and token": {"price": fk.Spline(), "id": fk.Categorical(column="price")},
    "cross": {"site_ad": fk.Cross(("site", "ad"), min_count=2)},
    "hashed cross": {"site_ad": fk.Cross(("site", "ad"), buckets=100_000)},
    "list of 20, shared": {"history": fk.MultiCategorical(share="ad")},
    "list of 20, attention": {"history": fk.MultiCategorical(share="ad", pooling="attention")},
    "list of 20, hashed": {"history": fk.MultiCategorical(buckets=100_000)},
    "vector of 64": {"short": fk.Vector()},
    "vector of 768": {"long": fk.Vector()},
}
HEADINGS = (
    "Added field",
    f"`adapt`, {SMALL:,} / {LARGE:,} rows (ms)",
    "`encode`, the same (ms)",
    "`fit` (rows/s)",
    f"`columns`, 1 / {REQUEST:,} rows (ms)",
)


def generate() -> pa.Table:
    random = np.random.default_rng(0)

    def tokens(size: int, count: int) -> pa.Array:
        numbers = (size * random.random(count) ** 3).astype(int)  # A few are most of the rows.
        return pc.binary_join_element_wise("id", pa.array(numbers).cast(pa.string()), "-")

    def lists(items: Any) -> pa.Array:
        return pa.FixedSizeListArray.from_arrays(items, len(items) // LARGE)

    columns = {name: tokens(size, LARGE) for name, size in (SIZES | {"position": 8}).items()}
    columns["history"] = lists(tokens(SIZES["ad"], LARGE * HISTORY))
    columns["price"] = random.lognormal(size=LARGE).round(2)
    for name, size in (("short", 64), ("long", 768)):
        columns[name] = lists(random.standard_normal(LARGE * size, np.float32))
    return pa.table(columns)


def seconds(call: Callable[[], Any], repeat: int = 1) -> float:
    return min(timeit.repeat(call, number=1, repeat=repeat))


def measure(fields: dict[str, fk.fields.Kind], table: pa.Table, folder: Path) -> list[str]:
    encoder = fk.FieldEncoder(dict.fromkeys(SIZES, fk.Categorical()) | fields)
    adapting, encoding = [], []
    for rows, repeat in ((table[:SMALL], 3), (table, 1)):
        adapting.append(1000 * seconds(partial(encoder.adapt, rows), repeat))
        encoder.encode(table[:1])  # This builds the lookup table.
        encoding.append(1000 * seconds(partial(encoder.encode, rows), repeat))

    model = fk.models.FwFM(encoder.layout)
    model.compile(fk.optimizers.SparseAdagrad(), "binary_crossentropy")
    inputs, labels = encoder.encode(table[: BATCH * STEPS]), np.arange(BATCH * STEPS) % 2
    fit = partial(model.fit, inputs, labels, batch_size=BATCH, verbose=0)
    fit()  # This traces the step.
    throughput = 3 * len(labels) / seconds(partial(fit, epochs=3))

    fk.serving.write_saved_model(model, encoder, folder)
    [batch] = fk.data.to_batches(table[:REQUEST], encoder.serving_columns)
    request = {name: to_tensor(batch[name]).numpy() for name in batch.schema.names}
    with fk.serving.SessionModel(folder) as session:
        requests = ({name: own[:size] for name, own in request.items()} for size in (1, REQUEST))
        calls = [[partial(session.run, "columns", own)] for own in requests]
        serving = [p50 for p50, _ in latencies(calls, seconds=0)]
    return [
        "{:,.0f} / {:,.0f}".format(*adapting),
        "{:,.0f} / {:,.0f}".format(*encoding),
        f"{throughput:,.0f}",
        "{:.2f} / {:.1f}".format(*serving),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"some of {list(CASES)}")
    table = generate()
    print(f"| {' | '.join(HEADINGS)} |\n" + "|---" * len(HEADINGS) + "|")
    for case in parser.parse_args().cases or CASES:
        with tempfile.TemporaryDirectory() as scratch:
            cells = measure(CASES[case], table, Path(scratch, "export"))
        print(f"| {case} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
