"""The encoder: fields plus what they learned from the training rows."""

import collections
import functools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pydantic
import tensorflow as tf

from fwfm_keras.data import ColumnType, to_batches
from fwfm_keras.data.limits import MAX_FIELDS
from fwfm_keras.errors import FwfmError, InputError
from fwfm_keras.fields import storage
from fwfm_keras.fields.counting import FITTED, count_by_field, split_by_field
from fwfm_keras.fields.fitted import Fitted
from fwfm_keras.fields.kinds import FIRST_ID, MISSING, UNSEEN, Field
from fwfm_keras.fields.lists import FittedList, list_lengths
from fwfm_keras.fields.rules import Rules
from fwfm_keras.fields.tensors import in_tables, map_columns, to_tensor
from fwfm_keras.layout import FieldLayout

_FIELDS = pydantic.TypeAdapter(dict[pydantic.StrictStr, Field])


class FieldEncoder:
    """Turns raw columns into a model's inputs.

    In every field, id 0 is an unseen or rare value and id 1 is a missing one. Data is a
    DataFrame, an Arrow table, a dict of arrays, or an iterable of those. Columns are found by
    name, and others are ignored.

    Args:
        fields: each column's declaration, in the order that the model will see them.

    Example:
        >>> encoder = FieldEncoder({"site": fk.Categorical()})
        >>> encoder.adapt({"site": ["a", "a", "b", "b", "b"]})
        >>> encoder.encode({"site": ["a", "b", "new", ""]}).ravel().tolist()
        [3, 2, 0, 1]
    """

    def __init__(self, fields: Mapping[str, Field]) -> None:
        if not 1 <= len(fields) <= MAX_FIELDS:
            raise InputError(f"An encoder takes 1 to {MAX_FIELDS:,} fields, not {len(fields):,}.")
        try:
            self.fields: dict[str, Field] = _FIELDS.validate_python(fields)
        except pydantic.ValidationError as error:
            name = error.errors()[0]["loc"][0]
            raise InputError(
                f"Fields map column names to declarations such as `Categorical()`, "
                f"not {name!r} to {fields.get(name)!r}."  # type: ignore[arg-type]
            ) from None
        self._fitted: list[Fitted] = []

    @property
    def columns(self) -> dict[str, ColumnType]:
        """How each column is read."""
        return {name: field.column_type for name, field in self.fields.items()}

    @property
    def fitted(self) -> list[Fitted]:
        """The fields with their vocabularies, edges and scales."""
        if not self._fitted:
            raise FwfmError("The encoder has seen no data yet. Call `adapt` first.")
        return self._fitted

    @functools.cached_property
    def layout(self) -> FieldLayout:
        parts = [part for field in self.fitted for part in field.parts()]
        return FieldLayout(
            {part.name: FIRST_ID + part.size for part in parts},
            {part.name: part.length for part in parts},
            has_values=any(field.has_values for field in self.fitted),
        )

    @functools.cached_property
    def rules(self) -> Rules:
        """`encode` for use in a TensorFlow graph: call it on a `(batch,)` tensor for each name."""
        return Rules(self.fitted)

    def adapt(self, data: Any, base: "FieldEncoder | None" = None) -> None:
        """Learn vocabularies, edges and scales in one pass, forgetting earlier ones.

        Args:
            data: the training rows.
            base: an earlier encoder. Number fields that it declares alike keep its edges and
                scales, so that weights trained on it keep their meaning.
        """
        self._learn(count_by_field(self.fields, to_batches(data, self.columns)), base)

    @classmethod
    def from_counts(
        cls,
        fields: Mapping[str, Field],
        counts: pa.Table | Mapping[bytes, int],
        base: "FieldEncoder | None" = None,
    ) -> Self:
        """The encoder that `adapt` would give, from counts that were gathered elsewhere.

        Args:
            fields: the declarations, in the order that they were counted in.
            counts: how often each of `count_keys` occurred, or `count_table`s joined together.
            base: as for `adapt`.
        """
        encoder = cls(fields)
        encoder._learn(split_by_field(encoder.fields, counts), base)
        return encoder

    def encode(self, data: Any) -> Any:
        """An int32 matrix `(rows, slots)`, or `{"ids", "values"}` if the layout has values."""
        rows = len(data) if isinstance(data, pd.DataFrame | pa.Table) else 0
        return self._inputs((arrays for _, arrays in self._encode_tables(data)), rows)

    def stream(self, data: Any) -> Iterator[Any]:
        """`encode` in pieces, for more rows than fit in memory."""
        return (self._inputs([arrays], len(table)) for table, arrays in self._encode_tables(data))

    def coverage(self, data: Any) -> pd.DataFrame:
        """For each field of the layout, the share of rows that are `blank`, `unseen` or `cut`.

        Unseen takes in values too rare to have an id. A list is unseen if any of its items is.
        """
        starts = np.cumsum((0, *self.layout.lengths[:-1]))
        counts = pd.DataFrame(0, list(self.layout.names), ["blank", "unseen", "cut"])
        rows = 0
        for table, (ids, *values) in self._encode_tables(data):
            rows += len(table)
            unseen = (ids == UNSEEN) & (values[0] != 0 if values else True)
            counts["blank"] += (ids[:, starts] == MISSING).sum(axis=0)
            counts["unseen"] += np.logical_or.reduceat(unseen, starts, axis=1).sum(axis=0)
            for field in self.fitted:
                if isinstance(field, FittedList):
                    lengths = list_lengths(field.field, to_tensor(table[field.name])).numpy()
                    counts.loc[field.name, "cut"] += (lengths > field.length).sum()
        return (counts / max(rows, 1)).rename_axis("field")

    def row_keys(self) -> list[tuple[str, str | int]]:
        """For each row of a table on this layout, its field and what it stands for.

        That is a token or a range as a string, or a reserved id as an integer. Equal keys mean
        the same in any two encoders, so weights can be carried from one to the other.
        """
        return [
            (part.name, label)
            for field in self.fitted
            for part in field.parts()
            for label in (*range(FIRST_ID), *field.labels(part))
        ]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the encoder as one JSON file."""
        storage.write(self.fitted, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        fitted = storage.read(path)
        encoder = cls({field.name: field.field for field in fitted})
        encoder._become(fitted)
        return encoder

    def __getstate__(self) -> dict[str, Any]:
        # A lookup table cannot be pickled, and is rebuilt when it is next needed.
        return {"fields": self.fields, "_fitted": self._fitted}

    def _learn(self, counts: Mapping[str, pa.Table], base: "FieldEncoder | None") -> None:
        earlier = {field.name: field for field in base.fitted} if base else {}

        def learn(name: str, field: Field) -> Fitted:
            if field.column_type == "number" and name in earlier and earlier[name].field == field:
                return earlier[name]
            return FITTED[field.kind].learn(name, field, counts[name])

        self._become(map_columns(learn, self.fields, self.fields.values()))

    def _become(self, fitted: Sequence[Fitted]) -> None:
        names = collections.Counter(part.name for field in fitted for part in field.parts())
        if clashes := [name for name, count in names.items() if count > 1]:
            raise InputError(f"Two fields would be named {clashes[0]!r}. Rename one column.")
        self._fitted = list(fitted)
        for cached in ("layout", "rules"):
            self.__dict__.pop(cached, None)

    def _inputs(self, pieces: Iterable[list[np.ndarray]], rows: int) -> Any:
        """Pieces of `_encode_tables`, of at least `rows` rows, joined and laid out row by row."""
        slots, start = self.layout.num_slots, 0
        dtypes = (np.int32, np.float32) if self.layout.has_values else (np.int32,)
        arrays: list[np.ndarray] = [np.empty((rows, slots), dtype) for dtype in dtypes]
        for piece in pieces:
            stop = start + len(piece[0])
            for array, part in zip(arrays, piece, strict=True):
                # Growing in place, the result needs no room for all the pieces beside it.
                array.resize((max(stop, rows), slots), refcheck=False)
                map_columns(np.copyto, *(np.array_split(a, 8) for a in (array[start:stop], part)))
            start = stop
        return {"ids": arrays[0], "values": arrays[1]} if self.layout.has_values else arrays[0]

    def _encode_tables(self, data: Any) -> Iterator[tuple[pa.Table, list[np.ndarray]]]:
        """Each stretch of rows with its ids, and its values if the layout has any."""
        layout, rules = self.layout, self.rules
        widths = [sum(part.length for part in field.parts()) for field in self.fitted]
        for table in in_tables(to_batches(data, self.columns)):
            # Slots come first, so that each column fills one stretch of memory.
            arrays = [np.empty((layout.num_slots, len(table)), np.int32)]
            arrays += [np.ones(arrays[0].shape, np.float32)] if layout.has_values else []
            shares = zip(
                *(np.split(array, np.cumsum(widths[:-1])) for array in arrays), strict=True
            )
            map_columns(
                functools.partial(_encode_column, rules), self.fitted, table.columns, shares
            )
            yield table, [array.T for array in arrays]


def _encode_column(
    rules: Rules, field: Fitted, column: pa.ChunkedArray, outputs: Sequence[np.ndarray]
) -> None:
    """Fill `(slots, rows)` arrays. Tokens repeat, so the rules see only the distinct ones."""
    places = None
    if field.field.column_type != "number":
        chunks = column.dictionary_encode().chunks
        column = chunks[-1].dictionary
        places = np.concatenate([chunk.indices.to_numpy() for chunk in chunks], dtype=np.intp)
    encoded = rules.encode([field], tf.expand_dims(to_tensor(column), 1))
    for output, tensor in zip(outputs, encoded, strict=False):
        if tensor is None:
            continue
        if places is None:
            output[:] = tensor.numpy().T
        else:
            tensor.numpy().T.take(places, axis=1, out=output, mode="clip")
