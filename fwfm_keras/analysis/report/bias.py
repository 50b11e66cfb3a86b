"""Lists what a model has learned about each value of a bias field, such as each position."""

import re
from typing import Any

import keras
import numpy as np
import pandas as pd
import pyarrow as pa

from fwfm_keras.analysis.report.sample import Sample
from fwfm_keras.analysis.report.values import described, is_in
from fwfm_keras.data import to_batches
from fwfm_keras.fields import FIRST_ID, FieldEncoder, Fitted, Part
from fwfm_keras.layers import FieldBias

_MOST_VALUES = 30


def bias_effects(model: keras.Model, encoder: FieldEncoder, sample: Sample) -> dict[str, pd.Series]:
    """Returns, for each bias field, what each of its most frequent values adds to the logit."""
    layout, found = encoder.layout, {}
    layer = next((own for own in model.layers if isinstance(own, FieldBias)), None)
    if layer is None:
        return {}
    for field, part in ((own, part) for own in encoder.fitted for part in own.parts()):
        if part.name not in layout.bias:
            continue
        has_names = field.names_values and not field.has_values
        names, ids, values = (
            _ids(layer, field, part) if has_names else _cells(encoder, field, sample)
        )
        if names:
            inputs = {"ids": np.zeros((len(names), layout.num_slots), np.int32)}
            inputs["values"] = np.zeros_like(inputs["ids"], np.float32)
            slots = layout.slots(part.name)
            inputs["ids"][:, slots], inputs["values"][:, slots] = ids, values
            terms = layer.field_terms(inputs if layout.has_values else inputs["ids"])
            effects = keras.ops.convert_to_numpy(terms)[:, layout.bias.index(part.name)]
            found[part.name] = pd.Series(effects, names).loc[sorted(names, key=_by_number)]
    return found


def _ids(layer: FieldBias, field: Fitted, part: Part) -> tuple[list[str], Any, Any]:
    """Returns the names, ids and values of the ids that training saw most often."""
    counts = keras.ops.convert_to_numpy(layer.counts)[layer.table_layout.rows(part.name), 0]
    ids = np.argsort(-counts, kind="stable")[:_MOST_VALUES]
    ids, labels = ids[counts[ids] > 0], field.labels(part)
    return [labels[n - FIRST_ID] for n in ids], ids[:, None], 1


def _cells(encoder: FieldEncoder, field: Fitted, sample: Sample) -> tuple[list[str], Any, Any]:
    """As `_ids`, for a field whose ids say nothing to a reader. It takes raw values instead."""
    if is_in(sample.rows, field):
        rows = sample.rows
    elif len(field.sources) == 1:
        [column] = field.sources
        cells = to_batches({column: field.samples()}, {column: encoder.columns[column]})
        rows = pa.Table.from_batches(cells)
    else:
        return [], None, None
    texts = pd.Series([described(rows, field, row) for row in range(min(len(rows), 1000))])
    firsts = texts[texts.isin(texts.value_counts().index[:_MOST_VALUES])].drop_duplicates()
    inputs = FieldEncoder.from_fitted([field]).encode(rows.take(firsts.index.to_numpy()))
    ids, values = (inputs["ids"], inputs["values"]) if isinstance(inputs, dict) else (inputs, 1)
    return list(firsts), ids, values


def _by_number(name: str) -> list[float | str]:
    """A sort key that puts "2" before "10"."""
    pieces = re.split(r"((?<!\w)-?\d+\.\d+|(?<!\w)-\d+|\d+)", name)
    return [float(piece) if place % 2 else piece for place, piece in enumerate(pieces)]
