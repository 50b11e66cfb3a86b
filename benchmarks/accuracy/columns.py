"""What each column of a set means, and the rows as the peers get them."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import pandas as pd

from benchmarks.sets import LABELS


@dataclasses.dataclass(frozen=True)
class Columns:
    """The roles of a set's columns. Every column that is not named here holds ids.

    They are declared, so that the peers' input does not depend on what `fwfm init` makes of it.
    `fwfm init` is told only the label.

    Attributes:
        label: the column of 0 and 1 to predict.
        numbers: the quantities, which include Unix times.
        lists: the columns of ids that are joined by `|`.
        unused: the columns that are not features, such as a leak or a session id.
        header: the names of the columns, if the file has none.
        delimiter: the character between the cells of a text file.
    """

    label: str
    numbers: Sequence[str] = ()
    lists: Sequence[str] = ()
    unused: Sequence[str] = ()
    header: Sequence[str] | None = None
    delimiter: str = ","

    def read(self, path: Path) -> tuple[pd.DataFrame, pd.Series]:
        """Returns the features and the labels. Numbers are floats, and the rest is text."""
        if path.suffix == ".parquet":
            rows = pd.read_parquet(path)
        else:
            rows = pd.read_csv(
                path, sep=self.delimiter, names=self.header, dtype=str, keep_default_na=False
            )
        labels = rows.pop(self.label).astype(int)
        rows = rows.drop(columns=list(self.unused)).astype("string").fillna("").astype(object)
        for name in self.numbers:
            rows[name] = pd.to_numeric(rows[name]).astype(float)
        return rows, labels

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls(**json.loads(text))


_CRITEO = [f"c{number}" for number in range(1, 40)]
_ADULT = ["age", "fnlwgt", "education_num", "capital_gain", "capital_loss", "hours_per_week"]
_PUBLIC = {
    "criteo": Columns(LABELS["criteo"], _CRITEO[:13], header=["label", *_CRITEO], delimiter="\t"),
    "avazu": Columns(LABELS["avazu"]),
    "frappe": Columns(LABELS["frappe"]),
    "movielens": Columns(LABELS["movielens"], ["age", "year"], ["genres"], unused=["rating"]),
    "adult": Columns(LABELS["adult"], _ADULT),
    "movietweetings": Columns(LABELS["movietweetings"], ["time", "year"], ["genres"]),
}


def find_sets(folder: Path) -> dict[str, Columns]:
    """The subfolders that are named like a public set or that hold a `columns.json`."""
    public = {name: columns for name, columns in _PUBLIC.items() if (folder / name).is_dir()}
    return public | {
        path.parent.name: Columns.from_json(path.read_text())
        for path in sorted(folder.glob("*/columns.json"))
    }
