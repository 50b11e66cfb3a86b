"""The items that `rank` can score."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from fwfm_keras import data
from fwfm_keras.data.columns import list_names, simplify
from fwfm_keras.data.tensors import to_tensor
from fwfm_keras.data.vectors import to_matrix
from fwfm_keras.errors import InputError
from fwfm_keras.fields import Field, FieldEncoder

CANDIDATES = "candidates"


@dataclasses.dataclass(frozen=True)
class Catalog:
    """Holds the items that the `rank` signature can score, with one row for each item.

    Attributes:
        item_key: the column that identifies an item. It may also be a field.
        item_fields: the model's input columns that the catalogue has.
        context_fields: the other input columns, which each request supplies.
        rows: the key and the item fields.
        columns: the type of each item field.

    Example:
        >>> fields = {"site": fk.Categorical(), "ad": fk.Categorical()}
        >>> catalog = fk.serving.Catalog.read({"id": [1, 2], "ad": ["x", "y"]}, "id", fields)
        >>> catalog.keys, catalog.item_fields, catalog.context_fields
        (['1', '2'], ['ad'], ['site'])
    """

    item_key: str
    item_fields: list[str]
    context_fields: list[str]
    rows: pa.Table
    columns: data.Columns

    @property
    def keys(self) -> list[str]:
        return self.rows[self.item_key].to_pylist()

    def tensor(self, rows: pa.RecordBatch, name: str) -> tf.Tensor:
        """Returns an item field of some of the rows. Blank vectors have their full size too."""
        if isinstance(kind := self.columns[name], data.VectorColumn):
            return tf.constant(to_matrix(rows[name], kind.size))
        return to_tensor(rows[name])

    def check_same_fields(self, earlier: list[str]) -> None:
        """Refuses other item fields than an earlier catalogue's, as requests supply the rest."""
        changes = []
        if lost := [name for name in earlier if name not in self.item_fields]:
            changes.append(f"lacks {list_names(lost)}, which `rank` would then ask its callers for")
        if gained := [name for name in self.item_fields if name not in earlier]:
            changes.append(f"adds {list_names(gained)}, which `rank` would no longer take")
        if changes:
            raise InputError(
                f"The new catalogue {', and '.join(changes)}. Today's requests would fail. Give it "
                f"the same fields as before: {list_names(earlier)}. To change the requests on "
                "purpose, pass `--change-inputs` (in Python, `change_inputs=True`)."
            )

    @classmethod
    def read(
        cls,
        source: Any,
        item_key: str,
        fields: Mapping[str, Field] | FieldEncoder,
        options: data.ReadOptions | None = None,
        dense: data.Columns | None = None,
    ) -> Self:
        """Reads and checks a file, a DataFrame, an Arrow table or a dict of arrays.

        Give a stored encoder in place of its `fields`, so that cells are read as it expects.
        `dense` has the columns of a model's further inputs.
        """
        encoder = fields if isinstance(fields, FieldEncoder) else FieldEncoder(fields)
        types = {**encoder.serving_columns, **(dense or {})}
        is_file = isinstance(source, str | os.PathLike)
        where = f"The catalogue {source}" if is_file else "The catalogue"
        if is_file:
            header = data.column_names(source, options)
        else:
            header = list(map(str, source.schema.names if hasattr(source, "schema") else source))
        similar = {simplify(name) for name in header if name not in types}
        items = [name for name in types if name in header or simplify(name) in similar]
        context = [name for name in types if name not in items]
        if not items or not context:
            raise InputError(
                f"{where} must hold some of the model's fields, but not all. It has "
                f"{list_names(header)}; the fields are {list_names(list(types))}."
            )
        if CANDIDATES in context:
            raise InputError(f"`rank` has its own input {CANDIDATES!r}. Rename that field.")
        columns: dict[str, data.ColumnType] = {item_key: "token"}
        columns |= {name: types[name] for name in items}
        if columns[item_key] != "token":
            raise InputError(f"The item key {item_key!r} cannot be a number, a list or a vector.")

        read = data.read(source, columns, options) if is_file else data.to_batches(source, columns)
        if not (batches := list(read)):
            raise InputError(f"{where} has no items.")
        rows = pa.Table.from_batches(batches)
        keys, counts = pc.value_counts(rows[item_key]).flatten()
        if pc.index(keys, "").as_py() >= 0:
            raise InputError(f"{where} has a row whose {item_key!r} is blank.")
        if len(repeated := keys.filter(pc.greater(counts, 1))):
            raise InputError(f"{where} lists {item_key!r} {repeated[0].as_py()!r} more than once.")
        for name in (dense or {}).keys() & items:
            _refuse_blanks(where, name, rows[name].combine_chunks())
        return cls(item_key, items, context, rows, {name: types[name] for name in items})


def _refuse_blanks(where: str, name: str, column: pa.Array) -> None:
    numbers = to_tensor(column).numpy()
    if not numbers.size or np.isnan(numbers).any():
        raise InputError(
            f"{where} has a blank in {name!r}. The model takes this column as it is, so fill its "
            "blanks as you did in training."
        )
