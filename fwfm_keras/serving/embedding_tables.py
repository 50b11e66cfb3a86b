"""A field's tokens with their vectors, for use outside the model."""

from typing import Any

import keras
import numpy as np
import pyarrow as pa
import tensorflow as tf

from fwfm_keras.data import to_batches
from fwfm_keras.data.columns import list_names
from fwfm_keras.errors import InputError
from fwfm_keras.fields import FIRST_ID, FieldEncoder, Fitted, Part
from fwfm_keras.kernels.private import nested_layers
from fwfm_keras.layers import FieldEmbedding, LinearFeLV, LinearLW
from fwfm_keras.models.transfer import tables
from fwfm_keras.serving.requests import as_request

TOKEN, VECTOR = "token", "vector"
_NUMBERS_AT_ONCE = 2**24


def embeddings(
    model: keras.Model, encoder: FieldEncoder, field: str, values: Any = None
) -> pa.Table:
    """Returns a field's tokens and their embeddings, as `fwfm embeddings` writes them.

    If the model has several embedding tables, their vectors lie side by side. A model that has
    none, such as LR, gives its linear weights: one number for each label.

    Args:
        model: a model on `encoder.layout`.
        encoder: the encoder that it was trained with.
        field: the field's name in the layout.
        values: rows that have the field's columns, such as a DataFrame. The result then has the
            vector of each distinct value among them. A hashed field needs this, because it keeps
            no tokens. The default is the field's vocabulary, or its ranges if it reads numbers.

    Returns:
        An Arrow table with the columns `token` and `vector`. For a field that reads several
        columns, those stand in place of `token`.

    Example:
        >>> encoder = fk.FieldEncoder({"site": fk.Categorical(1), "ad": fk.Categorical(1)})
        >>> encoder.adapt({"site": ["a", "b"], "ad": ["x", "y"]})
        >>> table = fk.serving.embeddings(fk.models.FM(encoder.layout, 4), encoder, "ad")
        >>> table["token"].to_pylist(), np.stack(table["vector"].to_numpy()).shape
        (['x', 'y'], (2, 4))
    """
    fitted, part = find_part(encoder, field)
    if part.bias:
        raise InputError(f"{field!r} is a bias field, which has no embeddings.")
    rows = np.concatenate([_rows(table, field) for table in _tables(model, field)], axis=1)
    if len(rows) != FIRST_ID + part.size:
        raise InputError("The model was not built on this encoder's layout.")
    if values is not None:
        tokens, vectors = _looked_up(encoder.for_serving(), fitted, part, rows, values)
    elif fitted.names_values or part.dense:
        tokens = pa.table({TOKEN: pa.array(fitted.labels(part), pa.large_string())})
        vectors = rows[FIRST_ID:]
    else:
        raise InputError(
            f"The field {field!r} is hashed, so the model does not know its tokens. Give rows that "
            f"have {list_names(list(fitted.sources))}: `--values FILE`, or `values=` in Python."
        )
    column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    return tokens.append_column(VECTOR, column)


def find_part(encoder: FieldEncoder, name: str) -> tuple[Fitted, Part]:
    """Returns a field of the layout, and the fitted field that it is a part of."""
    for fitted in encoder.fitted:
        for part in fitted.parts():
            if part.name == name:
                return fitted, part
    raise InputError(
        f"The model has no field {name!r}. Its fields are {list_names(list(encoder.layout.names))}."
    )


def _tables(model: keras.Model, field: str) -> list[FieldEmbedding]:
    """Returns the tables of the field's embeddings, or else those of its linear weights."""
    layers = nested_layers(model)
    linear = [layer.table for layer in layers if isinstance(layer, LinearLW)]
    second = [layer.table for layer in layers if isinstance(layer, LinearFeLV)]
    for own in ([table for table in tables(model) if table not in linear + second], linear):
        if found := [table for table in own if field in table.layout.names]:
            return found
    raise InputError(f"The model {model.name!r} has no FieldEmbedding with the field {field!r}.")


def _rows(table: FieldEmbedding, field: str) -> np.ndarray:
    return keras.ops.convert_to_numpy(table.embeddings[table.layout.rows(field)]).astype(np.float32)


def _looked_up(
    encoder: FieldEncoder, fitted: Fitted, part: Part, rows: np.ndarray, data: Any
) -> tuple[pa.Table, np.ndarray]:
    """Returns the distinct values in the data, and the sum of each one's weighted embeddings."""
    columns = {name: encoder.columns[name] for name in fitted.sources}
    if not (batches := list(map(_distinct, map(pa.table, to_batches(data, columns))))):
        raise InputError("There are no values to look up.")
    values, vectors = _distinct(pa.concat_tables(batches)), []
    slots = np.flatnonzero([own == part for own in fitted.parts() for _ in range(own.length)])
    step = max(1, _NUMBERS_AT_ONCE // (len(slots) * rows.shape[1]))
    for start in range(0, len(values), step):
        raw = as_request(values.slice(start, step), columns)
        encoded = encoder.rules(tf.nest.map_structure(tf.constant, raw), only=[fitted.name])
        ids, *weights = (own.numpy()[:, slots] for own in tf.nest.flatten(encoded))
        vectors.append((rows[ids] * (weights[0][..., None] if weights else 1)).sum(axis=1))
    return values if len(columns) > 1 else values.rename_columns([TOKEN]), np.concatenate(vectors)


def _distinct(table: pa.Table) -> pa.Table:
    if pa.types.is_list(table.schema.types[0]):  # Arrow cannot compare vectors.
        return table
    return table.group_by(table.column_names, use_threads=False).aggregate([])
