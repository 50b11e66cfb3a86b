"""`fwfm init`, `train` and `predict`, unedited, beside a cross-validated logistic regression.

The regression gets the same fields one-hot, and the same rows. Each set is a subfolder of the
folder that you pass; those missing are left out.
"""

import argparse
import io
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.linear_model import LogisticRegressionCV

import fwfm_keras as fk
from benchmarks.sets import LABELS, files


def fwfm(*arguments: object) -> str:
    command = [sys.executable, "-m", "fwfm_keras", *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def one_hot(encoder: fk.FieldEncoder, batches: list[Any]) -> scipy.sparse.csr_matrix:
    inputs, layout = encoder.encode(batches), encoder.layout
    ids = inputs["ids"] if layout.has_values else inputs
    values = inputs["values"] if layout.has_values else np.ones(ids.shape)
    columns = (ids + layout.offsets[layout.slot_fields]).ravel()
    starts = np.arange(len(ids) + 1) * layout.num_slots
    return scipy.sparse.csr_matrix((values.ravel(), columns, starts), (len(ids), layout.num_rows))


def measure(name: str, source: Path, folder: Path) -> tuple[float, float]:
    train, test = files(name, source, folder)
    fwfm("init", train, "--label", LABELS[name], "--output", folder / "model.yaml")
    fwfm("train", folder / "model.yaml", "--output", folder / "served")
    ours = pd.read_csv(io.StringIO(fwfm("predict", folder / "served", test)))["prediction"]

    config = fk.config.load(folder / "model.yaml")
    log, encoder = fk.data.ClickLog(config), fk.FieldEncoder(config.fields)
    splits = [list(log.labelled(path)) for path in (train, test)]
    known, truth = (np.concatenate([b[config.data.label] for b in split]) for split in splits)
    encoder.adapt(splits[0])
    order = np.random.default_rng(0).permutation(len(known))  # The folds are cut in order.
    regression = LogisticRegressionCV(
        Cs=np.geomspace(0.01, 10, 7), cv=3, scoring="neg_log_loss", max_iter=300
    ).fit(one_hot(encoder, splits[0])[order], known[order])
    theirs = regression.predict_proba(one_hot(encoder, splits[1]))[:, 1]
    return fk.analysis.metrics(truth, ours)["auc"], fk.analysis.metrics(truth, theirs)["auc"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", default=LABELS)
    args = parser.parse_args()
    print("| test AUC | FwFM | logistic regression |\n|---|---|---|")
    for name in args.only:
        if (args.folder / name).is_dir():
            with tempfile.TemporaryDirectory() as folder:
                ours, theirs = measure(name, args.folder / name, Path(folder))
            print(f"| {name} | {ours:.4f} | {theirs:.4f} |", flush=True)


if __name__ == "__main__":
    main()
