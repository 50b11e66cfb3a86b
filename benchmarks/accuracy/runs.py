"""One model on one set with one seed, and its result in the results folder."""

import argparse
import dataclasses
import functools
import hashlib
import importlib.util
import io
import json
import re
import resource
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score

from benchmarks.accuracy.columns import Columns
from benchmarks.accuracy.peers import OUTPUT_FILE
from benchmarks.sets import files

OURS = "fwfm"
EXPORT_FOLDER = "served"
_RESULT_FILE = "result.json"

Result = dict[str, float]


@dataclasses.dataclass(frozen=True)
class DataSet:
    name: str
    columns: Columns
    train: Path
    test: Path

    @classmethod
    def split(cls, source: Path, columns: Columns, scratch: Path) -> Self:
        """The set in the folder `source`. One that comes whole is split into `scratch`."""
        return cls(source.name, columns, *files(source.name, source, scratch, sampled=True))

    @functools.cached_property
    def digest(self) -> str:
        contents = [self.train.read_bytes(), self.test.read_bytes()]
        return _digest([self.columns.to_json().encode(), *contents])


@dataclasses.dataclass(frozen=True)
class Run:
    data: DataSet
    model: str
    seed: int
    results: Path

    @property
    def folder(self) -> Path:
        return self.results / self.data.name / f"{self.model}-{self.seed}"

    @property
    def inputs(self) -> str:
        """A digest of the rows and, for our model, of the package's source."""
        return self.data.digest + (_source_digest() if self.model == OURS else "")

    def result(self) -> Result | None:
        """The stored result, unless it is missing or out of date."""
        if not (self.folder / _RESULT_FILE).exists():
            return None
        stored = json.loads((self.folder / _RESULT_FILE).read_text())
        return stored if stored.pop("inputs") == self.inputs else None

    def measure(self, peers_python: str) -> Result:
        """Trains the model, scores the test rows and stores the result."""
        if self.folder.exists():
            shutil.rmtree(self.folder)
        self.folder.mkdir(parents=True)
        inputs = self.inputs
        predictions, times = self._ours() if self.model == OURS else self._peer(peers_python)
        labels = self.data.columns.read(self.data.test)[1]
        result = times | {
            "auc": float(roc_auc_score(labels, predictions)),
            "log_loss": float(log_loss(labels, predictions)),
            "calibration": float(predictions.mean() / labels.mean()),
        }
        (self.folder / _RESULT_FILE).write_text(json.dumps(result | {"inputs": inputs}))
        return result

    def _ours(self) -> tuple[np.ndarray, Result]:
        config, export = self.folder / "model.yaml", self.folder / EXPORT_FOLDER
        start = _children_seconds()
        _fwfm("init", self.data.train, "--label", self.data.columns.label, "--output", config)
        init_seconds = _children_seconds() - start
        text, count = re.subn(r"\bseed: 0\b", f"seed: {self.seed}", config.read_text())
        if count != 1:
            raise ValueError(f"Expected to find `seed: 0` once in {config}.")
        config.write_text(text)
        _fwfm("train", config, "--output", export)
        times = {"seconds": _children_seconds() - start, "init_seconds": init_seconds}
        scores = pd.read_csv(io.StringIO(_fwfm("predict", export, self.data.test)))
        return scores["prediction"].to_numpy(), times

    def _peer(self, python: str) -> tuple[np.ndarray, Result]:
        data = self.data
        arguments = [self.model, data.columns.to_json(), data.train, data.test, self.seed]
        run_module(python, "benchmarks.accuracy.peers", *arguments, self.folder)
        with np.load(self.folder / OUTPUT_FILE) as output:
            return output["predictions"], {"seconds": float(output["seconds"])}


def add_options(parser: argparse.ArgumentParser) -> None:
    """Adds the options that say where the peers and the results are."""
    parser.add_argument(
        "--peers",
        default=sys.executable,
        metavar="PYTHON",
        help="an interpreter that has CatBoost, LightGBM and scikit-learn",
    )
    parser.add_argument(
        "--results", type=Path, default="build/accuracy", help="where the runs are stored"
    )


def run_module(python: str, module: str, *arguments: object) -> str:
    """Returns the module's standard output. Its standard error is shown only if it fails."""
    command = [python, "-m", module, *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True)
    if process.returncode:
        raise SystemExit(f"{' '.join(command)} failed:\n{process.stderr}")
    return process.stdout


def _fwfm(*arguments: object) -> str:
    return run_module(sys.executable, "fwfm_keras", *arguments)


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _source_digest() -> str:
    spec = importlib.util.find_spec("fwfm_keras")  # An import would load TensorFlow.
    if not spec or not spec.origin:
        raise SystemExit("fwfm_keras is not installed.")
    package = Path(spec.origin).parent
    return _digest(path.read_bytes() for path in sorted(package.rglob("*.py")))


def _digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()
