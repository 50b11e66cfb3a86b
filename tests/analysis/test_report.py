import collections
import html.parser
import re

import keras
import matplotlib
import numpy as np
import pandas as pd
import pytest

import fwfm_keras as fk
from fwfm_keras.analysis.report import charts, sample
from fwfm_keras.analysis.report.insights import explained_rows
from fwfm_keras.analysis.report.slices import slices

MARKUP = '"><img src=x>'
FIELDS = {
    "广告位": fk.Categorical(),
    "<b>": fk.Hashed(50),
    "{{ 6*7 }}": fk.MultiCategorical(),
    "$x$": fk.Numeric(),
    "visits": fk.Bucketized(),
    "time": fk.Timestamp(),
}


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = collections.Counter(), []
        self.attributes = collections.defaultdict(list)
        self.feed(path.read_text(encoding="utf-8"))
        self.text = re.sub(r"\s+", " ", " ".join(self.texts))

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        for name, value in attributes:
            self.attributes[name].append(value)

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture(scope="module")
def rows():
    random, count = np.random.default_rng(0), 600
    values = [
        ["首页", MARKUP, ""],
        ["</svg>", "u"],
        ["a|b", "b", "<script>"],
        [0.5, 2, 7, np.nan],
        range(20),
        ["2024-01-01T10:00:00", "2024-01-02T23:00:00"],
    ]
    columns = {name: random.choice(v, count) for name, v in zip(FIELDS, values, strict=True)}
    return pd.DataFrame(columns).assign(click=random.integers(0, 2, count))


@pytest.fixture(scope="module")
def encoder(rows):
    encoder = fk.FieldEncoder(FIELDS)
    encoder.adapt(rows)
    return encoder


@pytest.fixture(scope="module")
def model(encoder, randomize):
    return randomize(fk.models.FwFM(encoder.layout, 4))


def scores(model, encoder, rows):
    return np.ravel(model(encoder.encode(rows)))


@pytest.mark.filterwarnings("error:Glyph")
def test_page_has_every_section_and_users_text_stays_text(model, encoder, rows, tmp_path):
    history = {"loss": [0.7, 0.6], "val_loss": [np.nan, 0.65], "val_auc": [0.5, 0.5]}
    path = tmp_path / "new" / "report.html"
    fk.analysis.write_report(path, model, encoder, rows, label="click", history=history)
    page = Page(path)
    auc = fk.analysis.metrics(rows.click, scores(model, encoder, rows))["auc"]
    sections = ["Learning curves", "val loss", "Pair weight", "Explained rows", "Slices", "vocab"]
    names = [
        "广告位",
        "首页",
        MARKUP,
        "</svg>",
        "<script>",
        "{{ 6*7 }}",
        "<b> \u00d7 $x$",
        "time.hour",
    ]
    for text in [f"{auc:.4f} AUC", "all 600 rows", *sections, *names]:
        assert text in page.text
    assert not {"img", "script", "link"} & set(page.tags)
    assert not {"src", "href"} & set(page.attributes)
    ids, links = page.attributes["id"], page.attributes["xlink:href"]
    assert len(ids) == len(set(ids))
    assert all(link[1:] in ids or link.startswith("data:image/png;") for link in links)
    assert all(clip[5:-1] in ids for clip in page.attributes["clip-path"])
    assert "nan" not in re.sub('"data:[^"]*"', "", path.read_text(encoding="utf-8"))
    assert [file.name for file in path.parent.iterdir()] == ["report.html"]


def test_slices_and_explained_rows_hold_the_right_figures(model, encoder, rows):
    rows = rows.assign(weight=np.arange(len(rows)) % 3, score=scores(model, encoder, rows))
    drawn = sample.draw_sample(model, encoder, rows, "binary", "click", "weight")
    found = {
        (row["field"], row["value"]): row for row in slices(drawn, encoder, encoder.layout.names)
    }
    rows = rows[rows.weight > 0]
    for key, mask in {
        ("广告位", "(blank)"): rows["广告位"] == "",
        ("<b>", "u"): rows["<b>"] == "u",
        ("{{ 6*7 }}", "b"): rows["{{ 6*7 }}"].str.contains("b"),
        ("$x$", "7"): rows["$x$"] == 7,
        ("$x$", "(blank)"): rows["$x$"].isna(),
        ("time.hour", "23:00"): rows.time.str.contains("T23"),
    }.items():
        means = np.average(rows.loc[mask, ["click", "score"]], 0, rows.weight[mask])
        figures = [found[key][name] for name in ("rows", "observed", "predicted")]
        assert figures == pytest.approx([mask.sum(), *means], rel=1e-5)

    highest, *_ = explained = explained_rows(model, encoder, drawn)
    assert highest["score"] == pytest.approx(rows.score.max())
    for row in explained:
        logit = sum(value for _, _, value in row["terms"])
        assert 1 / (1 + np.exp(-logit)) == pytest.approx(row["score"], rel=1e-4)


