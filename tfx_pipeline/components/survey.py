"""What ExampleGen notes about a file's rows while it converts them."""

import math
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fwfm_keras.config import Config
from fwfm_keras.data import VectorColumn
from fwfm_keras.data.seen import RowSample, sample_rows
from fwfm_keras.training.moments import Moments
from tfx_pipeline.gates.scores import predicts_rates
from tfx_pipeline.state.contents import Piece
from tfx_pipeline.state.source import File

# The size of the sample by which a file's rows are recognised in another file.
_SAMPLE_ROWS = 2048


class Survey:
    """Sees each batch go by, and then describes them all as a `Piece`."""

    def __init__(self, config: Config) -> None:
        self._config, self._columns = config, config.columns
        self._sample, self._labels = RowSample(), dict.fromkeys(config.data.labels, Moments())
        self._has_converted = predicts_rates(config.task)
        self._lengths: dict[str, set[int]] = {
            name: set() for name, kind in self._columns.items() if isinstance(kind, VectorColumn)
        }

    def note(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        data = self._config.data
        sample = sample_rows([batch], self._columns, data.label, _SAMPLE_ROWS)
        self._sample = self._sample.merged(sample, size=_SAMPLE_ROWS)
        weights = batch[data.weighted_by].to_numpy() if data.weighted_by else None
        labels = {name: batch[name].to_numpy() for name in data.labels}
        self._labels = {name: own.plus(labels[name], weights) for name, own in self._labels.items()}
        _, *later = labels.values()
        self._has_converted &= bool(np.all(np.nansum(later, axis=0) > 0))
        for name, lengths in self._lengths.items():
            lengths.update(pc.list_value_length(batch[name]).unique().to_pylist())
        return batch

    def piece(self, file: File, split: str, shards: Mapping[str, int]) -> Piece:
        first = self._labels[self._config.data.label]
        return Piece(
            file=file,
            split=split,
            rows=observations(self._config, first),
            examples=sum(shards.values()),
            is_mixed=first.varies,
            has_converted=self._has_converted,
            labels=self._labels,
            lengths={name: sorted(own - {0}) for name, own in self._lengths.items()},
            shards=list(shards),
            sample=self._sample,
        )


def observations(config: Config, label: Moments) -> int:
    """Returns the number of a label's rows, as the expanded log would have them."""
    return math.ceil(round(label.weight, 3)) if config.data.counts_rows else label.rows
