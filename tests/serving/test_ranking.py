import functools
import inspect
import shutil

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from typer.testing import CliRunner

import fwfm_keras as fk
from fwfm_keras.cli.main import app
from fwfm_keras.serving import ranking
from fwfm_keras.serving.scorer import Scorer

CONTEXT = ["site", "user", "visits", "when"]
SPLIT = {
    **{name: fk.models.PRESETS[name] for name in ("FM", "FwFM", "FmFM", "FFM")},
    "FwFM-FeLV": functools.partial(fk.models.FwFM, linear="FeLV"),
    "FwFM-FiLV": functools.partial(fk.models.FwFM, linear="FiLV"),
    "FvFM": functools.partial(fk.models.FmFM, form="vector", task="regression"),
}
WHOLE = {"libFM": functools.partial(fk.models.FM, within_lists=True)}
SMALL = {"embedding_dim": 3, "hidden_units": (4,), "cin_units": (2,), "buckets": 100}


def small(preset, layout):
    accepted = inspect.signature(preset).parameters
    return preset(layout, **{key: value for key, value in SMALL.items() if key in accepted})


def pairs(rows, items):
    """Each context with each item, as plain rows."""
    return rows[CONTEXT].merge(items, how="cross")


def rank(session, rows, keys):
    context = {name: rows[name].to_numpy() for name in CONTEXT}
    return session.run("rank", context | {"candidates": [keys] * len(rows)})["scores"]


# These take the same route through `rank` as one of the others.
ALIKE = ("LR", "HOFM", "NFM", "WideDeep", "DeepCrossing", "DeepFM", "FwFM-FiLV", "FmFM")


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] * (name in ALIKE))
        for name in fk.models.PRESETS | SPLIT | WHOLE
    ],
)
def test_rank_equals_columns_for_every_preset(name, encoder, items, rows, randomized, tmp_path):
    if name != "FwFM":  # Each field takes time to trace, and is encoded alike for any model.
        kept = ("site", "ad", "price", "user", "tags")
        encoder = fk.FieldEncoder({field: encoder.fields[field] for field in kept})
        encoder.adapt(rows[:-1])
    model = randomized(small((fk.models.PRESETS | SPLIT | WHOLE)[name], encoder.layout))
    version = fk.export(model, encoder, tmp_path, catalog=items, item_key="ad")
    with fk.serving.SessionModel(version) as session:
        ranked = rank(session, rows, list(items["ad"]))
        plain = session.run("columns", pairs(rows, items))["outputs"]
    np.testing.assert_allclose(ranked.ravel(), plain.ravel(), rtol=0, atol=1e-5)
    assert np.ptp(ranked, axis=1).min() > 1e-4
    reloaded = fk.serving.load(version).predict(pairs(rows, items))
    np.testing.assert_allclose(reloaded, plain.ravel(), rtol=0, atol=1e-5)


@pytest.mark.parametrize("name", SPLIT)
def test_towers_multiply_to_the_logit(name, encoder, items, rows, randomized, monkeypatch):
    monkeypatch.setattr("fwfm_keras.serving.sides._ITEMS_AT_ONCE", 3)
    model = randomized(small(SPLIT[name], encoder.layout))
    towers = fk.serving.Towers(model, encoder, fk.serving.Catalog.read(items, "ad", encoder.fields))

    queries = towers.query({name: tf.constant(rows[name].to_numpy()) for name in CONTEXT})

    logit = keras.Model(model.input, model.get_layer("logit").output)
    expected = logit(encoder.encode(pairs(rows, items))).numpy().reshape(len(rows), len(items))
    np.testing.assert_allclose(queries.numpy() @ towers.items().numpy().T, expected, atol=1e-5)
    # Three item fields of width 3; FFM has a vector for each of the five context fields.
    assert queries.shape[1] == 2 + 3 * 3 * (5 if name == "FFM" else 1)


class Squared(fk.layers.FwFMInteraction):
    def call(self, vectors):
        return super().call(vectors) ** 2


