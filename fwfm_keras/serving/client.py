"""Calling TF Serving with a DataFrame."""

import abc
import functools
import json
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf
from google.protobuf import json_format
from tensorflow.core.framework.types_pb2 import DT_FLOAT
from tensorflow.core.protobuf.meta_graph_pb2 import SignatureDef

from fwfm_keras.data import ColumnType, ListColumn, VectorColumn, to_batches
from fwfm_keras.errors import FwfmError, InputError
from fwfm_keras.serving.catalog import CANDIDATES
from fwfm_keras.serving.requests import Request, as_request, to_json
from fwfm_keras.serving.scorer import only_or_all

# This keeps each reply small, so that it arrives within the timeout.
_ROWS_PER_REQUEST = 1024

# For each signature: the type of each input, and the outputs' names.
Signatures = dict[str, tuple[dict[str, ColumnType], list[str]]]


class ServerError(FwfmError):
    """Says that the server could not be reached, or that it refused a request."""


class _Refusal(ServerError):
    """The server answered, with an error."""


class Client(abc.ABC):
    """Sends rows as training read them: ids as text, and missing values as `""` and NaN.

    The server says which columns it needs, and the others are not sent. When a new version needs
    other columns, the client asks again.
    """

    def __init__(
        self,
        address: str,
        model: str,
        version: int | str | None = None,
        separators: Mapping[str, str] | None = None,
        timeout: float = 10.0,
    ) -> None:
        self.address, self.model, self.version, self.timeout = address, model, version, timeout
        self._lists = {name: ListColumn(text) for name, text in (separators or {}).items()}
        self._signatures: Signatures = {}

    def predict(self, rows: Any) -> Any:
        """Returns a score for each row. Several labels give a dict of such arrays."""
        return only_or_all({key: own.ravel() for key, own in self._ask("columns", rows).items()})

    def explain(self, rows: Any) -> dict[str, np.ndarray]:
        """Returns each term's `(rows, columns)` contributions to the logit.

        With several labels, the terms have names such as `conversion/pairs`.
        """
        return self._ask("explain", rows)

    def rank(self, contexts: Any, candidates: Sequence[Any]) -> Any:
        """Returns the scores of the given item keys, with the shape `(contexts, candidates)`.

        Several labels give a dict of such arrays.
        """
        keys = _typed({CANDIDATES: candidates}, {CANDIDATES: "token"})[CANDIDATES]
        return only_or_all(self._ask("rank", contexts, keys))

    @abc.abstractmethod
    def _describe(self) -> Signatures:
        """Returns the signatures of the version that the server would use now."""

    @abc.abstractmethod
    def _send(self, signature: str, request: Request) -> Mapping[str, Any]:
        """Sends one request, and returns its outputs by name."""

    def _ask(self, signature: str, rows: Any, keys: np.ndarray | None = None) -> Request:
        rows = list(rows) if isinstance(rows, Iterator) else rows  # They may be read twice.
        known = self._signatures = self._signatures or self._describe()
        try:
            return self._run(signature, rows, keys)
        except (_Refusal, InputError):
            # The server may have loaded a version with other fields since it was asked.
            self._signatures = self._describe()
            if self._signatures == known:
                raise
        return self._run(signature, rows, keys)

    def _columns(self, signature: str, rows: Any) -> Request:
        if signature not in self._signatures:
            raise InputError(f"The model {self.model!r} was exported without {signature!r}.")
        columns: dict[str, ColumnType] = {
            name: self._lists.get(name, kind) if kind == "token" else kind
            for name, kind in self._signatures[signature][0].items()
            if (signature, name) != ("rank", CANDIDATES)
        }
        return _typed(rows, columns)

    def _run(self, signature: str, rows: Any, keys: np.ndarray | None) -> Request:
        request, width = self._columns(signature, rows), None
        if keys is not None:
            request[CANDIDATES] = np.tile(keys, (len(next(iter(request.values()))), 1))
            width = len(keys)  # A server that batches pads a request to the longest list of keys.
        replies = [
            self._send(signature, {k: v[at : at + _ROWS_PER_REQUEST] for k, v in request.items()})
            for at in range(0, len(next(iter(request.values()))), _ROWS_PER_REQUEST)
        ]
        return {
            name: np.concatenate(
                [np.asarray(reply[name], np.float32)[:, :width] for reply in replies]
            )
            for name in replies[0]
        }


