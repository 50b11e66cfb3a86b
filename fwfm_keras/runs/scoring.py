"""One model's pass over labelled rows: its scores, and whether it has learned those rows."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa

from fwfm_keras.analysis.observations import counting_for
from fwfm_keras.data import Columns, reservoir
from fwfm_keras.data.fingerprints import fingerprints
from fwfm_keras.data.seen import Seen
from fwfm_keras.data.tensors import in_tables
from fwfm_keras.errors import InputError
from fwfm_keras.fields import FieldEncoder
from fwfm_keras.serving import Served
from fwfm_keras.serving.coverage import SAMPLE_ROWS
from fwfm_keras.store import Lineage, files
from fwfm_keras.store.lineage import DataFile


@dataclasses.dataclass(frozen=True)
class Contender:
    """A model to measure, and what is known about the rows that made it.

    Attributes:
        columns: the columns that it reads from the rows. They may lack those of its bias fields.
        predict: returns the scores of each of the model's outputs, by the output's name.
        outputs: for each label of the rows that the model predicts, its output's name.
        seen_label: the rows' label that `seen` was recorded with, if the rows have it.
    """

    version: str
    encoder: FieldEncoder
    columns: Columns
    predict: Callable[[Any], Mapping[str, np.ndarray]]
    outputs: Mapping[str, str]
    misfits: Callable[[pa.Table], list[str]] = lambda rows: []
    seen: Seen | None = None
    seen_label: str | None = None
    lineage: Lineage | None = None

    @classmethod
    def of(cls, served: Served, outputs: Mapping[str, str], has: Callable[[str], bool]) -> Self:
        """`has` says whether the rows have a column."""
        columns = columns_of(served, has)
        with_bias = bool(_bias_fields(served.encoder, columns))
        seen = Seen.of(served.local_path)
        primary = next((label for label, own in outputs.items() if own == served.labels[0]), None)
        return cls(
            str(served.path),
            served.encoder,
            columns,
            functools.partial(served.scores, with_bias=with_bias),
            outputs,
            misfits=served.misfits,
            seen=seen if seen and primary and set(seen.columns) <= set(columns) else None,
            seen_label=primary,
            lineage=served.lineage,
        )

    @property
    def bias(self) -> list[str]:
        """The bias fields that its scores include."""
        return _bias_fields(self.encoder, self.columns)

    def scores(self, label: str, rows: Any) -> np.ndarray:
        return self.predict(rows)[self.outputs[label]]


def columns_of(served: Served, has: Callable[[str], bool]) -> Columns:
    """Returns the columns that serving asks for, and those of bias fields that the rows have."""
    return served.columns | {name: own for name, own in served.bias_columns.items() if has(name)}


def _bias_fields(encoder: FieldEncoder, columns: Columns) -> list[str]:
    present = (own for own in encoder.fitted if set(own.sources) <= set(columns))
    return [own.name for own in present if own.field.is_bias]


@dataclasses.dataclass(frozen=True)
class Scored:
    """What one pass found.

    Attributes:
        model: the model that scored the rows.
        scores: for each label that it predicts, its score for each row.
        kept: some columns of every row.
        keys: a hash of each row's fields, if those were asked for.
        sample: all the columns of a random sample.
        learned: the fraction of the rows that the model has learned from, if that is known.
    """

    model: Contender
    scores: dict[str, np.ndarray]
    kept: pa.Table
    keys: np.ndarray | None
    sample: pa.Table
    learned: float | None

    def unfairness(self, paths: Sequence[str], counts_rows: bool) -> list[str]:
        """Says so if the model has learned from the rows, which came from these files."""
        version, lineage = self.model.version, self.model.lineage
        if self.learned:
            return [
                f"{version} has learned from about {max(self.learned, 0.01):.0%} of these rows, "
                "so its metrics are unfairly good. Measure it on newer rows."
            ]
        # Only the files can tell if there is no record of the rows, or if the rows are totals,
        # whose values come again in every file.
        if lineage and (self.learned is None or counts_rows):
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
    keep: Sequence[str],
    with_keys: bool = False,
) -> Scored:
    """Scores each row once, for all the labels."""
    scores, kept, keys = [], [], []
    hashes: list[np.ndarray] = []

    def scored() -> Iterator[pa.RecordBatch]:
        for table in in_tables(batches):
            scores.append(model.predict(table))
            for batch in table.to_batches():
                kept.append(batch.select(list(dict.fromkeys(keep))))
                if with_keys:
                    keys.append(fingerprints(batch, model.columns))
                if model.seen and (label := model.seen_label):
                    hashes.extend(model.seen.hashes(b, label) for b in counting_for(label, [batch]))
                yield batch

    sample, total = reservoir(scored(), SAMPLE_ROWS)
    if not total:
        raise InputError("There are no rows to measure.")
    return Scored(
        model,
        {
            label: np.concatenate([piece[output] for piece in scores], dtype=np.float64)
            for label, output in model.outputs.items()
        },
        pa.Table.from_batches(kept),
        np.concatenate(keys) if with_keys else None,
        sample,
        model.seen.fraction(np.concatenate(hashes)) if model.seen else None,
    )
