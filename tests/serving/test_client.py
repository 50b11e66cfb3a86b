"""The clients against stand-ins that keep TF Serving's rules, and against a real one if any."""

import contextlib
import http.server
import json
import os
import shutil
import socket
import subprocess
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import yaml
from google.protobuf import json_format, text_format

import fwfm_keras as fk
from fwfm_keras.serving import client as client_module
from fwfm_keras.serving.requests import probe_rows

pytest.importorskip("tensorflow_serving")

import grpc
from tensorflow_serving.apis import get_model_metadata_pb2, predict_pb2, prediction_service_pb2_grpc
from tensorflow_serving.config import model_server_config_pb2

DEPLOY = Path(__file__).parents[2] / "deploy"


def run_strictly(session, signature, inputs, ignore_others=False):
    """The server coerces nothing and needs every input. If it batches, it pads candidates."""
    if signature not in session.signatures:
        raise ValueError(f"Serving signature key {signature} not found.")
    needed = session.signatures[signature].inputs
    if set(needed) - set(inputs) or (set(inputs) - set(needed) and not ignore_others):
        raise ValueError(f"The inputs are {list(needed)}.")
    for name, tensor in needed.items():
        allowed = (str, bytes) if tensor.dtype == tf.string else (int, float)
        if not all(type(cell) in allowed for cell in tf.nest.flatten(inputs[name])):
            raise ValueError(f"The input {name} has a wrong type.")
    if signature == "rank":
        inputs["candidates"] = [keys + keys[:1] for keys in inputs["candidates"]]
    return session.run(signature, inputs)


@pytest.fixture
def loaded(session):
    """The version that the stand-ins serve, and how often they were asked to describe it."""
    return types.SimpleNamespace(session=session, described=0)


