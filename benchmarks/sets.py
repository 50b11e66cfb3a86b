"""The public data sets, each as a training file and a test file."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd

LABELS = {"criteo": "label", "avazu": "click", "adult": "high_income", "movietweetings": "liked"}
LABELS |= {"movielens": "liked", "frappe": "label", "libffm": "label", "libsvm": "label"}
# These come as one text file. The first lines train, and the rest are the test rows.
_TRAINING_ROWS = {"criteo": 16_000, "avazu": 20_000, "adult": 26_000, "movietweetings": 90_000}
_NO_HEADER = ("criteo", "libffm", "libsvm")


def files(name: str, source: Path, folder: Path, sampled: bool = False) -> tuple[Path, Path]:
    """The set's training and test files. One that comes whole is split into `folder`.

    With `sampled`, MovieLens has a random 400,000 and 100,000 rows, not 90% and 10% of them all.
    """
    if any(source.glob("train.*")):
        folder = source
    elif name == "movielens":
        rows = pd.read_parquet(source / "ratings.parquet")
        if sampled:
            rows, held = rows.sample(500_000, random_state=0), np.arange(500_000) >= 400_000
        else:
            held = np.random.default_rng(0).random(len(rows)) < 0.1
        rows[~held].to_parquet(folder / "train.parquet", index=False)
        rows[held].to_parquet(folder / "test.parquet", index=False)
    elif cut := _TRAINING_ROWS.get(name):
        header, lines = read_lines(name, next(source.glob("*.gz")))
        (folder / "train.txt").write_bytes(b"".join(header + lines[:cut]))
        (folder / "test.txt").write_bytes(b"".join(header + lines[cut:]))
    else:
        raise FileNotFoundError(f"{source} has no training file, such as train.csv.")
    train = next(folder.glob("train.*"))
    return train, train.with_name(train.name.replace("train", "test"))


def read_lines(name: str, path: Path) -> tuple[list[bytes], list[bytes]]:
    """A text file's header, which may be empty, and its other lines."""
    text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    lines, start = text.splitlines(True), name not in _NO_HEADER
    return lines[:start], lines[start:]
