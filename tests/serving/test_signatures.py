"""The export against TF Serving's rules, through the Session loader that it uses."""

import collections
import json
import shutil
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

import fwfm_keras as fk
from fwfm_keras.serving import graph, requests
from fwfm_keras.serving.scorer import Scorer
from fwfm_keras.serving.signatures import make_signatures

WITHOUT_OUR_PACKAGE = """
import json, sys
sys.modules["fwfm_keras"] = None
import tensorflow as tf
session = tf.compat.v1.Session(graph=tf.Graph())
with session.graph.as_default():
    meta_graph = tf.compat.v1.saved_model.loader.load(session, ["serve"], sys.argv[1])
signature = meta_graph.signature_def["columns"]
feeds = {signature.inputs[name].name: column for name, column in json.load(sys.stdin).items()}
print(session.run(signature.outputs["outputs"].name, feeds).tolist())
"""


def columns(rows):
    return {name: column.to_numpy() for name, column in rows.items()}


def test_a_moved_export_scores_in_a_process_without_our_package(exported, rows, tmp_path):
    shutil.copytree(exported.version, tmp_path / "moved")
    process = subprocess.run(
        [sys.executable, "-c", WITHOUT_OUR_PACKAGE, tmp_path / "moved"],
        input=json.dumps(rows.to_dict("list")),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    np.testing.assert_allclose(json.loads(process.stdout), exported.scores, rtol=0, atol=1e-6)


@pytest.mark.parametrize("part", [slice(6), *(slice(n, n + 1) for n in range(6)), slice(0)])
def test_every_way_to_score_agrees_singly_and_batched(exported, session, rows, part):
    raw = columns(rows[part])
    found = [
        session.run("columns", raw)["outputs"],
        session.run("serving_default", {"inputs": requests.to_examples(raw)})["outputs"],
    ]
    for scores in found:
        assert scores.shape == exported.scores[part].shape
        np.testing.assert_allclose(scores, exported.scores[part], rtol=0, atol=1e-6)
    assert np.ptp(exported.scores) > 0.1


def test_a_keras_file_and_the_python_loader_agree_too(exported, encoder, rows, tmp_path):
    exported.model.save(tmp_path / "model.keras")
    reloaded = keras.saving.load_model(tmp_path / "model.keras")(encoder.encode(rows))
    loaded = tf.saved_model.load(str(exported.version))
    tensors = {name: tf.constant(column) for name, column in columns(rows).items()}
    for scores in (reloaded, loaded.signatures["columns"](**tensors)["outputs"]):
        np.testing.assert_allclose(scores, exported.scores, rtol=0, atol=1e-6)


def test_contributions_add_up_to_the_logit(exported, session, rows):
    terms = session.run("explain", columns(rows))
    widths = {name: term.shape[1] for name, term in terms.items()}
    assert widths == {"bias": 1, "linear": 8, "pairs": 28}
    logits = sum(term.sum(axis=1, keepdims=True) for term in terms.values())
    np.testing.assert_allclose(1 / (1 + np.exp(-logits)), exported.scores, rtol=0, atol=1e-6)


def test_an_example_may_leave_features_out_and_bring_others(session, rows):
    example = tf.train.Example()
    example.features.feature["click"].int64_list.value.append(1)
    example.features.feature["site"].Clear()
    blank = {name: [np.nan] if column.dtype == "float32" else [""] for name, column in rows.items()}
    scores = session.run("serving_default", {"inputs": [example.SerializeToString()]})
    assert scores["outputs"] == session.run("columns", blank)["outputs"]


def test_signatures_suit_rest_batching_and_regress(session, encoder):
    signatures = {k: v for k, v in session.signatures.items() if not k.startswith("__")}
    assert set(signatures) == {"serving_default", "columns", "explain", "rank"}
    for signature in signatures.values():
        for tensor in (*signature.inputs.values(), *signature.outputs.values()):
            assert tensor.dtype in (tf.string, tf.float32)
            assert tensor.tensor_shape.dim[0].size == -1
    default = signatures["serving_default"]
    assert (list(default.inputs), list(default.outputs)) == (["inputs"], ["outputs"])
    assert set(signatures["columns"].inputs) == set(encoder.fields)
    assert set(signatures["rank"].inputs) == {"site", "user", "visits", "when", "candidates"}


def test_the_graph_holds_only_established_ops(exported, unusual_ops):
    assert unusual_ops(exported.version) == set()


def test_every_warm_up_record_runs(exported, session):
    logs = pytest.importorskip("tensorflow_serving.apis.prediction_log_pb2")
    file = exported.version / "assets.extra" / "tf_serving_warmup_requests"
    warmed = set()
    for record in tf.data.TFRecordDataset(str(file)).as_numpy_iterator():
        request = logs.PredictionLog.FromString(record).predict_log.request
        name = request.model_spec.signature_name
        assert set(request.inputs) == set(session.signatures[name].inputs)
        outputs = session.run(name, {k: tf.make_ndarray(v) for k, v in request.inputs.items()})
        assert all(np.isfinite(output).all() and len(output) == 1 for output in outputs.values())
        warmed.add(name)
    assert warmed == {"serving_default", "columns", "explain", "rank"}


@pytest.mark.parametrize("file", ["request.json", "rank_request.json"])
def test_sample_requests_run(exported, session, file):
    request = json.loads((exported.version / "assets.extra" / file).read_text())
    (scores,) = session.run(request["signature_name"], request["inputs"]).values()
    assert ((scores > 0) & (scores < 1)).all()


def test_only_the_vocabulary_holds_users_values(exported):
    files = [file for file in exported.version.rglob("*") if file.is_file()]
    assert [file.name for file in files if b"secret" in file.read_bytes()] == ["encoder.json"]


def test_ops_do_not_grow_with_the_fields(encoder, rows):
    def ops(copies):
        names = {f"{name}{n}": name for n in range(copies) for name in encoder.fields}
        wide = fk.FieldEncoder({new: encoder.fields[old] for new, old in names.items()})
        wide.adapt({new: rows[old][:-1] for new, old in names.items()})
        signatures = make_signatures(Scorer(fk.models.FwFM(wide.layout), wide), None)
        function, specs = signatures["serving_default"]
        traced = tf.function(function, autograph=False).get_concrete_function(specs)
        return collections.Counter(node.op for node in graph.nodes(traced.graph.as_graph_def()))

    few = ops(2)
    assert ops(6) == few
    # Single tokens and lists are each looked up in two spellings, and single tokens first as sent.
    assert few["LookupTableFindV2"] == 5


def test_awkward_field_names_are_kept(randomized, tmp_path):
    names = [
        "a.b",
        "a_b",
        "user id",
        "广告位",
        "$x$",
        "<b>",
        "inputs",
        "C1",
        "c1",
        "self",
        "input_0",
    ]
    rows = {
        name: list(np.random.default_rng(n).permutation(list("abcd")))
        for n, name in enumerate(names)
    }
    encoder = fk.FieldEncoder({name: fk.Categorical(1) for name in names})
    encoder.adapt(rows)
    model = randomized(fk.models.FM(encoder.layout, 2))

    version = fk.export(model, encoder, tmp_path, catalog={"<b>": ["a"]}, item_key="<b>")

    with fk.serving.SessionModel(version) as session:
        assert set(session.signatures["columns"].inputs) == set(names)
        scores = session.run("columns", rows)["outputs"]
    np.testing.assert_allclose(scores, model(encoder.encode(rows)), atol=1e-6)
    card = (version / "assets.extra" / "model_card.md").read_text(encoding="utf-8")
    assert all(f"| {cell} |" in card for cell in ("广告位", "a_b", r"\$x\$", r"\<b\>"))


def test_the_python_loader_takes_awkward_names(randomized, tmp_path):
    rows = {"user id": ["a", "b"], "Site": ["b", "a"], "ad.size": ["a", "a"]}
    encoder = fk.FieldEncoder({name: fk.Categorical(1) for name in rows})
    encoder.adapt(rows)
    model = randomized(fk.models.LR(encoder.layout))
    loaded = tf.saved_model.load(str(fk.export(model, encoder, tmp_path)))
    scores = loaded.signatures["columns"](**{name: tf.constant(v) for name, v in rows.items()})
    np.testing.assert_allclose(scores["outputs"], model(encoder.encode(rows)), atol=1e-6)
