"""Measures the model on slices of the data: the rows that have one value in a field."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fwfm_keras.analysis.report.sample import Sample
from fwfm_keras.analysis.report.values import is_in
from fwfm_keras.analysis.slicing import BLANK, by_range
from fwfm_keras.fields import FIRST_ID, MISSING, UNSEEN, FieldEncoder, TargetStats

_VALUES_A_FIELD = 6
_FEWEST_ROWS = 30
_RESERVED = {UNSEEN: "(out-of-vocabulary)", MISSING: BLANK}

# Each slice's name, and whether each row is in it.
_Masks = Iterator[tuple[str, np.ndarray]]


def slices(sample: Sample, encoder: FieldEncoder, fields: Collection[str]) -> list[dict[str, Any]]:
    """Returns metrics for the most frequent values of each field. `gap` is in standard errors."""
    found = []
    for field, masks in _masks(sample, encoder):
        for value, mask in masks if field in fields else ():
            if mask.sum() >= _FEWEST_ROWS:
                values = sample.summary(mask) | sample.metrics(mask)
                gap = (values["predicted"] - values["observed"]) / (values["error"] or np.inf)
                found.append({"field": field, "value": value, "gap": gap, **values})
    return found


def _masks(sample: Sample, encoder: FieldEncoder) -> Iterator[tuple[str, _Masks]]:
    layout, inputs = encoder.layout, sample.inputs
    ids = np.where(inputs["values"] != 0, inputs["ids"], -1) if layout.has_values else inputs
    sliced = set()
    for fitted in encoder.fitted:
        if fitted.name in layout.dense or not is_in(sample.rows, fitted):
            continue
        if fitted.field.column_type == "number":
            if fitted.sources not in sliced:  # All the fields of a column have the same quartiles.
                yield fitted.name, _by_quartile(sample.rows[fitted.sources[0]].to_numpy())
            sliced.add(fitted.sources)
        elif not fitted.names_values:
            cells = [sample.rows[column].cast(pa.string()) for column in fitted.sources]
            yield fitted.name, _by_token(pc.binary_join_element_wise(*cells, ", ").to_numpy())
        else:  # The ids know a list's items, a time's hour, and what is unseen.
            for part in fitted.parts():
                slots = np.flatnonzero(layout.slot_fields == layout.names.index(part.name))
                if isinstance(fitted.field, TargetStats):  # All rows share its second id.
                    slots = slots[:1]
                yield part.name, _by_id(ids[:, slots], fitted.labels(part))


def _by_id(ids: np.ndarray, labels: Any) -> _Masks:
    for n in _commonest(ids[ids >= 0]):
        yield _RESERVED.get(n) or labels[n - FIRST_ID], (ids == n).any(axis=1)


def _by_token(tokens: np.ndarray) -> _Masks:
    for token in _commonest(tokens):
        yield token or BLANK, tokens == token


def _by_quartile(numbers: np.ndarray) -> _Masks:
    for name, rows in by_range(numbers, 4):
        yield name, np.bincount(rows, minlength=len(numbers)) > 0


def _commonest(values: np.ndarray) -> pd.Index:
    return pd.Series(values).value_counts().index[:_VALUES_A_FIELD]
