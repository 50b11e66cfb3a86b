import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fwfm_keras as fk
from fwfm_keras.config.rewriting import rewritten
from fwfm_keras.config.yaml_text import parse_yaml
from fwfm_keras.search import changes

MIXED = """\
# Our model.
name: ads
data: {train: [logs/a, logs/b], label: click}  # two sources
fields:
  site: {kind: categorical}  # 30 distinct
  'no': {kind: categorical, min_count: 3}
  a.b:
    kind: categorical  # a block
    max_size: 9
  # Left out: id.
model:
  preset: DeepFM  # since May
  hidden_units:
    - 8
    - 4
train:
"""
FLOW = """\
{name: ads, data: {train: logs, label: click}, train: {l2: 1e-5}, model: {preset: DeepFM},
 fields: {site: {kind: categorical}, no: {kind: categorical}, a.b: {kind: categorical}}}  # Our"""
SHORT = """\
name: ads  # Our model.\r
data: {train: logs, label: click}\r
model: {preset: DeepFM}\r
fields:\r
  site: {kind: categorical}\r
  no: {kind: categorical}\r
  a.b:\r
    kind: categorical"""
CHOICES = {
    "fields.site": [None, {"min_count": 5}],
    "fields.no": [{"min_count": 20}],
    "fields.a.b": [None, {"min_count": 5}],
    "model.preset": ["NFM"],
    "model.hidden_units": [None, [64, 64]],
    "model.embedding_dim": [8],
    "train.l2": [None, 3e-07, 0.01],
    "train.optimizer": ["adam"],
}


def loaded(text, folder):
    return fk.config.parse(parse_yaml(text.encode()), folder)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.sampled_from([MIXED, FLOW, SHORT]),
    st.fixed_dictionaries({}, optional={k: st.sampled_from(v) for k, v in CHOICES.items()}),
    st.sampled_from(["/ads", "/ads/tuned", "objects://bucket"]),
)
def test_any_change_gives_the_configuration_and_keeps_the_comments(original, changed, folder):
    start = loaded(original, "/ads")
    config = changes.apply(start, changed)
    text = rewritten(original.encode(), config, folder)
    assert loaded(text, folder) == config == changes.apply(start, changes.between(start, config))
    for line in original.splitlines():
        assert line.partition("#")[2] in text


def test_only_what_changed_is_edited():
    changed = {"fields.a.b": None, "fields.site": {"min_count": 5}, "model.dropout": 0.2}
    config = changes.apply(loaded(MIXED, "/ads"), changed | {"train.l2": 0.01})
    expected = (
        MIXED.replace("logs/", "../logs/")
        .replace("categorical}  # 30", "categorical, min_count: 5}  # 30")
        .replace("  a.b:\n    kind", "  # a.b:\n    # kind")
        .replace("max_size", "# max_size")
        .replace("- 4\ntrain:", "- 4\n  dropout: 0.2\ntrain: {l2: 0.01}")
    )
    assert rewritten(MIXED.encode(), config, "/ads/tuned") == expected


@pytest.mark.parametrize("change", [None, {"min_count": 5}])
@pytest.mark.parametrize("name", ["a", "b"])
def test_a_field_that_shares_an_alias_changes_alone(name, change, tmp_path):
    original = "name: x\ndata: {train: l, label: y}\nfields:\n  a: &f {kind: categorical}\n  b: *f"
    config = changes.apply(loaded(original, tmp_path), {f"fields.{name}": change})
    for source in (original.encode(), None):
        text = rewritten(source, config, tmp_path)
        assert loaded(text, tmp_path) == config
        assert os.fspath(tmp_path) not in text
