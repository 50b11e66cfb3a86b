"""Reading a `tf.data` dataset as Arrow batches."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import pyarrow as pa
import tensorflow as tf

from fwfm_keras.data import to_batches
from fwfm_keras.data.columns import Columns
from fwfm_keras.data.tensors import to_arrow
from fwfm_keras.data.vectors import from_matrix
from fwfm_keras.errors import InputError
from fwfm_keras.fields.features import Paddings, is_one_row, select, to_columns

# The name under which `adapt(weight=...)` finds the third part of `(features, label, weight)`.
SAMPLE_WEIGHT = "sample_weight"
_BATCH_ROWS = 8192
_ENDINGS = ("TakeDataset", "TakeWhileDataset", "ZipDataset")


def has_labels(data: Any) -> bool:
    """Says whether the data is a dataset of `(features, label)`, with or without weights."""
    spec = data.element_spec if isinstance(data, tf.data.Dataset) else None
    return isinstance(spec, tuple) and len(spec) > 1


def any_batches(
    data: Any,
    columns: Columns,
    optional: Collection[str] = (),
    label: str | None = None,
    padding: Paddings | None = None,
) -> Iterator[pa.RecordBatch]:
    """Does the work of `to_batches`, and also reads a dataset as `dataset.map(encoder)` does.

    Args:
        data: rows. A dataset has dicts or `(features, label[, weight])`, batched or not.
        columns: how to read each column.
        optional: the columns that are left out if the data lacks them.
        label: the column that an element's label stands for.
        padding: for some columns, the integer that fills up their lists in a dense tensor.
    """
    if isinstance(data, tf.data.Dataset):
        data = _tables(data, columns, optional, label, padding or {})
    return to_batches(data, columns, optional)


def _tables(
    dataset: tf.data.Dataset,
    columns: Columns,
    optional: Collection[str],
    label: str | None,
    padding: Paddings,
) -> Iterator[pa.RecordBatch]:
    if _is_endless(dataset):
        raise InputError(
            "The dataset repeats forever. Give it without `repeat()`, or a part of it with "
            "`take(n)`. `make_csv_dataset` needs `num_epochs=1`."
        )

    def pick(*parts: Any) -> dict[str, Any]:
        return select(_named(parts, label), columns, optional)

    spec = dataset.element_spec
    parts = spec if isinstance(spec, tuple) else (spec,)
    is_batched = not is_one_row(pick(*parts), columns, parts)

    def convert(features: Mapping[str, Any]) -> dict[str, tf.Tensor]:
        return to_columns(features, columns, padding, is_padded=is_batched)

    as_written = tf.autograph.experimental.do_not_convert
    dataset = dataset.map(as_written(pick))
    dataset = dataset if is_batched else dataset.ragged_batch(_BATCH_ROWS)
    dataset = dataset.map(as_written(convert))
    # Python's cost for each batch would dominate with batches of the size that training uses.
    if all(own.shape[1:].is_fully_defined() for own in dataset.element_spec.values()):
        dataset = dataset.rebatch(_BATCH_ROWS)
    for batch in dataset.prefetch(1):
        yield pa.record_batch({name: _to_column(name, own) for name, own in batch.items()})


def _named(parts: tuple[Any, ...], label: str | None) -> Any:
    """Puts an element's label and weight among its features."""
    features, *others = parts
    if not isinstance(features, Mapping):
        return features  # `select` explains this.
    named = dict(features)
    for name, part in zip((label, SAMPLE_WEIGHT), others, strict=False):
        if isinstance(part, Mapping):  # a model of several outputs
            part = part.get(label)
        if name is not None and part is not None:
            named[name] = part
    return named


def _to_column(name: str, tensor: tf.Tensor) -> pa.Array:
    if tensor.shape.rank == 2:
        return from_matrix(tensor.numpy())
    column = to_arrow(tensor)
    try:
        column.validate(full=True)
    except pa.ArrowInvalid:
        raise InputError(f"Column {name!r} holds bytes that are not UTF-8 text.") from None
    return column


def _is_endless(dataset: tf.data.Dataset) -> bool:
    if (length := dataset.cardinality()) != tf.data.UNKNOWN_CARDINALITY:
        return bool(length == tf.data.INFINITE_CARDINALITY)
    # A step such as `filter` hides the length, but the graph still shows the `repeat()`.
    try:
        variant = tf.data.experimental.to_variant(dataset)
        text = tf.raw_ops.DatasetToGraphV2(input_dataset=variant, external_state_policy=1)
    except tf.errors.OpError:  # Not every dataset can be written as a graph.
        return False
    nodes = {node.name: node for node in tf.compat.v1.GraphDef.FromString(text.numpy()).node}
    if any(node.op in _ENDINGS for node in nodes.values()):
        return False
    counts = (nodes[node.input[1]] for node in nodes.values() if node.op == "RepeatDataset")
    return any(tf.make_ndarray(count.attr["value"].tensor) < 0 for count in counts)
