"""Reads TFRecord files of `tf.Example`s as columns of lists."""

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import tensorflow as tf
from google.protobuf.message import DecodeError

from fwfm_keras.data.columns import Chunk, place_of_row
from fwfm_keras.data.partitions import Wanted
from fwfm_keras.errors import InputError

_BATCH_RECORDS = 8192
_RECORDS_SEARCHED = 1000
_DTYPES = {"bytes_list": tf.string, "float_list": tf.float32, "int64_list": tf.int64}


def tfrecord_chunks(path: str, wanted: Wanted, compression: str) -> Iterator[Chunk]:
    """Yields the named features, or else the features of the first records."""
    records = tf.data.TFRecordDataset(path, compression).batch(_BATCH_RECORDS)
    try:
        keys, dtypes = _find_features(records, path, wanted)
        features = {key: tf.io.RaggedFeature(dtypes[key]) for key in keys.values()}
        for number, batch in enumerate(records):
            parsed = tf.io.parse_example(batch, features)
            columns = {name: _to_lists(parsed[key]) for name, key in keys.items()}
            yield Chunk(columns, partial(place_of_row, path, number * _BATCH_RECORDS))
    except (tf.errors.OpError, DecodeError) as error:
        cause = str(error).rpartition("}}")[2].partition("[")[0].strip()
        raise InputError(f"{path} cannot be read as tf.Examples: {cause:.300}") from None


def _find_features(
    records: tf.data.Dataset, path: str, wanted: Wanted
) -> tuple[dict[str, str], dict[str, tf.DType]]:
    """Returns each name's key and each key's type. A rare feature may first appear late."""
    dtypes: dict[str, tf.DType | None] = {}
    names = wanted.in_file([]) or ()
    serialized = itertools.chain.from_iterable(batch.numpy() for batch in records)
    for count, record in enumerate(serialized, 1):
        for key, feature in tf.train.Example.FromString(record).features.feature.items():
            dtypes[key] = dtypes.get(key) or _DTYPES.get(feature.WhichOneof("kind"))
        if count >= _RECORDS_SEARCHED and all(dtypes.get(name) for name in names):
            break
    header = sorted(dtypes)
    keys = {name: header[at] for name, at in wanted.find(header, path).items()}
    return keys, {key: dtype or tf.string for key, dtype in dtypes.items()}


def _to_lists(ragged: tf.RaggedTensor) -> pa.Array:
    values = pa.array(ragged.values.numpy(), pa.binary() if ragged.dtype == tf.string else None)
    return pa.ListArray.from_arrays(ragged.row_splits.numpy().astype(np.int32), values)