def test_a_sorted_file_is_sampled_evenly(model, encoder, rows, monkeypatch, tmp_path):
    monkeypatch.setattr(sample, "MAX_ROWS", 200)
    ordered = rows.sort_values("click")
    batches = [ordered[start : start + 50] for start in range(0, 600, 50)]
    drawn = sample.draw_sample(model, encoder, iter(batches), "binary", "click")
    assert (len(drawn.labels), drawn.total) == (200, 600)
    assert drawn.labels.mean() == pytest.approx(rows.click.mean(), abs=0.08)
    path = fk.analysis.write_report(tmp_path / "r.html", model, encoder, batches, label="click")
    assert "200 of 600 rows" in Page(path).text


def test_calibration_points_are_the_tenths_means():
    truth = np.repeat(np.arange(10) / 10, 10)
    labels = (np.tile(np.arange(10), 10) / 10 < truth).astype(float)
    drawn = sample.Sample(100, None, None, fk.tasks.get("binary"), labels, truth / 2, np.ones(100))
    points = charts.calibration(drawn).axes[0].lines[0].get_xydata()
    np.testing.assert_allclose(points, [(n / 20, n / 10) for n in range(10)])


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("case", ["one row", "one field", "regression", "opaque", "many fields"])
def test_unusual_models_and_data(case, model, encoder, rows, randomize, tmp_path):
    task, expected = "binary", "n/a AUC"
    if case == "one row":
        rows = rows[:1]
    elif case == "regression":
        task, expected = "regression", "RMSE"
        model, rows = fk.models.FM(encoder.layout, task=task), rows.assign(click=rows.visits)
    elif case == "opaque":
        inputs = encoder.layout.inputs()
        model, expected = keras.Model(inputs, model(inputs)), "Mutual information"
    else:
        count = 1 if case == "one field" else 45
        rows = fk.data.generate_clicks(100, num_fields=45)
        encoder = fk.FieldEncoder(dict(list(fk.data.click_fields(45).items())[:count]))
        encoder.adapt(rows)
        model = randomize((fk.models.LR if count == 1 else fk.models.FM)(encoder.layout), 0.05)
        expected = "from 1 field." if count == 1 else "show 40 fields"
    path = tmp_path / "report.html"
    fk.analysis.write_report(path, model, encoder, rows, label="click", task=task)
    assert expected in Page(path).text
    assert Page(path).tags["path"] < 200  # A heat map is one image, not one shape for each cell.


def test_the_users_matplotlib_settings_do_not_reach_the_page(model, encoder, rows, tmp_path):
    def page(name):
        history = {"$\\frac$ <img> loss": [0.7, 0.6]}
        path = tmp_path / name
        return fk.analysis.write_report(path, model, encoder, rows, label="click", history=history)

    settings = {"text.usetex": True, "svg.image_inline": False, "font.size": 30}
    with matplotlib.rc_context(settings):
        styled = page("styled.html")
        assert matplotlib.rcParams["font.size"] == 30
    assert styled.read_bytes() == page("plain.html").read_bytes()
    assert "$\\frac$ <img> loss" in Page(styled).text


def test_a_report_replaces_no_data_and_enters_no_saved_model(model, encoder, rows, tmp_path):
    (tmp_path / "saved_model.pb").touch()
    for name, message in [("log.csv", "ends in .html"), ("assets/r.html", "inside a SavedModel")]:
        with pytest.raises(fk.InputError, match=message):
            fk.analysis.write_report(tmp_path / name, model, encoder, rows, label="click")
    assert len(list(tmp_path.iterdir())) == 1


def test_many_rows_get_the_same_scores_from_a_graph(model, encoder, rows, monkeypatch):
    monkeypatch.setattr(sample, "_EAGER_CALLS", 0)
    [found] = sample.predict(model, encoder, rows).values()
    np.testing.assert_allclose(found, scores(model, encoder, rows), atol=1e-6)