def own_fwfm(layout, after_embedding=None, after_term=None, interaction=None, ending="sigmoid"):
    inputs, dropout = layout.inputs(), keras.layers.Dropout
    vectors = fk.layers.FieldEmbedding(layout, 3, name="v")(inputs)
    vectors = (after_embedding or dropout(0.5))(vectors)
    term = (after_term or dropout(0.5))((interaction or fk.layers.FwFMInteraction())(vectors))
    logit = term + fk.layers.LinearFeLV(layout)([inputs, vectors]) + fk.layers.Bias()(inputs)
    return keras.Model(inputs, dropout(0.5)(keras.activations.get(ending)(logit)))


@pytest.mark.parametrize(
    ("change", "has_towers"),
    [
        ({}, True),
        ({"ending": None}, True),
        ({"ending": "tanh"}, False),
        ({"after_embedding": keras.layers.Activation("tanh")}, False),
        ({"after_embedding": lambda vectors: keras.ops.flip(vectors, 1)}, False),
        ({"after_term": lambda term: term + term}, False),
        ({"after_term": lambda term: term + 0.5}, False),
        ({"after_term": lambda term: 2 * term}, False),
        ({"interaction": Squared()}, False),
    ],
)
def test_an_own_model_has_towers_only_if_they_are_exact(
    change, has_towers, encoder, items, rows, randomized
):
    model = randomized(own_fwfm(encoder.layout, **change))
    ranker = ranking.Ranker(Scorer(model, encoder), fk.serving.Catalog.read(items, "ad", encoder))
    context = {name: tf.constant(rows[name].to_numpy()) for name in CONTEXT}
    scores = ranker(context, tf.constant([list(items["ad"])] * len(rows)))["prediction"]
    assert (ranker.towers is not None) == has_towers
    expected = model(encoder.encode(pairs(rows, items)))
    np.testing.assert_allclose(np.ravel(scores), np.ravel(expected), atol=1e-5)


def test_an_own_model_is_exported_with_its_towers(encoder, items, rows, randomized, tmp_path):
    model = randomized(own_fwfm(encoder.layout))
    version = fk.export(model, encoder, tmp_path, catalog=items, item_key="ad")
    with fk.serving.SessionModel(version) as session:
        ranked = rank(session, rows, list(items["ad"]))
    expected = model(encoder.encode(pairs(rows, items)))
    np.testing.assert_allclose(ranked.ravel(), np.ravel(expected), atol=1e-5)


def test_a_model_with_more_terms_has_no_towers(encoder, items):
    catalog = fk.serving.Catalog.read(items, "ad", encoder.fields)
    with pytest.raises(fk.InputError, match="DeepFM has no exact towers"):
        fk.serving.Towers(small(fk.models.DeepFM, encoder.layout), encoder, catalog)


@pytest.mark.parametrize("preset", [fk.models.FM, fk.models.LR])
def test_an_unknown_key_is_an_item_of_unseen_values(preset, small_encoder, randomized):
    model = randomized(preset(small_encoder.layout))
    catalog = fk.serving.Catalog.read({"id": [7, 8], "b": ["q", "p"]}, "id", small_encoder.fields)
    ranker = ranking.Ranker(Scorer(model, small_encoder), catalog)
    scores = ranker({"a": tf.constant(["y"])}, tf.constant([["nope", "", "7.0", "8"]]))[
        "prediction"
    ]
    expected = model(small_encoder.encode({"a": ["y"] * 4, "b": ["new", "new", "q", "p"]}))
    np.testing.assert_allclose(scores[0], expected[:, 0], atol=1e-6)


def test_a_request_may_have_no_candidates(session, rows):
    assert rank(session, rows, []).shape == (len(rows), 0)


