"""libffm's `ffm-train`, by its own clock, which leaves out reading the file."""

import os
import subprocess
import tempfile

import numpy as np

from benchmarks.workload import Workload

ROWS, EPOCHS = 100_000, 4


def rows_per_second(workload: Workload) -> float:
    ids, labels = workload.draw(ROWS)
    features = ids + np.cumsum((0, *workload.sizes[:-1]))
    line = " ".join(["%d", *(f"{field}:%d:1" for field in range(len(workload.sizes)))])
    options = ["-k", workload.ffm_dim, "-t", EPOCHS, "-s", os.cpu_count()]
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(f"{folder}/train.ffm", np.column_stack([labels, features]), line)
        command = ["ffm-train", *map(str, options), "train.ffm", os.devnull]
        output = subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout
    return ROWS * EPOCHS / float(output.split()[-1])
