"""Peak memory on long lists: python -m benchmarks.lists

Each step runs in a process of its own, on 20,000 lists of 2,000 items.
"""

import resource
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

import fwfm_keras as fk

ROWS, ITEMS = 20_000, 2000
FIELDS = {"history": fk.MultiCategorical(), "site": fk.Categorical()}
STEPS = ("write", "adapt", "encode", "adapt on a DataFrame", "train on Parquet", "train on CSV")


def write(folder: Path) -> None:
    random = np.random.default_rng(0)
    items = random.integers(100_000, size=ROWS * ITEMS)
    history = pa.ListArray.from_arrays(np.arange(ROWS + 1) * ITEMS, items)
    columns = {"site": random.integers(9, size=ROWS), "click": random.integers(2, size=ROWS)}
    table = pa.table({"history": history, **columns})
    pq.write_table(table, folder / "Parquet")
    kinds = fk.FieldEncoder(FIELDS).columns
    kinds["click"] = "token"
    pyarrow.csv.write_csv(pa.Table.from_batches(fk.data.to_batches(table, kinds)), folder / "CSV")


def run(step: str, folder: Path) -> None:
    encoder = fk.FieldEncoder(FIELDS)
    if step == "write":
        write(folder)
    elif step == "adapt":
        encoder.adapt(fk.data.read(folder / "Parquet", encoder.columns))
        encoder.save(folder / "encoder.json")
    elif step == "encode":
        encoder = fk.FieldEncoder.load(folder / "encoder.json")
        encoder.encode(fk.data.read(folder / "Parquet", encoder.columns))
    elif step == "adapt on a DataFrame":
        items = np.random.default_rng(0).integers(100_000, size=(ROWS, ITEMS))
        encoder.adapt(pd.DataFrame({"history": list(items), "site": 0}))
    else:
        data = {"train": str(folder / step.split()[-1]), "label": "click"}
        config = fk.config.parse({"name": "lists", "data": data, "fields": FIELDS})
        fk.train(config, folder / step, progress=False)


if __name__ == "__main__":
    if sys.argv[1:]:
        with warnings.catch_warnings(action="ignore"):
            run(sys.argv[1], Path(sys.argv[2]))
        usage = resource.getrusage(resource.RUSAGE_SELF)
        print(f"{sys.argv[1]}: {usage.ru_maxrss / 2**20:.2f} GiB, {usage.ru_utime:.0f} CPU seconds")
    else:
        with tempfile.TemporaryDirectory() as scratch:
            for name in STEPS:
                subprocess.run([sys.executable, "-m", __spec__.name, name, scratch], check=True)
