"""Times the metrics, the mutual information, the explanations, the report and `compare`.

    python -m benchmarks.analysis [pairs] [compare]

Each is timed once, on a small and a large input, beside the plain way to do the job or the work
that it cannot avoid.
"""

import argparse
import itertools
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import mutual_info_score, roc_auc_score

import fwfm_keras as fk
from benchmarks.workload import WORKLOADS
from fwfm_keras.runs.comparison import compare

BATCH_ROWS = 2**15
# scikit-learn would take minutes on all 741 pairs, so it gets every 57th, and its time is scaled.
PAIR_STEP = 57


def seconds(function: Callable[..., Any], *arguments: Any, **options: Any) -> float:
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def show(job: str, rows: int, took: float, beside: str = "") -> None:
    print(f"{job:<24}{rows:>10,} rows {took:>8.3f} s   {beside}", flush=True)


def time_pairs(rows: int) -> None:
    """On 39 fields of Criteo's sizes."""
    workload = WORKLOADS["criteo"]
    layout = fk.FieldLayout({f"field_{n}": size for n, size in enumerate(workload.sizes)})
    ids, labels = workload.draw(rows)

    scores = np.random.default_rng(1).random(rows, np.float32)
    beside = f"scikit-learn's AUC alone {seconds(roc_auc_score, labels, scores):.3f} s"
    show("metrics", rows, seconds(fk.analysis.metrics, labels, scores), beside)

    pairs = list(itertools.combinations(ids.T, 2))[::PAIR_STEP]
    plain = sum(seconds(mutual_info_score, labels, a * np.int64(2**31) + b) for a, b in pairs)
    took = seconds(fk.analysis.mutual_information, layout, ids, labels)
    show("mutual_information", rows, took, f"scikit-learn, raw only {plain * PAIR_STEP:.1f} s")

    model = fk.models.FwFM(layout, workload.embedding_dim)
    beside = f"model.predict {seconds(model.predict, ids, workload.batch_size, verbose=0):.3f} s"
    show("pair_strength", rows, seconds(fk.analysis.pair_strength, model, ids), beside)
    # A million rows' contributions take 3 GB, so they are made and dropped a batch at a time.
    batches = np.split(ids, range(BATCH_ROWS, rows, BATCH_ROWS))
    show("explain", rows, sum(seconds(fk.analysis.explain, model, b) for b in batches), beside)


def time_compare(rows: int) -> None:
    """LR, FM and FwFM, two seeds of two epochs, on the generated log of 10 fields."""
    with tempfile.TemporaryDirectory() as folder:
        log = fk.data.generate_clicks(rows)
        log.to_csv(Path(folder, "log.csv"), index=False)
        data = {"train": "log.csv", "label": "click"}
        settings = {"data": data, "fields": fk.data.click_fields(), "train": {"epochs": 2}}
        config = fk.config.parse({"name": "ads", **settings}, folder)
        runs: list[dict[str, Any]] = []
        took = seconds(runs.extend, compare(config, ["LR", "FM", "FwFM"], seeds=2))
        training = sum(run["train_seconds"] for run in runs)
        show("compare", rows, took, f"of which training {training:.1f} s")

        encoder = fk.FieldEncoder(config.fields)
        encoder.adapt(log)
        arguments = Path(folder, "report.html"), fk.models.FwFM(encoder.layout), encoder, log
        show("write_report", rows, seconds(fk.analysis.write_report, *arguments, config=config))


def main() -> None:
    jobs = {"pairs": time_pairs, "compare": time_compare}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(jobs), help="pairs, compare or both")
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 1_000_000])
    options = parser.parse_args()
    for job, rows in itertools.product(options.jobs, options.rows):
        jobs[job](rows)


if __name__ == "__main__":
    main()
