"""Rows that are encoded once, and then serve many trainings, with fewer fields or tokens too."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from fwfm_keras import training
from fwfm_keras.config import Config
from fwfm_keras.fields import Field, FieldEncoder
from fwfm_keras.fields.base import FIRST_ID, UNSEEN, Fitted
from fwfm_keras.training import Rows
from fwfm_keras.training.counted import adapted
from fwfm_keras.training.scoring import BATCH_SIZE

Read = Callable[[Literal["train", "validation"]], Iterable[pa.RecordBatch]]


def encode(config: Config, read: Read, encoder: FieldEncoder | None = None) -> tuple[Rows, Rows]:
    """Returns the training and the validation rows. Without an encoder, it adapts a new one."""
    encoder = adapted(config, read("train")) if encoder is None else encoder
    train = training.Rows(config, encoder, read("train"), training=True)
    return train, training.Rows(config, encoder.for_serving(), read("validation"))


@dataclasses.dataclass
class Encoded:
    """The training and the validation rows, as a configuration's own fields encode them."""

    train: Rows
    validation: Rows

    def narrowed(self, fields: Mapping[str, Field]) -> tuple[Rows, Rows]:
        """Returns the rows that `encode` would give for other fields, without encoding any.

        Fields may be left out, and a categorical one may have a higher `min_count`.
        """
        whole = self.train.encoder
        if fields == whole.fields:
            return self.train, self.validation
        kept = [self._cut(old, fields[old.name]) for old in whole.fitted if old.name in fields]
        encoder, places = FieldEncoder.from_fitted(kept), whole.slots
        columns, layout = np.concatenate([places[field.name] for field in kept]), encoder.layout
        sizes = np.repeat(layout.sizes, layout.lengths)

        def narrow(inputs: Any) -> Any:
            ids = _ids(inputs).take(columns, axis=1)
            ids[ids >= sizes] = UNSEEN  # A vocabulary has its rarest tokens last.
            if not layout.has_values:
                return ids
            return {"ids": ids, "values": inputs["values"].take(columns, axis=1)}

        return self.train.viewed(encoder, narrow), self.validation.viewed(encoder, narrow)

    @functools.cached_property
    def token_counts(self) -> dict[str, np.ndarray]:
        """For each categorical field, how many training rows have each token of its vocabulary.

        A shared vocabulary is left out, because it has counted several fields.
        """
        encoder, places = self.train.encoder, self.train.encoder.slots
        shared = {*encoder.layout.shared, *encoder.layout.shared.values()}
        counts = {
            field.name: np.zeros(FIRST_ID + len(field.vocabulary()))
            for field in encoder.fitted
            if field.field.kind == "categorical" and field.name not in shared
        }
        for batch in self.train.batches(16 * BATCH_SIZE):
            observations: Any = batch.weights if self.train.counts_rows else 1
            for name, own in counts.items():
                np.add.at(own, _ids(batch.inputs)[:, places[name][0]], observations)
        return {name: own[FIRST_ID:].round(2) for name, own in counts.items()}

    def _cut(self, old: Fitted, field: Any) -> Fitted:
        if field == old.field:
            return old
        size = int(np.sum(self.token_counts[old.name] >= field.min_count))
        return old.model_copy(update={"field": field, "tokens": old.vocabulary()[:size]})


def _ids(inputs: Any) -> np.ndarray:
    return inputs["ids"] if isinstance(inputs, dict) else inputs
