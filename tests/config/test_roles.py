"""The roles of columns: several labels, trials, and fields that read another name."""

import pytest

import fwfm_keras as fk

FUNNEL = {"click": {}, "conversion": {"given": "click"}}
SITE = {"site": {"kind": "categorical"}}


def parsed(fields=SITE, task="binary", **data):
    data = {"train": "logs", **data}
    return fk.config.parse({"name": "ads", "data": data, "fields": fields, "model": {"task": task}})


@pytest.mark.parametrize(
    "data", [{"label": "click"}, {"labels": FUNNEL}, {"labels": ["click", "a"]}]
)
def test_a_stored_configuration_parses_again(data):
    config = parsed(**data)
    assert config.data.label == next(iter(config.data.labels)) == "click"
    assert fk.config.Config.model_validate_json(config.model_dump_json()) == config
    assert fk.config.parse(config.model_dump(exclude_defaults=True) | {"fields": SITE}) == config
    assert ("labels" in config.model_dump()["data"]) == ("labels" in data)


def test_the_clock_is_the_field_that_reads_the_time():
    own, other = fk.Timestamp(column="ts", format="%d.%m.%Y"), fk.Timestamp(column="born")
    assert parsed({"ts": other, "when": own}, label="click", time="ts").clock == own


def test_a_gate_must_name_a_later_label():
    settings = parsed(labels=FUNNEL).model_dump()
    settings["pipeline"]["gates"]["model"]["labels"] = {"conversoin": {"min_auc": 0.6}}
    with pytest.raises(fk.InputError, match="names 'conversoin'"):
        fk.config.parse(settings)


def test_the_settings_of_one_label():
    labels = {"click": None, "conversion": {"given": "click", "positive_label": 2}}
    config = parsed(labels=labels, keep_negatives=0.5)
    assert config.for_label("click") == parsed(label="click", keep_negatives=0.5)
    assert config.for_label("conversion") == parsed(label="conversion", positive_label="2")
    with pytest.raises(fk.InputError, match="'sale' is not a label"):
        config.for_label("sale")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "data.label: this key is required"),
        ({"labels": {}}, "`labels` needs names"),
        ({"label": "a", "labels": FUNNEL}, "`label` or `labels`, not both"),
        ({"labels": {"click": {}, "b": {"given": "clik"}}}, r"Did you mean 'click'\?$"),
        ({"labels": {"a": {"given": "b"}, "b": {"given": "a"}}}, "'a' given 'b' given 'a'"),
        ({"labels": {"a": {"given": "b"}, "b": {}}}, "put 'b' before it"),
        ({"labels": {"a": {}, "b": {"givn": "a"}}}, "the nearest is `given`"),
        ({"labels": {"a": {}, "b": {"task": "regression"}}}, "have one task"),
        ({"labels": ["a", "site"]}, "'site' cannot also be a field"),
        ({"labels": ["a", "b"], "time": "b"}, "'b' is two of them"),
        ({"labels": ["a", "b"], "keep_negatives": 0.5}, "distort the scores of 'b'"),
        ({"labels": FUNNEL, "task": "regression"}, "'conversion' need the binary task"),
        ({"label": "a", "trials": "n", "task": "regression"}, "`data.trials` needs the binary"),
        ({"label": "a", "trials": "n", "weight": "w"}, "`trials` or `weight`, not both"),
        ({"label": "a", "trials": "site"}, "not known when a row is scored"),
        ({"label": "a", "trials": "n", "positive_label": "x"}, "remove `positive_label`"),
        ({"label": "a", "fields": {"b": fk.Spline(column="a")}}, "'a' cannot also be a field"),
        ({"label": "a", "fields": {"b": fk.Categorical(bias=True)}}, "every field is a bias"),
        ({"label": "a", "group": "b", "fields": {"b": fk.MultiCategorical()}}, "holds lists"),
        ({"label": "a", "rates": True}, "`rates` needs"),
    ],
)
def test_roles_that_cannot_work(settings, message):
    with pytest.raises(fk.InputError, match=message):
        parsed(**settings)
