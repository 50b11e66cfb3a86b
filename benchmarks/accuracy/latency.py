"""Latency of the export's `columns` signature and of CatBoost's `predict`, on raw test rows.

Both models are those that `python -m benchmarks.accuracy` stored for seed 0. A model that is
missing or out of date is trained first.
"""

import argparse
import dataclasses
import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import tensorflow as tf
from sklearn.metrics import log_loss

from benchmarks.accuracy.columns import find_sets
from benchmarks.accuracy.peers import CATBOOST_FILE
from benchmarks.accuracy.runs import EXPORT_FOLDER, OURS, DataSet, Run, add_options, run_module
from benchmarks.serving import Request, by_run, direct
from benchmarks.timing import latencies, slices
from fwfm_keras.serving import SessionModel
from fwfm_keras.store.model_store import find_version

SIZES = (1, 1000)


def raw_values(model: SessionModel, rows: pd.DataFrame) -> Request:
    """The columns of text in the types that the signature takes: strings or float32."""
    return {
        name: rows[name].to_numpy(object)
        if tensor.dtype == tf.string.as_datatype_enum
        else pd.to_numeric(rows[name]).to_numpy(np.float32)
        for name, tensor in model.signatures["columns"].inputs.items()
    }


def measure(data: DataSet, args: argparse.Namespace) -> None:
    ours, theirs = (Run(data, model, 0, args.results) for model in (OURS, "catboost"))
    result, _ = (run.result() or run.measure(args.peers) for run in (ours, theirs))
    text, labels = dataclasses.replace(data.columns, numbers=(), unused=()).read(data.test)
    version = Path(find_version(ours.folder / EXPORT_FOLDER))
    catboost = theirs.folder / CATBOOST_FILE
    with SessionModel(version) as model:
        values = raw_values(model, text)
        # Values in a wrong form would be out-of-vocabulary, and might be scored faster.
        loss = log_loss(labels, model.run("columns", values)["outputs"].ravel())
        np.testing.assert_allclose(loss, result["log_loss"], rtol=1e-3)
        for size in SIZES:
            requests = [
                {name: column[part] for name, column in values.items()}
                for part in slices(len(text), size)
            ]
            figures = [
                latencies([prepare(model, "columns", requests)], args.seconds)[0]
                for prepare in (direct, by_run)
            ]
            arguments = [catboost, data.columns.to_json(), data.test, size, args.seconds]
            output = run_module(args.peers, "benchmarks.accuracy.catboost_latency", *arguments)
            cells = [f"{p50:.3f} / {p99:.3f}" for p50, p99 in (*figures, json.loads(output))]
            print(f"| {data.name} | {size:,} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="DATA")
    add_options(parser)
    parser.add_argument("--only", nargs="+", default=["criteo", "frappe"], metavar="SET")
    parser.add_argument("--seconds", type=float, default=2.0, help="the least time for a timing")
    args = parser.parse_args()
    sets = find_sets(args.folder)
    if unknown := set(args.only) - set(sets):
        parser.error(f"{args.folder} has no set {min(unknown)!r}.")
    print("| ms, p50 / p99 | Rows | The export | Through `Session.run` | CatBoost's `predict` |")
    print("|---|--:|--:|--:|--:|")
    for name in args.only:
        with tempfile.TemporaryDirectory() as scratch:
            measure(DataSet.split(args.folder / name, sets[name], Path(scratch)), args)


if __name__ == "__main__":
    main()