class RestClient(Client):
    """Calls TF Serving's REST API with the rows of a DataFrame, an Arrow table or a dict of arrays.

    It has the methods `predict`, `explain` and `rank`, and sends only the columns that the served
    version needs.

    Args:
        address: the server's address, such as `http://localhost:8501`.
        model: the model's name on the server.
        version: a version's number or label. The default is the newest.
        separators: the field's separator, for each column that holds Python or Arrow lists.
        timeout: how many seconds to wait for each reply.

    Example:
        >>> client = fk.serving.RestClient("localhost:8501", "ads")
        >>> client.predict({"site": ["news"], "ad": [7]})  # doctest: +SKIP
    """

    def _describe(self) -> Signatures:
        found = self._fetch("/metadata")["metadata"]["signature_def"]["signature_def"]
        return _described(
            {
                key: json_format.ParseDict(own, SignatureDef(), ignore_unknown_fields=True)
                for key, own in found.items()
            }
        )

    def _send(self, signature: str, request: Request) -> Mapping[str, Any]:
        outputs = self._fetch(":predict", to_json(signature, request).encode())["outputs"]
        # The reply leaves out the name of an only output.
        names = self._signatures[signature][1]
        return outputs if isinstance(outputs, dict) else {names[0]: outputs}

    def _fetch(self, action: str, body: bytes | None = None) -> Any:
        path = f"/v1/models/{self.model}"
        if self.version is not None:
            path += f"/{'labels' if isinstance(self.version, str) else 'versions'}/{self.version}"
        root = self.address if "://" in self.address else f"http://{self.address}"
        url = root.rstrip("/") + urllib.parse.quote(path) + action
        request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
        try:
            with urllib.request.urlopen(request, timeout=self.timeout) as reply:
                return json.load(reply)
        except urllib.error.HTTPError as error:
            reason = error.read(2000).decode(errors="replace")
            raise _Refusal(f"{url} answered {error.code}: {reason}") from None
        except (OSError, ValueError) as error:
            raise ServerError(f"No answer from TF Serving at {url}: {error}") from None


class GrpcClient(Client):
    """Calls TF Serving's gRPC API, without TLS. It needs the extra `client`.

    Its methods are the same as those of `RestClient`.

    Args:
        address: the server's address, such as `localhost:8500`.
        model: the model's name on the server.
        version: a version's number or label. The default is the newest.
        separators: the field's separator, for each column that holds Python or Arrow lists.
        timeout: how many seconds to wait for each reply.

    Example:
        >>> client = fk.serving.GrpcClient("localhost:8500", "ads")
        >>> client.predict({"site": ["news"], "ad": [7]})  # doctest: +SKIP
    """

    @functools.cached_property
    def _stub(self) -> Any:
        try:
            import grpc
            from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub
        except ImportError as error:
            raise FwfmError('gRPC needs the extra `client`: `pip install ".[client]"`.') from error
        options = [("grpc.max_receive_message_length", -1)]  # `explain` passes the usual 4 MB
        return PredictionServiceStub(grpc.insecure_channel(self.address, options))

    def _describe(self) -> Signatures:
        method = self._stub.GetModelMetadata
        from tensorflow_serving.apis import get_model_metadata_pb2 as messages

        request = messages.GetModelMetadataRequest(metadata_field=["signature_def"])
        signatures = messages.SignatureDefMap()
        self._call(method, request).metadata["signature_def"].Unpack(signatures)
        return _described(signatures.signature_def)

    def _send(self, signature: str, request: Request) -> Mapping[str, Any]:
        from tensorflow_serving.apis.predict_pb2 import PredictRequest

        tensors = {name: tf.make_tensor_proto(column) for name, column in request.items()}
        message = PredictRequest(model_spec={"signature_name": signature}, inputs=tensors)
        outputs = self._call(self._stub.Predict, message).outputs
        return {name: tf.make_ndarray(tensor) for name, tensor in outputs.items()}

    def _call(self, method: Any, message: Any) -> Any:
        import grpc

        message.model_spec.name = self.model
        if isinstance(self.version, str):
            message.model_spec.version_label = self.version
        elif self.version is not None:
            message.model_spec.version.value = self.version
        try:
            return method(message, timeout=self.timeout)
        except grpc.RpcError as error:
            is_silent = error.code().name in ("UNAVAILABLE", "DEADLINE_EXCEEDED")
            message = f"{self.address}: {error.code().name}: {error.details()}"
            raise (ServerError if is_silent else _Refusal)(message) from None


def _described(definitions: Mapping[str, SignatureDef]) -> Signatures:
    return {
        key: ({name: _type_of(tensor) for name, tensor in own.inputs.items()}, list(own.outputs))
        for key, own in definitions.items()
    }


def _type_of(tensor: Any) -> ColumnType:
    if tensor.dtype != DT_FLOAT:
        return "token"
    axes = tensor.tensor_shape.dim
    return VectorColumn(axes[1].size) if len(axes) > 1 else "number"


def _typed(rows: Any, columns: Mapping[str, ColumnType]) -> Request:
    if not (batches := list(to_batches(rows, columns))):
        raise InputError("There is nothing to send: no rows, or no candidates.")
    return as_request(pa.Table.from_batches(batches), columns)
