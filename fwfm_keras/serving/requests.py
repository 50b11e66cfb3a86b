"""Synthetic requests, for checking an export, for warming up a server, and as samples."""

import collections
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from fwfm_keras.fields import FieldEncoder
from fwfm_keras.fields.inputs import readers
from fwfm_keras.serving.catalog import CANDIDATES, Catalog

Request = dict[str, np.ndarray]


def probe_rows(encoder: FieldEncoder, count: int = 16) -> Request:
    """Returns known, missing and out-of-vocabulary values. They are real, so never store them."""
    random = np.random.default_rng(0)
    rows, known = {}, collections.defaultdict[str, list[Any]](list)
    for fitted in encoder.fitted:
        known[fitted.sources[0]] += fitted.samples()
    for name, kind in encoder.columns.items():
        choices = _column(kind, known[name] + ([np.nan] if kind == "number" else ["", "example"]))
        rows[name] = random.permutation(np.resize(choices, count))
    return rows


def made_up_requests(encoder: FieldEncoder, catalog: Catalog | None) -> dict[str, Request]:
    """Returns a one-row request for each signature. None contains any of the user's data."""
    examples = {name: own.example for name, own in readers(encoder.fields).items()}
    row = {
        name: _column(kind, [examples.get(name, "example")])
        for name, kind in encoder.columns.items()
    }
    requests = {"serving_default": {"inputs": to_examples(row)}, "columns": row, "explain": row}
    if catalog:
        context = {name: row[name] for name in catalog.context_fields}
        requests["rank"] = context | {CANDIDATES: _column("token", [["item-1", "item-2"]])}
    return requests


def to_examples(rows: Request) -> np.ndarray:
    """Returns each row as a serialised tf.Example."""
    examples = [tf.train.Example() for _ in next(iter(rows.values()))]
    for name, column in rows.items():
        for example, value in zip(examples, column.tolist(), strict=True):
            feature = example.features.feature[name]
            if isinstance(value, str):
                feature.bytes_list.value.append(value.encode())
            else:
                feature.float_list.value.append(value)
    return np.array([example.SerializeToString() for example in examples], object)


def to_json(signature: str, request: Request) -> str:
    """Returns the body of a REST request. A missing number is a bare NaN, as TF Serving expects."""
    inputs = {name: column.tolist() for name, column in request.items()}
    return json.dumps({"signature_name": signature, "inputs": inputs})


def write_warm_up(requests: Mapping[str, Request], file: Path) -> None:
    """Writes a `PredictionLog` for each request.

    Its four nested messages are encoded by hand, so that the core does not need TF Serving's API.
    """
    with tf.io.TFRecordWriter(str(file)) as writer:
        for signature, request in requests.items():
            message = _field(1, _field(3, signature.encode()))  # model_spec.signature_name
            for name, column in request.items():
                tensor = tf.make_tensor_proto(column).SerializeToString()
                message += _field(2, _field(1, name.encode()) + _field(2, tensor))  # inputs[name]
            writer.write(_field(6, _field(1, message)))  # predict_log.request


def _field(number: int, payload: bytes) -> bytes:
    """A length-delimited field of a protocol buffer."""
    head, length = [number << 3 | 2], len(payload)
    while length > 0x7F:
        head.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*head, length]) + payload


def _column(kind: Any, values: list[Any]) -> np.ndarray:
    return np.array(values, np.float32 if kind == "number" else object)