def test_a_refreshed_catalogue_is_a_new_version_of_the_same_model(exported, rows, tmp_path):
    shutil.copytree(exported.version, tmp_path / "1")
    (tmp_path / "1" / "assets.extra" / "report.html").write_text("kept")
    (tmp_path / "items.csv").write_text("AD,Price,tags\n1,0.5,b\nfresh,,a|b\n")

    version = fk.serving.refresh_catalog(tmp_path, tmp_path / "items.csv")

    assert version == tmp_path / "2"
    items = pd.DataFrame({"ad": ["1", "fresh"], "price": [0.5, None], "tags": ["b", "a|b"]})
    expected = fk.serving.load(tmp_path / "1").predict(pairs(rows, items))
    with fk.serving.SessionModel(version) as session:
        np.testing.assert_allclose(rank(session, rows, ["1", "fresh"]).ravel(), expected, atol=1e-5)
    metadata = fk.serving.load(tmp_path).metadata
    assert (metadata["metrics"], metadata["catalog"]["items"]) == ({"auc": 0.75}, 2)
    assert (version / "assets.extra" / "report.html").read_text() == "kept"


@pytest.mark.parametrize(
    ("table", "key", "message"),
    [
        ({"ad": [7, 8, 7.0]}, "ad", "'7' more than once"),
        ({"ad": ["1", None]}, "ad", "'ad' is blank"),
        ({"ad": []}, "ad", "no items"),
        ({"id": ["1"]}, "id", "some of the model's fields"),
        ({"ad": ["1"]}, "id", "no column 'id'"),
        ({"price": [1]}, "price", "cannot be a number"),
        ({"ad": ["1"]}, None, "item key"),
    ],
)
def test_a_bad_catalogue_is_refused(exported, encoder, tmp_path, table, key, message):
    with pytest.raises(fk.InputError, match=message):
        fk.export(exported.model, encoder, tmp_path, catalog=table, item_key=key)


def test_the_configuration_names_the_catalogue(small_encoder, tmp_path):
    (tmp_path / "items.csv").write_text("id,b\n1,p\n")
    settings = {
        "name": "ads",
        "data": {"train": "log.csv", "label": "click"},
        "fields": small_encoder.fields,
        "serving": {"catalog": "items.csv", "item_key": "id", "table_dtype": "int8"},
    }
    config = fk.config.parse(settings, tmp_path)
    model = fk.models.FM(small_encoder.layout)
    metadata = fk.serving.load(fk.export(model, small_encoder, tmp_path, config=config)).metadata
    assert metadata["catalog"] == {"item_key": "id", "item_fields": ["b"], "items": 1}
    assert metadata["table_dtype"] == "int8"
    assert fk.config.Config.model_validate(metadata["config"]) == config


def test_the_catalog_command(small_encoder, tmp_path):
    fk.export(fk.models.FM(small_encoder.layout), small_encoder, tmp_path)
    (tmp_path / "items.csv").write_text("id;b\n1;p\n2;é\n", encoding="cp1252")
    command = ["catalog", str(tmp_path), str(tmp_path / "items.csv"), "--encoding", "cp1252"]

    assert "no catalogue yet" in str(CliRunner().invoke(app, command).exception)
    result = CliRunner().invoke(app, [*command, "--item-key", "id"])

    assert result.stdout == f"Wrote {tmp_path / '2'}: 2 items by b.\n"
    assert "rank" in fk.serving.load(tmp_path).metadata["signatures"]

    (tmp_path / "items.csv").write_text("id;a\n1;x\n")
    refusal = str(CliRunner().invoke(app, command).exception)
    assert all(part in refusal for part in ("lacks 'b'", "adds 'a'", "--change-inputs"))
    result = CliRunner().invoke(app, [*command, "--change-inputs"])
    assert result.stdout == f"Wrote {tmp_path / '3'}: 1 items by a.\n"


def test_a_session_names_what_a_request_lacks(session):
    with pytest.raises(fk.InputError, match=r"'rank' also needs .*'candidates'"):
        session.run("rank", {})
    with pytest.raises(fk.InputError, match=r"no signature 'rnak'. It has .*'rank'"):
        session.run("rnak", {})
