"""Arrow batches to and from `tf.Example` files, a batch at a time. A blank is an empty feature."""

import os
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf
from tfx_bsl.coders import example_coder

from fwfm_keras.config import Config
from fwfm_keras.data import ClickLog, Columns, ColumnType, VectorColumn
from fwfm_keras.data.outcomes import with_columns
from fwfm_keras.data.tensors import to_arrow
from fwfm_keras.store import files

# The newest day's training rows, its held-out rows, and the earlier days' training rows.
TRAIN, EVAL, HISTORY = "train", "eval", "history"
# The earlier days' held-out rows, which are there only if the newest day's are few.
EARLIER_EVAL = "earlier_eval"
TEST = "test"

_BATCH_ROWS = 8192
_BUNDLE_BYTES = 32 << 20
_GZIP = tf.io.TFRecordOptions("GZIP", compression_level=1)


def example_columns(config: Config) -> Columns:
    """Returns the features of a labelled example. A label is absent where it does not count."""
    numbers: Columns = dict.fromkeys(config.data.labels, "number")
    return {**ClickLog(config).columns, **numbers}


def dtype_of(kind: ColumnType) -> tf.DType:
    return tf.float32 if kind == "number" or isinstance(kind, VectorColumn) else tf.string


def shards(examples_uri: str, *splits: str) -> list[str]:
    return shards_in(os.path.join(examples_uri, f"Split-{split}") for split in splits)


def split_of(shard: str) -> str:
    return os.path.basename(os.path.dirname(shard)).removeprefix("Split-")


def shards_in(folders: Iterable[str]) -> list[str]:
    return [path for folder in folders for path in files.children(folder)]


def bundles(examples_uri: str, *splits: str) -> list[list[str]]:
    """Groups the shards, so that each group is large enough to be worth starting a worker."""
    groups: dict[int, list[str]] = {}
    size = 0
    for path in shards(examples_uri, *splits):
        groups.setdefault(size // _BUNDLE_BYTES, []).append(path)
        size += files.info(path).size
    return list(groups.values())


def write(path: str, batches: Iterable[pa.RecordBatch]) -> int:
    """Writes one shard, and returns its number of rows."""
    rows = 0
    tf.io.gfile.makedirs(os.path.dirname(path))
    with tf.io.TFRecordWriter(path, _GZIP) as writer:
        for batch in batches:
            rows += len(batch)
            for record in example_coder.RecordBatchToExamples(as_features(batch)):
                writer.write(record)
    return rows


def read(paths: Iterable[str], columns: Columns) -> Iterator[pa.RecordBatch]:
    """Yields batches like those of `fk.data.read`."""
    return (parse(records, columns) for records in read_serialized(paths))


def read_labelled(paths: Iterable[str], config: Config) -> Iterator[pa.RecordBatch]:
    """Yields batches like those of `ClickLog`."""
    for batch in read(paths, example_columns(config)):
        # Another ExampleGen than ours also writes the labels that do not count.
        for name, label in config.data.labels.items():
            if label.given:
                counts = batch[label.given].to_numpy() > 0
                batch = with_columns(batch, {name: np.where(counts, batch[name], np.nan)})
        yield batch


def read_serialized(paths: Iterable[str]) -> tf.data.Dataset:
    files = tf.constant(list(paths), tf.string)
    return tf.data.TFRecordDataset(files, "GZIP").batch(_BATCH_ROWS).prefetch(1)


def parse(records: tf.Tensor, columns: Columns) -> pa.RecordBatch:
    parsed = tf.io.parse_example(records, {name: _feature(kind) for name, kind in columns.items()})
    return pa.record_batch({name: _to_arrow(parsed[name]) for name in columns})


def as_features(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Turns each cell into a list of its values, or null if it is blank, as TFX expects."""
    return pa.record_batch(list(map(_as_lists, batch.columns)), batch.schema.names)


def dense_columns(
    features: Mapping[str, tf.SparseTensor], columns: Columns
) -> dict[str, tf.Tensor]:
    """Turns tf.Transform's sparse inputs into what an encoder's rules take.

    That is a `(batch,)` tensor, or a matrix for vectors, with blanks as `""` and NaN.
    """
    dense = {}
    for name, sparse in features.items():
        rank = 2 if isinstance(columns[name], VectorColumn) else 1
        blanks = tf.fill(sparse.dense_shape[:rank], "" if sparse.dtype == tf.string else np.nan)
        dense[name] = tf.tensor_scatter_nd_update(blanks, sparse.indices[:, :rank], sparse.values)
    return dense


def _feature(kind: ColumnType) -> tf.io.FixedLenFeature | tf.io.RaggedFeature:
    if isinstance(kind, VectorColumn):  # Padding would hide a vector of another length.
        return tf.io.RaggedFeature(tf.float32)
    return tf.io.FixedLenFeature((), dtype_of(kind), np.nan if kind == "number" else "")


def _to_arrow(column: tf.Tensor | tf.RaggedTensor) -> pa.Array:
    if isinstance(column, tf.RaggedTensor):
        return pa.ListArray.from_arrays(column.row_splits.numpy(), to_arrow(column.values))
    return to_arrow(column)


def _as_lists(column: pa.Array) -> pa.Array:
    if pa.types.is_list(column.type):
        lengths, values = pc.list_value_length(column).to_numpy(), column.flatten()
    else:
        if pa.types.is_floating(column.type):
            present = pc.invert(pc.is_nan(column))
        else:
            present, column = pc.not_equal(column, ""), column.cast(pa.large_binary())
        lengths, values = present.to_numpy(zero_copy_only=False), column.filter(present)
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    return pa.LargeListArray.from_arrays(offsets, values, mask=pa.array(lengths == 0))
