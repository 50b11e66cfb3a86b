"""Collects what the report shows about one label."""

from collections.abc import Mapping
from typing import Any

import keras
import pandas as pd

from fwfm_keras.analysis import text
from fwfm_keras.analysis.evaluation import Estimates
from fwfm_keras.analysis.pairs import ranked_pairs
from fwfm_keras.analysis.plots import draw_heat_maps
from fwfm_keras.analysis.report import charts
from fwfm_keras.analysis.report.bias import bias_effects
from fwfm_keras.analysis.report.insights import (
    INFORMATION,
    STRENGTH,
    explained_rows,
    importance,
    pair_tables,
)
from fwfm_keras.analysis.report.sample import Sample
from fwfm_keras.analysis.report.slices import slices
from fwfm_keras.analysis.report.values import is_in
from fwfm_keras.fields import FieldEncoder


def sections(
    head: keras.Model, encoder: FieldEncoder, sample: Sample, estimates: Estimates, history: Any
) -> dict[str, Any]:
    """Returns the variables of `label.html`, for a model with one output and its rows."""
    layout, task = encoder.layout, sample.task
    tables = pair_tables(head, layout, sample)
    paired = list(tables[INFORMATION].index)
    fields = [*paired, *layout.bias]
    by_slice = slices(sample, encoder, fields)
    return {
        "sample": sample,
        "metrics": {key: estimates[key] for key in text.shown_metrics(task, estimates)},
        "curves": charts.learning_curves(history, task.loss_metric) if history else [],
        "calibration": charts.calibration(sample),
        "bias": bias_effects(head, encoder, sample),
        "lacking": [own.name for own in encoder.fitted if not is_in(sample.rows, own)],
        "importance": importance(head, encoder, sample, fields),
        "pairs": _pair_section(tables) if len(paired) > 1 else None,
        "shown_fields": fields,
        "explained": explained_rows(head, encoder, sample),
        "slices": by_slice,
        "worst_slices": sorted(by_slice, key=lambda row: -abs(row["gap"])),
    }


def _pair_section(tables: Mapping[str, pd.DataFrame]) -> dict[str, Any]:
    order = ranked_pairs(tables.get(STRENGTH, tables[INFORMATION])).index
    values = pd.DataFrame({title: ranked_pairs(table) for title, table in tables.items()}, order)
    return {
        "maps": [draw_heat_maps({title: table}) for title, table in tables.items()],
        "ranked": values,
        "has_strength": STRENGTH in tables,
    }
