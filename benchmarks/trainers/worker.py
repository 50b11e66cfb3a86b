"""The loop that each library's process runs: build a model, then time it whenever asked."""

import functools
import json
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout

import numpy as np

from benchmarks.workload import WORKLOADS, Workload

Run = Callable[[np.ndarray, np.ndarray], object]
Build = Callable[[str, Workload], tuple[Run, Run] | None]


@functools.cache
def _drawn(workload: Workload) -> tuple[np.ndarray, np.ndarray]:
    return workload.draw(2**19)


def serve(build: Build) -> None:
    """Answer one JSON line for each one read. `build` gives a model's train and predict calls."""
    for line in sys.stdin:
        request = json.loads(line)
        workload = WORKLOADS[request["workload"]]
        with redirect_stdout(sys.stderr):
            if request["do"] == "build":
                runs = build(request["preset"], workload)
                answer: float = runs is not None
            else:
                assert runs is not None
                rows = request["steps"] * workload.batch_size
                ids, labels = (np.resize(a, (rows, *a.shape[1:])) for a in _drawn(workload))
                start = time.perf_counter()
                runs[request["do"] == "predict"](ids, labels)
                answer = time.perf_counter() - start
        print(json.dumps(answer), flush=True)
