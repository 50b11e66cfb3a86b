"""Draws heat maps of field-pair tables, and turns figures into SVG for a web page."""

import io
import os
import re
import textwrap
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from fwfm_keras.analysis.pairs import align, ranked_pairs
from fwfm_keras.analysis.text import shorten
from fwfm_keras.errors import FwfmError

_MAPS_IN_A_ROW = 3
_LONGEST_NAME = 24
# Names are plain text, even if they contain dollar signs or backslashes.
_PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}


class Plot(Figure):
    """A matplotlib figure whose text stays text in SVG, so that the viewer's fonts draw it."""

    undrawable = ""

    def savefig(self, fname: Any, **options: Any) -> None:
        suffix = Path(fname).suffix[1:] if isinstance(fname, str | os.PathLike) else ""
        if self.undrawable and (options.get("format") or suffix).lower() != "svg":
            raise FwfmError(
                f"No installed font has the characters {self.undrawable[:20]!r}. Save as .svg, or "
                "install a font that has them, such as Noto Sans CJK, and plot again."
            )
        # Figures with different labels get different ids, so they can share a page.
        salt = self.get_label() or None
        with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": salt}):
            super().savefig(fname, **options)

    def _repr_html_(self) -> str:
        file, metadata = io.StringIO(), dict.fromkeys(["Creator", "Date", "Format", "Type"])
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            self.savefig(file, format="svg", metadata=metadata)
        # Every figure numbers its groups from 1, and nothing refers to those ids.
        svg = re.sub('<g id="[^"]*"', "<g", file.getvalue().split("<svg", 1)[1])
        return f"<svg style='max-width:100%;height:auto'{svg}"

    __html__ = _repr_html_  # Jinja inserts this without escaping; matplotlib has escaped the text.


def heat_maps(tables: Mapping[str, pd.DataFrame]) -> Plot:
    """Draws field-pair tables side by side, each with its title and its own colour scale.

    Args:
        tables: Symmetric DataFrames by title. They must have the same fields, in any order.

    Returns:
        A matplotlib figure. Show it as the last line of a notebook cell, or call its `savefig`.

    Example:
        >>> table = pd.DataFrame([[0, 1, 5], [1, 0, 2], [5, 2, 0]], list("abc"), list("abc"))
        >>> heat_maps({"Learned strength": table}).savefig("pairs.svg")
    """
    figure = draw_heat_maps(tables)
    texts = figure.findobj(Text)
    families, figure.undrawable = _fonts_for("".join(text.get_text() for text in texts))
    for text in texts:
        text.set_fontfamily(families)
    return figure


def draw_heat_maps(tables: Mapping[str, pd.DataFrame]) -> Plot:
    """Like `heat_maps`, but without the search for fonts, which an SVG figure does not need."""
    tables = align(tables)
    names = [shorten(name, _LONGEST_NAME) for name in next(iter(tables.values())).index]
    across = min(len(tables), _MAPS_IN_A_ROW)
    down = -(-len(tables) // across)
    # Sizes are in inches. A layout engine would measure every name several times, which is slow.
    points, side = (9, 2.4) if len(names) <= 16 else (7.5, max(2.4, 0.11 * len(names)))
    ems = max(sum(0.65 if c.isascii() and not c.isupper() else 1 for c in name) for name in names)
    margin = 0.1 + ems * points / 72
    titles = [textwrap.fill(str(title), int(10 * side)) for title in tables]
    width = margin + side + 0.9
    height = margin + side + 0.35 + 0.2 * max(title.count("\n") for title in titles)
    figure = Plot((width * across, height * down))
    figure.set_label(", ".join(titles))
    for place, (title, table) in enumerate(zip(titles, tables.values(), strict=True)):
        row, column = divmod(place, across)
        box = np.array([column * width + margin, (down - 1 - row) * height + margin, side, side])
        axes = figure.add_axes(tuple(box / np.tile(figure.get_size_inches(), 2)))
        axes.set_title(title, fontsize=11, y=1, **_PLAIN_TEXT)
        _draw(axes, table, names, points)
    return figure


def _draw(axes: Axes, table: pd.DataFrame, names: list[str], points: float) -> None:
    values = np.ma.masked_invalid(table.to_numpy(float))
    values[np.diag_indices(len(names))] = np.ma.masked
    pairs = ranked_pairs(table).dropna().to_numpy()
    darkest = np.abs(pairs).max(initial=0) or 1
    smallest = pairs.min(initial=darkest)
    white = smallest if smallest < darkest else 0
    colours, lowest = ("RdBu", -darkest) if smallest < 0 else ("Blues", white)
    image = axes.imshow(values, colours, vmin=lowest, vmax=darkest, interpolation="none")
    # Plain texts draw faster than ticks. An anchored one ends at the map in any font.
    style: dict[str, Any] = {"ha": "right", "va": "center", "rotation_mode": "anchor"}
    style |= {"fontsize": points, **_PLAIN_TEXT}
    gap = 0.5 + len(names) / 80
    for place, name in enumerate(names):
        axes.text(-gap, place, name, **style)
        axes.text(place, len(names) - 1 + gap, name, rotation=90, **style)
    axes.set(xticks=[], yticks=[], facecolor="0.85")
    axes.spines[:].set_color("0.7")
    bar = axes.figure.colorbar(image, axes.inset_axes((1.03, 0, 0.04, 1)))
    bar.ax.tick_params(labelsize=8)


def _fonts_for(text: str) -> tuple[list[str], str]:
    """Returns font families that together draw the text, and the characters that all lack."""
    families = list(matplotlib.rcParams["font.family"])
    usual = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    missing = {ord(letter) for letter in text if letter.isprintable()} - set(usual.get_charmap())
    # Ask the system again, because matplotlib's cached list lacks newly installed fonts.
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
