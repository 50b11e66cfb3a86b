"""Computes the report's field importance, its field-pair tables and its explained rows."""

import contextlib
from collections.abc import Collection
from typing import Any

import keras
import numpy as np
import pandas as pd

from fwfm_keras.analysis import pairs
from fwfm_keras.analysis.evaluation import Estimates
from fwfm_keras.analysis.explanations import explain
from fwfm_keras.analysis.importance import permutation_importance
from fwfm_keras.analysis.information import mutual_information
from fwfm_keras.analysis.report.sample import Sample, predict
from fwfm_keras.analysis.report.values import described, is_in
from fwfm_keras.analysis.rows import take
from fwfm_keras.errors import InputError
from fwfm_keras.fields import FieldEncoder
from fwfm_keras.fields.kinds.target_stats import FittedTargetStats
from fwfm_keras.layout import FieldLayout
from fwfm_keras.models.reference import remembered

INFORMATION, STRENGTH, WEIGHTS = "Mutual information", "Learned strength", "Pair weight"

_MAX_FIELDS = 40
_MAX_PAIR_TERMS = 2**22
_MAX_SHUFFLED_ROWS, _MAX_SHUFFLED_SLOTS = 150_000, 2**22
_DENSE_SLOTS_A_LOOKUP = 8  # A dense vector's numbers cost less than ids do.
_SHOWN_TERMS = 7


def pair_tables(model: keras.Model, layout: FieldLayout, sample: Sample) -> dict[str, pd.DataFrame]:
    """Returns the tables that this model has, limited to the fields of the strongest pairs."""
    tables, names = {}, [name for name in layout.names if name not in layout.bias][:_MAX_FIELDS]
    rows = _MAX_PAIR_TERMS // layout.num_fields**2 + 64
    spread = take(sample.inputs, slice(None, None, len(sample.labels) // rows + 1))
    with contextlib.suppress(InputError):  # Not every model has pairs, or weights for them.
        tables[STRENGTH] = strength = pairs.pair_strength(model, spread)
        strongest = strength.max().nlargest(_MAX_FIELDS).index
        names = [name for name in layout.names if name in strongest]
        tables[WEIGHTS] = pairs.pair_weights(model)
    information = mutual_information(layout, sample.inputs, sample.labels, fields=names).corrected
    tables = {INFORMATION: information, **tables}
    return {title: table.loc[names, names] for title, table in tables.items()}


def importance(
    model: keras.Model, encoder: FieldEncoder, sample: Sample, fields: Collection[str]
) -> tuple[int, dict[str, Estimates]]:
    """Returns a number of rows, and the importance on them of the columns behind `fields`."""
    shown = (own for own in encoder.fitted if any(part.name in fields for part in own.parts()))
    columns = list(
        dict.fromkeys(c for own in shown if is_in(sample.rows, own) for c in own.sources)
    )
    layout = encoder.layout
    dense_slots = len(layout.slots(*layout.dense))
    slots = layout.num_slots - dense_slots + dense_slots // _DENSE_SLOTS_A_LOOKUP
    scored = min(_MAX_SHUFFLED_ROWS, _MAX_SHUFFLED_SLOTS // max(slots, 1))
    order = np.random.default_rng(0).permutation(len(sample.labels))
    rows = order[: max(scored // len(columns), 100)]
    outcomes = sample.outcomes.take(rows)

    def scorer(tables: Any) -> np.ndarray:
        [scores] = predict(model, encoder, tables).values()
        return scores

    return len(rows), permutation_importance(scorer, sample.rows.take(rows), outcomes, columns)


def explained_rows(model: keras.Model, encoder: FieldEncoder, sample: Sample) -> list[Any]:
    """Returns a few notable rows with their largest contributions, if the model has any terms."""
    order = np.argsort(sample.scores)
    chosen = {
        "Highest score": order[-1],
        "Middle score": order[len(order) // 2],
        "Lowest score": order[0],
    }
    worst = np.abs(sample.labels - sample.scores).argmax()
    chosen |= {} if worst in chosen.values() else {"Largest error": worst}
    try:
        reference = None if remembered(model) else sample.inputs
        table = explain(model, take(sample.inputs, list(chosen.values())), reference=reference)
    except InputError:
        return []
    owners = {part.name: field for field in encoder.fitted for part in field.parts()}
    lacking = [name for name, field in owners.items() if not is_in(sample.rows, field)]
    table = table.loc[:, ~table.columns.isin(lacking, level="field")]  # These columns are 0.

    def value_of(name: str, row: int) -> str:
        field = owners[name]
        if not isinstance(field, FittedTargetStats):
            return described(sample.rows, field, row)
        slots = encoder.layout.slot_fields == encoder.layout.names.index(name)
        return field.describe(sample.inputs["ids"][row, slots], sample.inputs["values"][row, slots])

    explained = []
    for (title, row), (_, terms) in zip(chosen.items(), table.iterrows(), strict=True):
        ranked = terms.sort_values(key=abs, ascending=False)
        shown = [
            (term, [(name, value_of(name, row)) for name in fields if name], value)
            for (term, *fields), value in ranked[:_SHOWN_TERMS].items()
        ]
        for term, rest in ranked[_SHOWN_TERMS:].groupby(level="term"):
            name = f"{term}: {len(rest):,} more" if rest.index[0][1] else term
            shown.append((name, [], rest.sum()))
        values = {"label": sample.labels[row], "score": sample.scores[row], "logit": terms.sum()}
        largest = max(abs(value) for _, _, value in shown)
        explained.append({"title": title, "terms": shown, "largest": largest, **values})
    return explained
