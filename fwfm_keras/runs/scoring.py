"""One model's pass over labelled rows: its scores, and whether it has learned those rows."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa

from fwfm_keras.data import reservoir
from fwfm_keras.data.fingerprints import fingerprints
from fwfm_keras.data.seen import Seen
from fwfm_keras.data.tensors import in_tables
from fwfm_keras.errors import InputError
from fwfm_keras.fields import FieldEncoder
from fwfm_keras.serving import Served
from fwfm_keras.serving.coverage import SAMPLE_ROWS
from fwfm_keras.store import Lineage, files
from fwfm_keras.store.lineage import DataFile

POSITION = "\0position"  # No file has a column of this name.


@dataclasses.dataclass(frozen=True)
class Contender:
    """A model to measure, and what is known about the rows that made it."""

    version: str
    encoder: FieldEncoder
    predict: Callable[[Any], np.ndarray]
    misfits: Callable[[pa.Table], list[str]] = lambda rows: []
    seen: Seen | None = None
    lineage: Lineage | None = None

    @classmethod
    def of(cls, served: Served) -> Self:
        records = Seen.of(served.local_path), served.lineage
        return cls(str(served.path), served.encoder, served.predict, served.misfits, *records)


@dataclasses.dataclass(frozen=True)
class Scored:
    """What one pass found.

    Attributes:
        model: the model that scored the rows.
        scores: its score for each row.
        kept: some columns of every row.
        keys: a hash of each row's fields, if those were asked for.
        sample: all the columns of a random sample, with each row's `POSITION`.
        learned: the fraction of the rows that the model has learned from, if that is known.
    """

    model: Contender
    scores: np.ndarray
    kept: pa.Table
    keys: np.ndarray | None
    sample: pa.Table
    learned: float | None

    def unfairness(self, paths: Sequence[str]) -> list[str]:
        """Says so if the model has learned from the rows, which came from these files."""
        version, lineage = self.model.version, self.model.lineage
        if self.learned:
            return [
                f"{version} has learned from about {max(self.learned, 0.01):.0%} of these rows, "
                "so its metrics are unfairly good. Measure it on newer rows."
            ]
        if self.learned is None and lineage:  # It has no record of its rows, but knows its files.
            known = {(file.size, file.digest) for file in lineage.data}
            sizes = {size for size, _ in known}
            for file in (DataFile.at(path) for path in paths if files.info(path).size in sizes):
                if (file.size, file.digest) in known:
                    return [
                        f"{version} was trained or validated on {file.path}, so its metrics may "
                        "be unfairly good. Measure it on newer rows."
                    ]
        return []


def score(
    model: Contender,
    batches: Iterable[pa.RecordBatch],
    label: str,
    keep: Sequence[str] = (),
    with_keys: bool = False,
    sample_rows: int = SAMPLE_ROWS,
) -> Scored:
    scores, kept, keys, hashes = [], [], [], []

    def numbered() -> Iterator[pa.RecordBatch]:
        start = 0
        for table in in_tables(batches):
            scores.append(model.predict(table))
            for batch in table.to_batches():
                kept.append(batch.select(list(dict.fromkeys((label, *keep)))))
                if with_keys:
                    keys.append(fingerprints(batch, model.encoder.columns))
                if model.seen:
                    hashes.append(model.seen.hashes(batch, label))
                yield batch.append_column(POSITION, pa.array(start + np.arange(len(batch))))
                start += len(batch)

    sample, total = reservoir(numbered(), sample_rows)
    if not total:
        raise InputError("There are no rows to measure.")
    return Scored(
        model,
        np.concatenate(scores, dtype=np.float64),
        pa.Table.from_batches(kept),
        np.concatenate(keys) if with_keys else None,
        sample,
        model.seen.fraction(np.concatenate(hashes)) if model.seen else None,
    )
