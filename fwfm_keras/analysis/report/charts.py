"""The geometry of the page's charts. They are inline SVG, so the browser's fonts draw the names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fwfm_keras.analysis.pairs import colour_scale
from fwfm_keras.analysis.report.sample import Sample

_CALIBRATION_BINS = 10


class Axis:
    """Round ticks that span some values. Calling it gives a value's place, from 0 to 1."""

    def __init__(self, title: str, values: Any) -> None:
        self.title = title
        low, high = np.min(values), np.max(values)
        rough = (high - low or abs(high) or 1) / 5
        steps = 10 ** np.floor(np.log10(rough)) * np.array([1, 2, 5, 10])
        step = steps[steps >= rough][0]
        first, last = np.floor(low / step), np.ceil(high / step)
        self.ticks = step * np.arange(first, max(last, first + 1) + 1)

    def __call__(self, value: float) -> float:
        return float((value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]))


@dataclass(frozen=True)
class Chart:
    """Named lines of `(x, y)`, over grey segments `(x1, y1, x2, y2)`."""

    x: Axis
    y: Axis
    lines: Mapping[str, Sequence[tuple[float, float]]]
    guides: Sequence[tuple[float, float, float, float]] = ()


def learning_curves(history: Any) -> list[Chart]:
    """A chart of the losses and one of the AUCs, from a list of dicts or Keras's dict of lists."""
    table = pd.DataFrame(history).apply(pd.to_numeric, errors="coerce")
    table.index = table["epoch"] if "epoch" in table else table.index + 1
    table = table.where(np.isfinite(table)).dropna(axis=1, how="all")
    charts = []
    for title, pattern in (("loss", "loss|rmse"), ("AUC", "(?<!group_)auc")):
        lines = {
            name.replace("_", " "): list(column.dropna().items())
            for name, column in table.filter(regex=pattern).items()
        }
        if lines:
            x, y = np.concatenate(list(lines.values())).T
            charts.append(Chart(Axis("epoch", x), Axis(title, y), lines))
    return charts


def calibration(sample: Sample) -> Chart:
    """Mean label against mean score for each tenth of the rows, with two standard errors."""
    edges = np.quantile(sample.scores, np.arange(1, _CALIBRATION_BINS) / _CALIBRATION_BINS)
    bins = np.searchsorted(edges, sample.scores)
    points = pd.DataFrame(sample.summary(bins == n) for n in np.unique(bins))
    x, y, error = points["predicted"], points["observed"], 2 * points["error"]
    low, high = (end.clip(*sample.task.score_range) for end in (x - error, x + error))
    span = [*low, *high, *y]
    across, up = Axis("predicted", span), Axis("observed", span)
    first, last = across.ticks[[0, -1]]
    guides = [(first, first, last, last), *zip(x, low, x, high, strict=True)]
    return Chart(across, up, {"": list(zip(x, y, strict=True))}, guides)


def heat_map(table: pd.DataFrame) -> dict[str, Any]:
    """Each cell off the diagonal as `(row, column, value)`, and the colour scale."""
    cells = [(*at, value) for at, value in np.ndenumerate(table.to_numpy()) if at[0] != at[1]]
    white, darkest = colour_scale(table)
    return {"names": list(table.index), "cells": cells, "white": white, "darkest": darkest}
