"""The README's first commands, on the installed package. `make test-install` runs this script."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

import fwfm_keras as fk

assert Path(fk.__file__).is_relative_to(sys.prefix), f"{fk.__file__} is not an installed copy."

with tempfile.TemporaryDirectory() as name:
    folder, program = Path(name), Path(sys.executable).with_name("fwfm")
    new = fk.data.generate_clicks(2000, seed=1)
    new.drop(columns="click").to_csv(folder / "new.csv", index=False)
    fk.data.generate_clicks(10_000).to_csv(folder / "clicks.csv", index=False)
    for command in (
        "init clicks.csv --label click --output ads.yaml",
        "train ads.yaml",
        "predict saved_models/ads new.csv",
    ):
        with open(folder / "output", "w") as output:
            subprocess.run([program, *command.split()], cwd=folder, stdout=output, check=True)
    auc = fk.analysis.metrics(new["click"], pd.read_csv(folder / "output")["prediction"])["auc"]
    assert auc > 0.7, f"The AUC is only {auc:.3f}."
    assert (folder / "saved_models/ads/reports/1.html").exists()
print(f"The wheel works on Python {sys.version.split()[0]}: AUC {auc:.3f} on new rows.")
