from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib import font_manager

import fwfm_keras as fk

NAMES = ["a.b", "user id", "$x$", "$\\frac$", "<b>", "inputs"]


def table(names):
    values = np.random.default_rng(0).random((len(names), len(names)))
    return pd.DataFrame(values + values.T, names, names)


@pytest.mark.filterwarnings("error::UserWarning")
def test_names_stay_text_and_tables_are_drawn_by_name(tmp_path):
    first = table(NAMES)
    figure = fk.analysis.heat_maps({"$cost$ <i>": first, "negated": -first.iloc[::-1, ::-1]})
    figure.savefig(tmp_path / "maps.png")
    texts = [node.text for node in ElementTree.fromstring(figure._repr_html_()).iter()]
    assert all(texts.count(name) == 4 for name in NAMES)
    assert "$cost$ <i>" in texts
    left, right = (axes.images[0].get_array() for axes in figure.axes)
    assert left[0, 1] == first.iloc[0, 1] == -right[0, 1]
    pairs = fk.analysis.ranked_pairs(first)
    scales = [axes.images[0].get_clim() for axes in figure.axes]
    assert scales == [(pairs.min(), pairs.max()), (-pairs.max(), pairs.max())]


@pytest.mark.filterwarnings("ignore:Glyph")
def test_without_a_font_a_name_is_never_drawn_as_boxes(tmp_path, monkeypatch):
    monkeypatch.setattr(font_manager, "findSystemFonts", list)
    figure = fk.analysis.heat_maps({"maps": table(["广告位", "x\ny"])})
    with pytest.raises(fk.FwfmError, match=r"No installed font .*广.* Save as \.svg"):
        figure.savefig(tmp_path / "maps.png")
    figure.savefig(tmp_path / "maps.svg")
    svg = (tmp_path / "maps.svg").read_text(encoding="utf-8")
    assert ">广告位<" in svg
    assert ">x\\ny<" in svg


@pytest.mark.filterwarnings("error:Glyph")
def test_an_installed_font_draws_chinese(tmp_path):
    figure = fk.analysis.heat_maps({"maps": table(["广告位", "site"])})
    if figure.undrawable:
        pytest.skip("no Chinese font is installed")
    figure.savefig(tmp_path / "maps.png")
    assert len(figure.axes[0].texts[0].get_fontfamily()) > 1
