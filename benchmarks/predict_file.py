"""`fwfm predict` on CSV files of 39 string fields, against `encode` plus `model.predict`."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv

import fwfm_keras as fk
from benchmarks.tokens import as_tokens
from benchmarks.workload import WORKLOADS

MILLION = 1_000_000

# The process reports its own peak, since the one from `wait4` includes this parent's memory.
COMMAND = """
import atexit, re, sys
from fwfm_cli.main import main
peak = lambda: re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
atexit.register(lambda: print(peak(), file=sys.stderr))
main()
"""


def write_csv(table: pa.Table, copies: int, path: Path) -> Path:
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    pyarrow.csv.write_csv(pa.concat_tables([table] * copies), path, options)
    return path


def run_command(model: Path, file: Path) -> tuple[float, float]:
    """The whole command's seconds, and its peak memory in MB."""
    start = time.perf_counter()
    result = subprocess.run(
        [sys.executable, "-c", COMMAND, "predict", model, file],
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
    frame = pd.DataFrame(as_tokens(workload.draw(MILLION)[0]))
    table = pa.table(frame)
    encoder = fk.FieldEncoder(dict.fromkeys(frame, fk.Categorical()))
    encoder.adapt(table)
    model = fk.models.FwFM(encoder.layout, workload.embedding_dim)

    model.predict(encoder.encode(table[:10_000]), batch_size=workload.batch_size, verbose=0)
    for name, data in (("DataFrame", frame), ("Arrow table", table)):
        start = time.perf_counter()
        model.predict(encoder.encode([data, data]), batch_size=workload.batch_size, verbose=0)
        print(f"in memory, {name}: {2 * MILLION / (time.perf_counter() - start):,.0f} rows/s")

    with tempfile.TemporaryDirectory() as folder:
        export, file = fk.export(model, encoder, Path(folder, "model")), Path(folder, "rows.csv")
        start_up, memory = run_command(export, write_csv(table[:1], 1, file))
        print(f"1 row: {start_up:.1f} s, {memory:,.0f} MB")
        for millions in args.millions:
            seconds, memory = run_command(export, write_csv(table, millions, file))
            rows = millions * MILLION
            print(
                f"{rows:,} rows: {seconds:.1f} s, {memory:,.0f} MB, {rows / seconds:,.0f} rows/s "
                f"({rows / (seconds - start_up):,.0f} without the time for 1 row)"
            )


if __name__ == "__main__":
    main()
