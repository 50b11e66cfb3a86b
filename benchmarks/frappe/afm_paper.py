"""The AFM paper's setting: labels -1 and 1, width 256, a start from FM, clipped predictions."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import fwfm_keras as fk
from benchmarks import frappe
from fwfm_keras.training import Rows, Trained

MODEL = {"embedding_dim": 256, "task": "regression"}
TRAIN = {"oov_rate": 0, "batch_size": 2048, "patience": 2}
FM = {"model": MODEL, "train": TRAIN | {"learning_rate": 0.02, "l2": 1e-5, "epochs": 25}}
AFM = {
    "model": MODEL | {"attention_l2": 1e-4},
    "train": TRAIN | {"learning_rate": 0.009, "l2": 6e-6, "epochs": 5},
}


def clipped_rmse(trained: Trained, rows: Rows) -> float:
    batch = next(rows.batches(len(rows)))
    scores = trained.model.predict(batch.inputs, batch_size=2048, verbose=0).ravel()
    return float(np.sqrt(np.mean((scores.clip(-1, 1) - batch.labels) ** 2)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    source = parser.parse_args().folder
    with tempfile.TemporaryDirectory() as folder:
        for split in ("train", "validation", "test"):
            rows = pd.read_csv(source / f"{split}.csv.gz", dtype=str, keep_default_na=False)
            rows.replace({"label": {"0": "-1"}}).to_csv(f"{folder}/{split}.csv.gz", index=False)
        fm_config = frappe.load("FM", Path(folder), **FM)
        afm_config = frappe.load("AFM", Path(folder), **AFM)
        train, validation, test = frappe.encode(fm_config)

    fm = fk.training.fit(fm_config, train, validation, progress=False)
    model = afm_config.model.build(train.encoder.layout)
    fk.models.copy_embeddings(model, source=fm.model)
    afm = fk.training.fit(afm_config, train, validation, model=model, progress=False)
    for name, trained in (("FM", fm), ("AFM", afm)):
        errors = [clipped_rmse(trained, rows) for rows in (validation, test)]
        print(f"{name}: validation RMSE {errors[0]:.4f}, test RMSE {errors[1]:.4f}")


if __name__ == "__main__":
    main()
