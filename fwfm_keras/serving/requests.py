"""Synthetic requests, for checking an export, for warming up a server, and as samples."""

import collections
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from fwfm_keras.data import Columns, ColumnType, VectorColumn
from fwfm_keras.data.vectors import to_matrix
from fwfm_keras.fields import FieldEncoder
from fwfm_keras.fields.inputs import readers
from fwfm_keras.serving.catalog import CANDIDATES, Catalog

Request = dict[str, np.ndarray]


def as_request(rows: pa.Table, columns: Columns) -> Request:
    """Returns typed Arrow columns as the arrays that a signature takes."""
    return {
        name: to_matrix(rows[name].combine_chunks(), kind.size)
        if isinstance(kind, VectorColumn)
        else rows[name].to_numpy()
        for name, kind in columns.items()
    }


def probe_rows(encoder: FieldEncoder, count: int = 16, dense: Columns | None = None) -> Request:
    """Returns known, missing and out-of-vocabulary values. They are real, so never store them.

    `dense` has the columns of a model's further inputs. These get no blanks.
    """
    random = np.random.default_rng(0)
    rows, known = {}, collections.defaultdict[str, list[Any]](list)
    for fitted in encoder.fitted:
        for name, values in fitted.sample_rows().items():
            known[name] += values
    for name, kind in encoder.serving_columns.items():
        others = [_filled(kind, np.nan)] if _is_float(kind) else ["", "example"]
        choices = _column(kind, known[name] + others)
        rows[name] = random.permutation(np.resize(choices, (count, *choices.shape[1:])))
    # A cross needs values that belong together, which shuffling has parted.
    for place, fitted in enumerate(own for own in encoder.fitted if own.field.is_joint):
        for name, values in fitted.sample_rows().items():
            if values and name in rows:
                rows[name][place % count] = values[0]
    for name, kind in (dense or {}).items():
        rows[name] = random.uniform(0.5, 1, (count, *np.shape(_filled(kind, 0)))).astype(np.float32)
    return rows


def made_up_requests(
    encoder: FieldEncoder, catalog: Catalog | None, dense: Columns | None = None
) -> dict[str, Request]:
    """Returns a one-row request for each signature. None contains any of the user's data."""
    examples = {name: own.example for name, own in readers(encoder.fields).items()}
    row = {}
    for name, kind in {**encoder.serving_columns, **(dense or {})}.items():
        is_plain = name in examples and not isinstance(kind, VectorColumn)
        other = _filled(kind, 1.0) if _is_float(kind) else "example"
        row[name] = _column(kind, [examples[name] if is_plain else other])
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
                feature.float_list.value.extend(np.ravel(value))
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


def _is_float(kind: ColumnType) -> bool:
    return kind == "number" or isinstance(kind, VectorColumn)


def _filled(kind: ColumnType, number: float) -> Any:
    """Returns a cell of a column of floats: the number, or a vector of it."""
    return [number] * (kind.size or 1) if isinstance(kind, VectorColumn) else number


def _column(kind: ColumnType, values: list[Any]) -> np.ndarray:
    return np.array(values, np.float32 if _is_float(kind) else object)
