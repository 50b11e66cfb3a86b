"""Exports of a model with several labels, a bias field, a history, vectors and crosses."""

import io
import json

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from typer.testing import CliRunner

import fwfm_keras as fk
from fwfm_keras.cli.main import app
from fwfm_keras.serving import requests
from fwfm_keras.serving.ranking import Ranker
from fwfm_keras.serving.scorer import Scorer

CONTEXT = ["site", "history", "taste"]


def arrays(rows):
    """The rows as a request."""
    return {
        name: np.float32(column.tolist()) if name in ("taste", "content") else column.to_numpy()
        for name, column in rows.items()
    }


def pairs(ads):
    """Five contexts, each with every item."""
    return ads.rows[CONTEXT][:5].merge(ads.items, how="cross")


def rank_request(ads):
    return arrays(ads.rows[CONTEXT][:5]) | {"candidates": [list(ads.items["ad"])] * 5}


def assert_close(found, expected):
    assert found.keys() == expected.keys()
    for label, scores in expected.items():
        np.testing.assert_allclose(np.ravel(found[label]), np.ravel(scores), rtol=0, atol=2e-6)


def test_each_label_has_the_models_score_without_the_bias_field(ads):
    request = arrays(ads.rows.drop(columns="position"))
    assert_close(ads.session.run("columns", request), ads.scores)
    examples = {"inputs": requests.to_examples(arrays(ads.rows))}
    assert_close(ads.session.run("serving_default", examples), ads.scores)
    for label in ads.labels:
        scores = ads.session.run(f"regress/{label}", examples)
        assert_close(scores, {"outputs": ads.scores[label]})
    assert np.abs(np.subtract(*ads.scores.values())).mean() > 0.01
    assert set(ads.session.signatures["columns"].inputs) == set(request)
    assert set(ads.session.signatures["rank"].inputs) == {*CONTEXT, "candidates"}


def test_rank_equals_columns(ads):
    ranked = ads.session.run("rank", rank_request(ads))
    assert_close(ranked, ads.session.run("columns", arrays(pairs(ads))))
    assert all(np.ptp(scores, axis=1).min() > 1e-3 for scores in ranked.values())


def test_each_labels_terms_add_up_to_its_logit(ads):
    terms = ads.session.run("explain", arrays(ads.rows))
    names = ("bias", "linear", "pairs")
    assert set(terms) == {f"{label}/{name}" for label in ads.labels for name in names}
    fields = fk.serving.load(ads.version).metadata["fields"]
    assert "position" not in fields
    assert terms["click/linear"].shape[1] == len(fields)
    logits = {own: sum(terms[f"{own}/{name}"].sum(axis=1) for name in names) for own in ads.labels}
    assert_close({label: 1 / (1 + np.exp(-own)) for label, own in logits.items()}, ads.scores)


def test_served_adds_the_bias_field_only_when_asked(ads, monkeypatch):
    served, without = fk.serving.load(ads.version), ads.rows.drop(columns="position")
    assert (served.labels, list(served.bias_columns)) == (ads.labels, ["position"])
    assert_close(served.predict(without), ads.scores)
    assert_close(served.scores(without, with_bias=True), ads.scores)
    logged = served.scores(ads.rows, with_bias=True)
    assert_close(logged, ads.model(ads.encoder.for_serving().encode(ads.rows)))
    assert np.abs(logged["click"] - ads.scores["click"]).max() > 0.01
    monkeypatch.setattr("fwfm_keras.serving.served._BATCH_ROWS", 4)
    assert_close(served.predict(ads.rows), ads.scores)


def test_a_bias_field_is_blank_even_if_its_columns_are_sent(randomized):
    rows = {"site": ["a", "b"], "ad": ["x", "y"]}
    fields = {name: fk.Categorical(1) for name in rows}
    encoder = fk.FieldEncoder(fields | {"both": fk.Cross(list(rows), min_count=1, bias=True)})
    encoder.adapt(rows)
    scorer = Scorer(fk.models.LR(encoder.layout), encoder)
    ids = scorer.inputs({name: tf.constant(column) for name, column in rows.items()})
    assert ids.numpy().tolist() == [[2, 2, 1], [3, 3, 1]]


def test_misfits_skip_the_bias_field_and_name_a_blank_vector(ads):
    served, rows = fk.serving.load(ads.version), pd.concat([ads.rows] * 5)
    assert served.misfits(rows.assign(position="top")) == []
    (message,) = served.misfits(rows.drop(columns="position").assign(taste=None))
    assert message.startswith("The field 'taste' is blank in 100%")


def test_the_card_says_what_the_scores_mean(ads):
    card = (ads.version / "assets.extra" / "model_card.md").read_text(encoding="utf-8")
    assert "| 购买 / 1st, given that click is 1 |" in card
    assert "Requests leave out the bias fields: position." in card
    assert "| position | categorical | not sent |" in card
    assert "| taste | vector | 3 floats |" in card


