"""Draws the report's learning curves and its calibration chart."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from fwfm_keras.analysis.plots import Plot
from fwfm_keras.analysis.report.sample import Sample
from fwfm_keras.analysis.text import shorten

# The page looks the same whatever the user's matplotlib settings are.
STYLE: list[Any] = ["default", {"font.size": 9, "text.parse_math": False, "lines.markersize": 4}]

_CALIBRATION_BINS = 10


def learning_curves(history: Any, loss_metric: str) -> list[Plot]:
    """Draws the losses and the AUCs, from a list of dicts or from Keras's dict of lists."""
    table = pd.DataFrame(history).apply(pd.to_numeric, errors="coerce")
    table.index = table["epoch"] if "epoch" in table else table.index + 1
    table = table.where(np.isfinite(table)).dropna(axis=1, how="all")
    figures = []
    for title, pattern in (("loss", f"loss|{loss_metric}"), ("AUC", "(?<!group_)auc")):
        if not (lines := table.filter(regex=pattern)).empty:
            figure, axes = _chart("epoch", title)
            for name, column in lines.items():
                axes.plot(column.dropna(), "o-", label=shorten(name.replace("_", " "), 30))
            axes.locator_params("x", integer=True, min_n_ticks=1)
            axes.legend(loc="lower left", bbox_to_anchor=(0, 0.97), ncols=2, frameon=False)
            figures.append(figure)
    return figures


def calibration(sample: Sample) -> Plot:
    """Draws the mean label against the mean score of each decile, with two standard errors."""
    edges = np.quantile(sample.scores, np.arange(1, _CALIBRATION_BINS) / _CALIBRATION_BINS)
    bins = np.searchsorted(edges, sample.scores)
    points = pd.DataFrame(sample.summary(bins == n) for n in np.unique(bins))
    x, error = points["predicted"], 2 * points["error"]
    low, high = (end.clip(*sample.task.score_range) for end in (x - error, x + error))
    figure, axes = _chart("predicted", "observed")
    axes.plot(x, points["observed"], "o-")
    axes.vlines(x, low, high, "0.6", linewidth=1, zorder=1.8)
    diagonal = [low.min(), high.max()]
    axes.plot(diagonal, diagonal, "0.6", linewidth=1, zorder=1.8)
    return figure


def _chart(x: str, y: str) -> tuple[Plot, Axes]:
    figure = Plot((3.7, 2.8))
    figure.set_label(f"{y} by {x}")
    axes = figure.add_axes((0.2, 0.16, 0.76, 0.7), xlabel=x, ylabel=y, frame_on=False)
    axes.tick_params(bottom=False, left=False, pad=0)
    axes.grid(color="0.9")
    return figure, axes
