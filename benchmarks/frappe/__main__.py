"""The test AUC of each configuration here, as the mean of several seeds."""

import argparse
from pathlib import Path

import numpy as np

import fwfm_keras as fk
from benchmarks import frappe

# The BARS leaderboard of 2024-11-08. DeepFwFM has no entry, and is held to xDeepFM's.
RECORDS = {
    **{"LR": 0.9356, "FM": 0.9671, "AFM": 0.9697, "HOFM": 0.9742, "FmFM": 0.9749},
    **{"FwFM": 0.9776, "FFM": 0.9786, "NFM": 0.9804, "WideDeep": 0.9841, "DeepFM": 0.9842},
    **{"xDeepFM": 0.9845, "DeepFwFM": 0.9845, "best": 0.9861},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", default=RECORDS)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()

    train, validation, test = frappe.encode(frappe.load("LR", args.folder))
    print("| | parameters | validation AUC | test AUC | spread | test log loss | record |")
    print("|---" * 7 + "|")
    for name in args.only:
        runs = []
        for seed in range(args.seeds):
            config = frappe.load(name, args.folder, train={"seed": seed})
            trained = fk.training.fit(config, train, validation, progress=False)
            tested = fk.training.evaluate(trained.model, test)
            runs.append((trained.metrics["auc"], tested["auc"], tested["log_loss"]))
        chosen_on, auc, log_loss = np.mean(runs, axis=0)
        figures = (chosen_on, auc, np.ptp(runs, axis=0)[1], log_loss, RECORDS[name])
        cells = (name, f"{trained.model.count_params():,}", *(f"{x:.4f}" for x in figures))
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
