"""`fwfm train` and `fwfm predict` on CSV files of 39 string fields, against rows in memory."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import yaml

import fwfm_keras as fk
from benchmarks.tokens import as_tokens
from benchmarks.workload import WORKLOADS

MILLION = 1_000_000

# The process reports its own peak, since the one from `wait4` includes this parent's memory.
COMMAND = """
import atexit, re, sys
from fwfm_keras.cli.main import main
peak = lambda: re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
atexit.register(lambda: print(peak(), file=sys.stderr))
main()
"""


def write_csv(table: pa.Table, copies: int, path: Path) -> Path:
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    pyarrow.csv.write_csv(pa.concat_tables([table] * copies), path, options)
    return path


def run_command(*arguments: str | Path) -> tuple[float, float]:
    """The whole command's seconds, and its peak memory in MB."""
    start = time.perf_counter()
    result = subprocess.run(
        [sys.executable, "-c", COMMAND, *arguments],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        check=True,
    )
    return time.perf_counter() - start, int(result.stderr.split()[-1]) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int, nargs="+", default=[1, 2, 10])
    args = parser.parse_args()

    workload = WORKLOADS["criteo"]
    ids, labels = workload.draw(MILLION)
    frame = pd.DataFrame(as_tokens(ids))
    table = pa.table(frame).append_column("click", pa.array(labels))
    # Keeping every token gives each size of file the same vocabulary.
    fields = {name: {"kind": "categorical", "min_count": 1} for name in frame}
    settings = {"name": "a", "data": {"train": "rows.csv", "label": "click"}, "fields": fields}
    settings["train"] = {"epochs": 2}
    encoder = fk.FieldEncoder(fk.config.parse(settings).fields)
    encoder.adapt(table)
    model = fk.models.FwFM(encoder.layout, workload.embedding_dim)
    model.compile(fk.optimizers.SparseAdagrad(), "binary_crossentropy")

    options, ids = {"batch_size": workload.batch_size, "verbose": 0}, encoder.encode(table)
    jobs = {
        "fit": lambda rows: model.fit(ids[rows], labels[rows], **options),
        "encode a DataFrame, predict": lambda rows: model.predict(
            encoder.encode(frame[rows]), **options
        ),
        "encode Arrow, predict": lambda rows: model.predict(encoder.encode(table[rows]), **options),
    }
    for name, job in jobs.items():
        job(slice(workload.batch_size + MILLION % workload.batch_size))
        start = time.perf_counter()
        job(slice(MILLION))
        print(f"in memory, {name}: {MILLION / (time.perf_counter() - start):,.0f} rows/s")

    with tempfile.TemporaryDirectory() as folder:
        config, file, served = (Path(folder, name) for name in ("a.yaml", "rows.csv", "served"))
        config.write_text(yaml.safe_dump(settings))
        for millions in args.millions:
            write_csv(table, millions, file)
            for command in (("train", config, "--output", served), ("predict", served, file)):
                seconds, memory = run_command(*command)
                print(f"{command[0]}, {millions}M rows: {seconds:.1f} s, {memory:,.0f} MB")
            epoch = json.loads(next(served.glob("training/*/training.json")).read_text())[
                "history"
            ][1]
            print(
                f"  second epoch, with validation: {epoch['rows_per_second']:,.0f} rows/s",
                flush=True,
            )


if __name__ == "__main__":
    main()