@pytest.fixture
def rest_address(loaded):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path not in ("/v1/models/ads/metadata", "/v1/models/ads/versions/1/metadata"):
                return self.reply(404, {"error": "Servable not found"})
            loaded.described += 1
            signatures = loaded.session.signatures
            found = {key: json_format.MessageToDict(s) for key, s in signatures.items()}
            self.reply(200, {"metadata": {"signature_def": {"signature_def": found}}})

        def do_POST(self):
            assert self.path.endswith(":predict")
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            try:
                outputs = run_strictly(loaded.session, body["signature_name"], body["inputs"], True)
            except ValueError as error:
                return self.reply(400, {"error": str(error)})
            named = {name: output.tolist() for name, output in outputs.items()}
            self.reply(200, {"outputs": named if len(named) > 1 else named.popitem()[1]})

        def reply(self, status, body):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def grpc_address(loaded):
    class Service(prediction_service_pb2_grpc.PredictionServiceServicer):
        def GetModelMetadata(self, request, context):
            spec = request.model_spec
            if spec.name != "ads" or spec.version.value > 1 or spec.version_label:
                context.abort(grpc.StatusCode.NOT_FOUND, "Servable not found")
            reply = get_model_metadata_pb2.GetModelMetadataResponse()
            loaded.described += 1
            signatures = get_model_metadata_pb2.SignatureDefMap(
                signature_def=loaded.session.signatures
            )
            reply.metadata[request.metadata_field[0]].Pack(signatures)
            return reply

        def Predict(self, request, context):
            inputs = {name: tf.make_ndarray(t).tolist() for name, t in request.inputs.items()}
            try:
                outputs = run_strictly(loaded.session, request.model_spec.signature_name, inputs)
            except ValueError as error:
                context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
            tensors = {name: tf.make_tensor_proto(output) for name, output in outputs.items()}
            return predict_pb2.PredictResponse(outputs=tensors)

    server = grpc.server(ThreadPoolExecutor(1))
    prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(Service(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    yield f"127.0.0.1:{port}"
    server.stop(None).wait()


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    for name in ("no_proxy", "no_grpc_proxy"):
        monkeypatch.setenv(name, "127.0.0.1", prepend=",")


@pytest.fixture(params=["rest", "grpc"])
def connect(request):
    kind = {"rest": fk.serving.RestClient, "grpc": fk.serving.GrpcClient}[request.param]
    address = request.getfixturevalue(f"{request.param}_address")
    return lambda model="ads", **options: kind(address, model, **options)


def test_a_data_frame_is_sent_as_training_read_it(connect, exported, rows, monkeypatch):
    monkeypatch.setattr(client_module, "_ROWS_PER_REQUEST", 4)
    untidy = rows.assign(
        ad=[1, 2, 3, 1, None, 99],
        site=rows["site"].replace({"": None}),
        tags=rows["tags"].str.split("|"),
        click=0,
    )
    scores = connect(version=1, separators={"tags": "|"}).predict(untidy)
    np.testing.assert_allclose(scores, exported.scores[:, 0], atol=1e-6)


def test_explain_and_rank(connect, exported, rows):
    terms = connect().explain(rows)
    logits = sum(term.sum(axis=1) for term in terms.values())
    np.testing.assert_allclose(1 / (1 + np.exp(-logits)), exported.scores[:, 0], atol=1e-6)
    scores = connect().rank(rows[:3], [1, 2, 3])  # the items of those three rows
    assert scores.shape == (3, 3)
    np.testing.assert_allclose(scores.diagonal(), exported.scores[:3, 0], atol=1e-5)


@pytest.fixture(scope="module")
def other_version(rows, randomized, tmp_path_factory):
    """It has fewer fields and no `rank`, and reads `visits` as a token."""
    encoder = fk.FieldEncoder({"site": fk.Categorical(1), "visits": fk.Categorical(1)})
    encoder.adapt(rows)
    model = randomized(fk.models.FM(encoder.layout, 2))
    with fk.serving.SessionModel(fk.export(model, encoder, tmp_path_factory.mktemp("m"))) as other:
        yield other, model(encoder.encode(rows))[:, 0]


def test_a_client_follows_a_version_with_other_fields(
    connect, loaded, other_version, exported, rows
):
    client, first, (second, expected) = connect(), loaded.session, other_version
    client.predict(rows), client.predict(rows)
    assert loaded.described == 1
    for columns in (list(rows), ["site", "visits"]):  # The server refuses; the client refuses.
        loaded.session = second
        pieces = iter([rows[columns][:2], rows[columns][2:]])
        np.testing.assert_allclose(client.predict(pieces), expected, atol=1e-6)
        with pytest.raises(fk.InputError, match="without 'rank'"):
            client.rank(rows, [1])
        loaded.session = first
        np.testing.assert_allclose(client.predict(rows), exported.scores[:, 0], atol=1e-6)
    loaded.session = second
    client.predict(rows)
    loaded.session = first
    assert client.rank(rows, [1]).shape == (6, 1)


def test_several_labels_and_vectors(connect, loaded, ads):
    loaded.session, client = ads.session, connect()
    rows = ads.rows.drop(columns="position")
    scores, ranked = client.predict(rows), client.rank(rows, list(rows["ad"]))
    for label in ads.labels:
        np.testing.assert_allclose(scores[label], ads.scores[label], atol=1e-6)
        np.testing.assert_allclose(ranked[label].diagonal(), ads.scores[label], atol=2e-6)
    assert "click/pairs" in client.explain(rows.assign(taste=None))


def test_failures_are_explained(connect, rows):
    for client in (connect("other"), connect(version=2), connect(version="canary")):
        with pytest.raises(fk.serving.ServerError, match="Servable not found"):
            client.predict(rows)
    with pytest.raises(fk.InputError, match="no column 'price'"):
        connect().predict(rows.drop(columns="price"))
    with pytest.raises(fk.InputError, match="nothing to send"):
        connect().rank(rows, [])


@pytest.mark.parametrize("kind", [fk.serving.RestClient, fk.serving.GrpcClient])
def test_a_server_that_does_not_answer(kind, rows):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(fk.serving.ServerError, match=address):
            kind(address, "ads", timeout=0.1).predict(rows)


def test_the_deployment_files_fit_together():
    service = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]["serving"]
    files = [flag.split("=/config/")[1] for flag in service["command"] if "=/config/" in flag]
    (models,) = ((DEPLOY / name).read_text() for name in files)
    config = text_format.Parse(models, model_server_config_pb2.ModelServerConfig())
    assert config.model_config_list.config[0].base_path.startswith("/models/")
    assert not any("batching" in flag for flag in service["command"])
    assert all(port.startswith("127.0.0.1:") for port in service["ports"])


@pytest.fixture
def live_server(request):
    """A model folder, and the REST and gRPC addresses of a real TF Serving that serves it."""
    if given := os.environ.get("FWFM_LIVE_SERVER"):
        yield given.split(",")
        return
    if not shutil.which("tensorflow_model_server"):
        pytest.skip("needs tensorflow_model_server, or FWFM_LIVE_SERVER=FOLDER,REST,GRPC")
    folder = request.getfixturevalue("exported").version.parent
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        rest, rpc = a.getsockname()[1], b.getsockname()[1]
    flags = [
        *(f"--rest_api_port={rest}", f"--port={rpc}"),
        *(f"--model_name={folder.name}", f"--model_base_path={folder}"),
    ]
    with subprocess.Popen(["tensorflow_model_server", *flags]) as server:
        for _ in range(600):  # It opens the REST port once the model is loaded and warm.
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", rest)):
                break
            time.sleep(0.1)
        yield folder, f"127.0.0.1:{rest}", f"127.0.0.1:{rpc}"
        server.terminate()


def test_a_real_server_scores_like_the_session(live_server):
    folder, rest, rpc = live_server
    served, name = fk.serving.load(folder), Path(folder).name
    rows = probe_rows(served.encoder)
    with fk.serving.SessionModel(served.path) as session:
        for client in (fk.serving.RestClient(rest, name), fk.serving.GrpcClient(rpc, name)):
            np.testing.assert_allclose(client.predict(rows), served.predict(rows), atol=1e-5)
            for term, values in session.run("explain", rows).items():
                np.testing.assert_allclose(client.explain(rows)[term], values, atol=1e-5)
            if served.metadata["catalog"]:
                expected = session.run("rank", rows | {"candidates": [["1", "2"]] * 16})["scores"]
                np.testing.assert_allclose(client.rank(rows, [1, 2]), expected, atol=1e-5)
