"""Heat maps of field-pair tables."""

import io
import os
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fwfm_keras.analysis.pairs import align, colour_scale
from fwfm_keras.analysis.text import shorten
from fwfm_keras.errors import FwfmError

_MAPS_IN_A_ROW = 3
_LONGEST_NAME = 24
# Names are text, whatever dollar signs or backslashes they hold.
_PLAIN_TEXT = {"parse_math": False, "usetex": False}


class HeatMaps(Figure):
    """A matplotlib figure. As SVG, and so in a notebook, the viewer's fonts draw its text."""

    undrawable = ""

    def savefig(self, fname: Any, **options: Any) -> None:
        suffix = Path(fname).suffix[1:] if isinstance(fname, str | os.PathLike) else ""
        if self.undrawable and (options.get("format") or suffix).lower() != "svg":
            raise FwfmError(
                f"No installed font has the characters {self.undrawable[:20]!r}. Save as .svg, or "
                "install a font that does, such as Noto Sans CJK, and plot again."
            )
        with matplotlib.rc_context({"svg.fonttype": "none"}):
            super().savefig(fname, **options)

    def _repr_html_(self) -> str:
        svg = io.StringIO()
        self.savefig(svg, format="svg")
        return "<svg style='max-width:100%;height:auto'" + svg.getvalue().split("<svg", 1)[1]


def heat_maps(tables: Mapping[str, pd.DataFrame]) -> HeatMaps:
    """Field-pair tables side by side, each under its title and on its own colour scale.

    Show the figure as a notebook cell's last line, or call its `savefig`.
    """
    tables = align(tables)
    names = [shorten(name, _LONGEST_NAME) for name in next(iter(tables.values())).index]
    across = min(len(tables), _MAPS_IN_A_ROW)
    down = -(-len(tables) // across)
    side = max(2.6, 0.14 * len(names)) + 0.075 * max(map(len, names))
    figure = HeatMaps(((side + 0.9) * across, (side + 0.5) * down), layout="constrained")
    families, figure.undrawable = _fonts_for("".join([*names, *map(str, tables)]))
    style: dict[str, Any] = {"fontfamily": families, **_PLAIN_TEXT}
    for place, (title, table) in enumerate(tables.items(), 1):
        axes = figure.add_subplot(down, across, place)
        axes.set_title(textwrap.fill(str(title), int(10 * side)), fontsize=11, **style)
        _draw(axes, table, names, {"fontsize": 9 if len(names) <= 20 else 8, **style})
    return figure


def _draw(axes: Axes, table: pd.DataFrame, names: list[str], style: dict[str, Any]) -> None:
    values = np.ma.masked_invalid(table.to_numpy(float))
    values[np.diag_indices(len(names))] = np.ma.masked
    white, darkest = colour_scale(table)
    colours, lowest = ("RdBu", -darkest) if (values.filled(0) < 0).any() else ("Blues", white)
    image = axes.imshow(values, colours, vmin=lowest, vmax=darkest, interpolation="none")
    axes.set_xticks(range(len(names)), names, rotation=90, **style)
    axes.set_yticks(range(len(names)), names, **style)
    axes.tick_params(length=0)
    axes.set_facecolor("0.85")
    axes.spines[:].set_color("0.7")
    bar = axes.figure.colorbar(image, axes.inset_axes((1.03, 0, 0.04, 1)))
    bar.ax.tick_params(labelsize=8)


def _fonts_for(text: str) -> tuple[list[str], str]:
    """Font families that between them draw the text, and the characters that none of them has."""
    families = list(matplotlib.rcParams["font.family"])
    usual = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    missing = {ord(letter) for letter in text if letter.isprintable()} - set(usual.get_charmap())
    # The system is asked afresh, because matplotlib's cached list lacks newly installed fonts.
    for path in sorted(font_manager.findSystemFonts()) if missing else []:
        try:
            font = font_manager.get_font(path)
            if drawn := missing.intersection(font.get_charmap()):
                font_manager.fontManager.addfont(path)
                families.append(font.family_name)
                missing -= drawn
        except (OSError, RuntimeError):  # matplotlib cannot use every font, such as bitmap emoji
            continue
    return families, "".join(map(chr, sorted(missing)))
