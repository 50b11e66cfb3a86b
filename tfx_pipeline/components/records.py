"""Arrow batches to and from `tf.Example` files, a batch at a time. A blank is an empty feature."""

import os
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf
from tfx_bsl.coders import example_coder

from fwfm_keras.config import Config
from fwfm_keras.data import ClickLog, Columns, reservoir
from fwfm_keras.data.tensors import to_arrow
from fwfm_keras.store import files

# The newest day's training rows, its held-out rows, and the earlier days' training rows.
TRAIN, EVAL, HISTORY = "train", "eval", "history"
# The earlier days' held-out rows, which are there only if the newest day's are few.
EARLIER_EVAL = "earlier_eval"
TEST = "test"

_BATCH_ROWS, _SAMPLE_ROWS = 8192, 50_000
_BUNDLE_BYTES = 32 << 20
_GZIP = tf.io.TFRecordOptions("GZIP", compression_level=1)


def example_columns(config: Config) -> Columns:
    """Returns the features of a labelled example."""
    return {**ClickLog(config).columns, config.data.label: "number"}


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
    return read(paths, example_columns(config))


def sample(paths: Iterable[str], config: Config) -> pa.Table:
    """Returns a uniform sample of labelled rows, which is large enough for a gate."""
    return reservoir(read_labelled(paths, config), _SAMPLE_ROWS)[0]


def read_serialized(paths: Iterable[str]) -> tf.data.Dataset:
    files = tf.constant(list(paths), tf.string)
    return tf.data.TFRecordDataset(files, "GZIP").batch(_BATCH_ROWS).prefetch(1)


def parse(records: tf.Tensor, columns: Columns) -> pa.RecordBatch:
    features = {
        name: tf.io.FixedLenFeature((), tf.float32, np.nan)
        if kind == "number"
        else tf.io.FixedLenFeature((), tf.string, "")
        for name, kind in columns.items()
    }
    parsed = tf.io.parse_example(records, features)
    return pa.record_batch({name: to_arrow(parsed[name]) for name in columns})


def as_features(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Turns each cell into a list of one value, or null if it is blank, as TFX expects."""
    return pa.record_batch(list(map(_as_lists, batch.columns)), batch.schema.names)


def dense_columns(features: Mapping[str, tf.SparseTensor]) -> dict[str, tf.Tensor]:
    """Turns tf.Transform's sparse inputs into `(batch,)` tensors, with blanks as `""` and NaN."""
    return {
        name: tf.tensor_scatter_nd_update(
            tf.fill(sparse.dense_shape[:1], "" if sparse.dtype == tf.string else np.nan),
            sparse.indices[:, :1],
            sparse.values,
        )
        for name, sparse in features.items()
    }


def _as_lists(column: pa.Array) -> pa.Array:
    if pa.types.is_floating(column.type):
        blank = pc.is_nan(column)
    else:
        blank, column = pc.equal(column, ""), column.cast(pa.large_binary())
    present = pc.invert(blank)
    offsets = np.concatenate([[0], np.cumsum(present.to_numpy(zero_copy_only=False))])
    return pa.LargeListArray.from_arrays(offsets, column.filter(present), mask=blank)
