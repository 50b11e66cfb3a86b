"""Runs the notebooks' cells in order. They are plain Python, so they need no Jupyter kernel."""

import ast
import importlib.util
import json
from pathlib import Path

import numpy as np
import pytest

import fwfm_keras as fk
from fwfm_keras.training.fitting import with_train

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def execute(name):
    """The notebook's variables, and the HTML that its cells' last lines show."""
    variables, shown = {"__name__": "__main__"}, []
    for cell in json.loads((NOTEBOOKS / name).read_text(encoding="utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            assert not cell["outputs"]
            code = ast.parse("".join(cell["source"]))
            last = code.body.pop().value if isinstance(code.body[-1], ast.Expr) else None
            exec(compile(code, name, "exec"), variables)
            value = last and eval(compile(ast.Expression(last), name, "eval"), variables)
            shown.append(value._repr_html_() if hasattr(value, "_repr_html_") else "")
    return variables, "".join(shown)


def test_quickstart_finds_the_planted_pairs():
    found, shown = execute("1_quickstart.ipynb")
    assert found["metrics"]["auc"] > 0.85
    assert list(fk.analysis.ranked_pairs(found["strength"]).index[:3]) == [*fk.data.PLANTED_PAIRS]
    np.testing.assert_allclose(found["served"], found["scores"].ravel(), atol=1e-5)
    assert "<svg" in shown
    assert "Strongest pairs" in Path("report.html").read_text(encoding="utf-8")


def test_own_model_is_explained_and_exported():
    found, _ = execute("2_own_model.ipynb")
    assert found["metrics"]["auc"] > 0.8
    contributions, scores = found["contributions"], found["scores"].ravel()
    assert ("closeness", "site", "ad") in contributions
    np.testing.assert_allclose(1 / (1 + np.exp(-contributions.sum(axis=1))), scores[:5], atol=1e-5)
    np.testing.assert_allclose(found["served"], scores, atol=1e-5)


def test_ad_model_ranks_by_appeal(monkeypatch):
    # A quarter of the rows and two epochs are enough here.
    generate, train = fk.data.generate_ads, fk.train
    monkeypatch.setattr(fk.data, "generate_ads", lambda rows, **own: generate(rows // 4, **own))
    monkeypatch.setattr(fk, "train", lambda config: train(with_train(config, epochs=2)))
    found, _ = execute("4_ad_model.ipynb")
    assert found["found"].metrics["auc"].value > 0.7
    assert found["agreement"]["served"] > found["agreement"]["logged"]
    context = {name: values[0] for name, values in found["request"].items()}
    expected = found["served"].predict(found["catalog"].assign(**context))
    for label in ("click", "conversion"):
        np.testing.assert_allclose(found["ads"][label], expected[label], atol=1e-5)


@pytest.mark.skipif(not importlib.util.find_spec("tfx"), reason="needs the tfx extra")
def test_pipeline_pushes_a_model_that_scores(capsys):
    # The notebook takes a log that is there. Its own would cost a process and a longer training.
    log = fk.data.generate_clicks(6000, num_fields=4)
    log.to_csv("log.csv", index=False)
    found, _ = execute("3_pipeline.ipynb")
    scores = capsys.readouterr().out.rsplit("prediction\n", 1)[1].split()
    expected = fk.serving.load("saved_models/ads").predict(log[:5])
    np.testing.assert_allclose(np.array(scores, float), expected, atol=1e-5)
    exec(found["script"])
    assert len(Path("log.csv").read_text().splitlines()) == 30_001
