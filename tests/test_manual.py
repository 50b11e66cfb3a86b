"""Runs the examples in the manual and in the docstrings."""

import doctest
import importlib
import importlib.util
import inspect
import re
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest

import fwfm_keras as fk
from docs import make_reference
from tests import forked

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
WITH_DOCTESTS = [path for path in ROOT.glob("fwfm_keras/**/*.py") if ">>>" in path.read_text()]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_a_pages_examples_run_in_order(page, tmp_path, monkeypatch):
    blocks = examples(page)
    if not importlib.util.find_spec("tensorflow_recommenders"):
        blocks = [block for block in blocks if "recommenders" not in block]
    script = tmp_path / "page.py"
    script.write_text("\n".join(blocks))
    monkeypatch.chdir(tmp_path)
    if "recommenders" in script.read_text():  # It depends on the order of the imports.
        subprocess.run([sys.executable, script], check=True)
    else:
        forked.run(script)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_api_reference_is_up_to_date():
    assert make_reference.PAGE.read_text() == make_reference.page(), "Run `make reference`."


def test_every_public_function_and_layer_has_an_example():
    without = [
        name
        for objects in make_reference.public_objects().values()
        for name, value in objects.items()
        if (inspect.isfunction(value) or hasattr(value, "get_config"))
        and ">>>" not in value.__doc__
    ]
    assert without == []


@pytest.mark.parametrize("path", sorted(WITH_DOCTESTS), ids=lambda path: path.name)
def test_docstring_examples(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    names = {"fk": fk, "keras": keras, "np": np, "FieldLayout": fk.FieldLayout, **fk.models.PRESETS}
    assert doctest.testmod(importlib.import_module(name), extraglobs=names).failed == 0