def test_the_warm_up_and_the_samples_run(ads):
    extras = ads.version / "assets.extra"
    samples = [json.loads((extras / f).read_text()) for f in ("request.json", "rank_request.json")]
    sent = [(sample["signature_name"], sample["inputs"]) for sample in samples]
    logs = pytest.importorskip("tensorflow_serving.apis.prediction_log_pb2")
    for record in tf.data.TFRecordDataset(str(extras / "tf_serving_warmup_requests")):
        request = logs.PredictionLog.FromString(record.numpy()).predict_log.request
        inputs = {name: tf.make_ndarray(tensor) for name, tensor in request.inputs.items()}
        sent.append((request.model_spec.signature_name, inputs))
    assert len(sent) == 8
    for name, inputs in sent:
        assert set(inputs) == set(ads.session.signatures[name].inputs)
        assert all(np.isfinite(own).all() for own in ads.session.run(name, inputs).values())


def test_predict_writes_a_column_for_each_label(ads, tmp_path):
    for rows in (ads.rows.assign(position="no number"), ads.rows.drop(columns="position")):
        rows.assign(click=1).to_parquet(file := tmp_path / "rows.parquet")
        command = ["predict", str(ads.version), str(file), "--keep", "click"]
        table = pd.read_csv(io.StringIO(CliRunner().invoke(app, command).stdout))
        assert list(table) == ["logged_click", *ads.labels]
        assert_close(dict(table[ads.labels]), ads.scores)


def test_attention_and_int8_tables(ads, randomized, unusual_ops, tmp_path):
    history = fk.MultiCategorical(share="ad", pooling="attention")
    encoder = fk.FieldEncoder({"ad": fk.Categorical(), "history": history})
    encoder.adapt(ads.log)
    model = randomized(fk.models.FwFM(encoder.layout, 6))
    options = {"table_dtype": "int8", "catalog": ads.items, "item_key": "ad"}

    version = fk.export(model, encoder, tmp_path, **options)

    with fk.serving.SessionModel(version) as session:
        plain = session.run("columns", arrays(pairs(ads)))["outputs"]
        assert_close(session.run("rank", rank_request(ads)), {"scores": plain})
    inputs = encoder.encode(pairs(ads))
    np.testing.assert_allclose(plain, fk.serving.load(version).model(inputs), atol=1e-6)
    np.testing.assert_allclose(plain, model(inputs), atol=5e-3)
    assert not unusual_ops(version)
    with pytest.raises(fk.InputError, match="attend only to a field on its own side"):
        fk.serving.Towers(model, encoder, fk.serving.Catalog.read(ads.items, "ad", encoder))


def test_the_graph_holds_only_established_ops(ads, unusual_ops):
    assert not unusual_ops(ads.version)


@pytest.mark.parametrize(
    ("preset", "options", "has_towers"),
    [
        ("FwFM", {"embedding_dim": 2, "linear": "FiLV"}, True),
        ("FwFM", {"embedding_dim": 2, "linear": "FeLV"}, False),
        ("FM", {"embedding_dim": 2}, True),
        ("FmFM", {"embedding_dim": 2}, True),
        ("FFM", {"embedding_dim": 1}, True),
        ("DeepFM", {"embedding_dim": 2, "hidden_units": (2,)}, False),
    ],
)
def test_other_presets_rank_as_they_score(ads, randomized, preset, options, has_towers):
    model = randomized(fk.models.PRESETS[preset](ads.encoder.layout, labels=ads.labels, **options))
    catalog = fk.serving.Catalog.read(ads.items, "ad", ads.encoder)
    ranker = Ranker(Scorer(model, ads.encoder, ads.labels), catalog)
    context = {name: tf.constant(own) for name, own in rank_request(ads).items()}
    candidates = context.pop("candidates")
    assert bool(ranker.towers) == has_towers
    assert_close(ranker(context, candidates), model(ads.encoder.for_serving().encode(pairs(ads))))


def test_an_unknown_item_falls_into_no_bucket_of_a_cross(ads):
    ranked = ads.session.run("rank", rank_request(ads) | {"candidates": [["new"]] * 5})
    rows = ads.rows[CONTEXT][:5].assign(ad="new", price=0.0, content=None)
    inputs, layout = ads.encoder.for_serving().encode(rows), ads.encoder.layout
    inputs["ids"][:, layout.slots("hashed", "price", "band", "content")] = fk.fields.UNSEEN
    inputs["values"][:, layout.slots("price")] = 1
    assert_close(ranked, ads.model(inputs))


def test_towers_give_a_query_for_each_label(ads, randomized):
    fields = {name: ads.encoder.fields[name] for name in ("ad", "history", "position", "taste")}
    encoder = fk.FieldEncoder(fields)
    encoder.adapt(ads.log)
    model = randomized(fk.models.FwFM(encoder.layout, 2, labels=ads.labels))
    towers = fk.serving.Towers(model, encoder, fk.serving.Catalog.read(ads.items, "ad", encoder))
    queries = towers.query({name: tf.constant(own) for name, own in rank_request(ads).items()})
    scores = {
        own: tf.sigmoid(query @ tf.transpose(towers.items())) for own, query in queries.items()
    }
    assert_close(scores, model(encoder.encode(pairs(ads))))
