"""The encoder, which holds the fields and what they learned from the training rows."""

import collections
import copy
import functools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pydantic
import tensorflow as tf

from fwfm_keras.data import ColumnType, to_batches, version1
from fwfm_keras.data.limits import MAX_FIELDS
from fwfm_keras.data.tensors import in_pieces, in_tables, map_columns
from fwfm_keras.errors import FwfmError, InputError
from fwfm_keras.fields.base import FIRST_ID, KINDS, MISSING, UNSEEN, Field, Fitted
from fwfm_keras.fields.carrying import Carried
from fwfm_keras.fields.counting import (
    Counts,
    count_by_field,
    labelled_columns,
    running_counts,
    split_by_field,
)
from fwfm_keras.fields.folds import CountedRows
from fwfm_keras.fields.inputs import input_columns
from fwfm_keras.fields.joint import Hashes
from fwfm_keras.fields.migration import FORMAT_VERSION, migrate
from fwfm_keras.fields.rules import Rules
from fwfm_keras.fields.tally import SCHEMA
from fwfm_keras.layout import FieldLayout
from fwfm_keras.store.documents import reading, write_document

_CACHED = ("layout", "rules", "_serving")
_FIELDS = pydantic.TypeAdapter(dict[pydantic.StrictStr, Field])
# Each field's ids, and its values if the layout has any, as arrays of shape `(slots, rows)`.
_Outputs = Mapping[str, Sequence[np.ndarray]]


class FieldEncoder:
    """Turns raw columns into a model's inputs.

    In every field, id 0 stands for an out-of-vocabulary (unseen or rare) value, and id 1 for a
    blank. The methods take `data` as a DataFrame, an Arrow table, a dict of arrays, or an iterable
    of those. Columns are found by name, and other columns are ignored.

    Args:
        fields: each field's declaration, in the order that the model will see them. A field has
            the name of its column, unless its declaration names the columns.

    Example:
        >>> encoder = FieldEncoder({"site": fk.Categorical()})
        >>> encoder.adapt({"site": ["a", "a", "b", "b", "b"]})
        >>> encoder.encode({"site": ["a", "b", "new", ""]}).ravel().tolist()
        [3, 2, 0, 1]
    """

    _ordered = True  # See `out_of_fold`.

    def __init__(self, fields: Mapping[str, Field]) -> None:
        if not 1 <= len(fields) <= MAX_FIELDS:
            raise InputError(f"An encoder takes 1 to {MAX_FIELDS:,} fields, not {len(fields):,}.")
        try:
            self.fields: dict[str, Field] = _FIELDS.validate_python(fields)
        except pydantic.ValidationError as error:
            name = error.errors()[0]["loc"][0]
            raise InputError(
                f"`fields` must map column names to declarations such as `Categorical()`, "
                f"but it maps {name!r} to {fields.get(name)!r}."  # type: ignore[arg-type]
            ) from None
        input_columns(self.fields)  # This refuses a combination that cannot be read.
        self._fitted: list[Fitted] = []
        self._counted: CountedRows | None = None
        self._cells_version = FORMAT_VERSION

    @property
    def columns(self) -> dict[str, ColumnType]:
        """How each column must be read, in the form that `fk.data.read` takes."""
        columns = input_columns(self.fields)
        if self._cells_version == 1:
            return {name: version1.mark(kind) for name, kind in columns.items()}
        return columns

    @property
    def adapt_columns(self) -> dict[str, ColumnType]:
        """The columns that `adapt` needs: the inputs, and the label of any target statistics."""
        return labelled_columns(self.fields)

    @property
    def fitted(self) -> list[Fitted]:
        """The fields with their vocabularies, edges and scales."""
        if not self._fitted:
            raise FwfmError("The encoder has seen no data yet. Call `adapt` first.")
        return self._fitted

    @functools.cached_property
    def layout(self) -> FieldLayout:
        """The names and sizes of the encoded fields. A model is built on this layout."""
        parts = [part for field in self.fitted for part in field.parts()]
        return FieldLayout(
            {part.name: FIRST_ID + part.size for part in parts},
            {part.name: part.length for part in parts},
            has_values=any(field.has_values for field in self.fitted),
        )

    @property
    def slots(self) -> dict[str, np.ndarray]:
        """Each field's columns in the matrix of ids."""
        lengths = [sum(part.length for part in field.parts()) for field in self.fitted]
        columns = np.split(np.arange(sum(lengths)), np.cumsum(lengths)[:-1])
        return {field.name: own for field, own in zip(self.fitted, columns, strict=True)}

    @functools.cached_property
    def rules(self) -> Rules:
        """`encode` for a TensorFlow graph. Call it with a `(batch,)` tensor for each column."""
        return Rules(self.fitted, self._counted, self._ordered)

    def adapt(self, data: Any, base: "FieldEncoder | None" = None) -> None:
        """Learns vocabularies, bucket edges and scales in one pass. Earlier ones are forgotten.

        Args:
            data: the training rows.
            base: an earlier encoder, for a warm start. A number field that has the same declaration
                there keeps its edges and scales, so that its weights keep their meaning. A token
                that has become rare or is absent keeps an id for as long as `keep_absent` says.
                Target statistics go on from its counts, and add the rows that are new to it.
        """
        carried, batches = self._carried(base), to_batches(data, self.adapt_columns)
        counts = count_by_field(self.fields, batches, carried.skipped if carried else None)
        self._learn(counts, base, carried)

    @classmethod
    def in_stages(cls, fields: Mapping[str, Field], *stages: Any) -> Iterator[Self]:
        """Yields an encoder for each stage's rows together with the earlier stages'.

        Each row is read once, and only when its stage's encoder is asked for.

        Example:
            >>> fields, stages = {"site": fk.Categorical()}, [{"site": ["a"]}, {"site": ["a"]}]
            >>> [own.layout.sizes for own in FieldEncoder.in_stages(fields, *stages)]
            [(2,), (3,)]
        """
        blank = cls(fields)
        batches = (to_batches(data, blank.adapt_columns) for data in stages)
        for counts in running_counts(blank.fields, batches):
            encoder = cls(fields)
            encoder._learn(counts, None, None)
            yield encoder

    @classmethod
    def from_counts(
        cls,
        fields: Mapping[str, Field],
        counts: pa.Table | Iterable[pa.Table] | Mapping[bytes, int],
        base: "FieldEncoder | None" = None,
    ) -> Self:
        """Builds the encoder that `adapt` would give, from counts that were gathered elsewhere.

        Args:
            fields: the declarations, in the order that they were counted in.
            counts: how often each key of `count_keys` occurred, or the table that `count_table`
                or `merge_counts` gives, or an iterable of such tables. Repeated keys are added up.
            base: as for `adapt`.
        """
        encoder = cls(fields)
        if isinstance(counts, Mapping):
            counts = pa.table([list(counts), list(counts.values())], schema=SCHEMA)
        shards = [counts] if isinstance(counts, pa.Table) else counts
        encoder._learn(split_by_field(encoder.fields, shards), base, encoder._carried(base))
        return encoder

    @classmethod
    def from_fitted(cls, fitted: Sequence[Fitted], cells_version: int = FORMAT_VERSION) -> Self:
        """Builds an encoder from fields that have learned already, such as some of `fitted`.

        It does not know their training rows, so it is like the result of `for_serving`.
        """
        encoder = cls({field.name: field.field for field in fitted})
        encoder._become([field.for_serving() for field in fitted], None, cells_version)
        return encoder

    def for_serving(self) -> Self:
        """Returns the encoder that an export has, which takes every row to be a new one.

        It differs only if there are target statistics. These then come from all the counted rows,
        so never train on those rows with it.
        """
        return self._serving if self._counted else self

    def out_of_fold(self) -> Self:
        """Returns the encoder for counted rows that will all be trained on, as in `fk.train`.

        It differs only if there are target statistics. A counted row then sees all the other folds,
        and not only those before its own. That is more accurate, but it does far more harm
        if any of those rows are used for validation.
        """
        if not self._counted:
            return self
        encoder = copy.copy(self)
        encoder._ordered = False
        return encoder

    def recounted(self, data: Any) -> Self:
        """Returns an encoder of the same ids, whose target statistics come from other rows.

        Cross-validation needs one for each fold, so that held-out labels reach no statistic.
        """
        if not self._counted:
            return self
        other = type(self)(self.fields)
        other.adapt(data)
        pairs = zip(self.fitted, other.fitted, strict=True)
        other._become([new if new.field.is_joint else old for old, new in pairs], other._counted)
        return other

    def encode(self, data: Any) -> Any:
        """Encodes rows as the inputs of a model on `layout`.

        Returns:
            An int32 matrix of shape `(rows, slots)`. If the layout has values, it is a dict of two
            such matrices instead: int32 `ids` and float32 `values`.
        """
        rows = len(data) if isinstance(data, pd.DataFrame | pa.Table) else 0
        return self._inputs((arrays for _, arrays in self._encode_tables(data)), rows)

    def stream(self, data: Any) -> Iterator[Any]:
        """Yields the result of `encode` in pieces, for data that does not fit in memory."""
        return (self._inputs([arrays], len(table)) for table, arrays in self._encode_tables(data))

    def coverage(self, data: Any) -> pd.DataFrame:
        """Measures how well the fields cover some rows.

        Returns:
            A DataFrame with a row for each field of the layout. Its columns hold the fraction of
            rows that are `blank`, out-of-vocabulary (`unseen`) or truncated (`cut`). A value that
            was too rare for an id is out-of-vocabulary, and so is a list with any such item.
        """
        starts = np.cumsum((0, *self.layout.lengths[:-1]))
        counts = pd.DataFrame(0, list(self.layout.names), ["blank", "unseen", "cut"])
        rows, fields = 0, [field.for_coverage() for field in self.fitted]
        for table, (ids, *values) in self._encode_tables(data, fields):
            rows += len(table)
            unseen = (ids == UNSEEN) & (values[0] != 0 if values else True)
            counts["blank"] += (ids[:, starts] == MISSING).sum(axis=0)
            counts["unseen"] += np.logical_or.reduceat(unseen, starts, axis=1).sum(axis=0)
            for field in self.fitted:
                cut = field.count_cut(table[field.sources[0]])
                counts.loc[field.parts()[0].name, "cut"] += cut
        return (counts / max(rows, 1)).rename_axis("field")

    def row_keys(self) -> list[tuple[str, str | int]]:
        """Names each row of an embedding table on this layout.

        Returns:
            A pair for each row: its field's name, and what the row stands for. That is a token or
            a range as a string, or a reserved id as an integer. Equal pairs have the same meaning
            in any two encoders, so weights can be carried from one to the other.
        """
        return [
            (part.name, label)
            for field in self.fitted
            for part in field.parts()
            for label in (*range(FIRST_ID), *field.labels(part))
        ]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the encoder as one JSON file, which keeps any token and holds no code."""
        fields = [field.model_dump() for field in self.fitted]
        content = {"fields": fields, "cells_version": self._cells_version}
        if self._counted:
            content["counted"] = self._counted.model_dump()
        write_document(path, FORMAT_VERSION, content)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Reads an encoder that `save` wrote."""
        with reading(path, "an encoder", FORMAT_VERSION) as document:
            content = migrate(document)
            fitted = [_restore(entry, path) for entry in content["fields"]]
            cells_version = content["cells_version"]
            counted = CountedRows(**content["counted"]) if "counted" in content else None
        encoder = cls({field.name: field.field for field in fitted})
        encoder._become(fitted, counted, cells_version)
        return encoder

    def __getstate__(self) -> dict[str, Any]:
        # A lookup table cannot be pickled, and is rebuilt when it is next needed.
        return {key: value for key, value in vars(self).items() if key not in _CACHED}

    @functools.cached_property
    def _serving(self) -> Self:
        return self.from_fitted(self.fitted, self._cells_version)

    def _carried(self, base: "FieldEncoder | None") -> Carried | None:
        return Carried.of(base.fitted, base._counted, self.fields) if base else None

    def _learn(self, counts: Counts, base: "FieldEncoder | None", carried: Carried | None) -> None:
        rows, tables, counted = carried.added_to(counts) if carried else counts
        if not rows:
            raise InputError("There are no rows to adapt the encoder to.")
        earlier = {old.name: old for old in base.fitted} if base else {}

        def learn(name: str, field: Field) -> Fitted:
            if name in earlier and earlier[name].field.kind == field.kind:
                return KINDS[field.kind].learn_again(earlier[name], field, tables[name])
            return KINDS[field.kind].learn(name, field, tables[name])

        self._become(map_columns(learn, self.fields, self.fields.values()), counted)

    def _become(
        self,
        fitted: Sequence[Fitted],
        counted: CountedRows | None,
        cells_version: int = FORMAT_VERSION,
    ) -> None:
        names = collections.Counter(part.name for field in fitted for part in field.parts())
        if clashes := [name for name, count in names.items() if count > 1]:
            raise InputError(f"Two fields would be named {clashes[0]!r}. Rename one column.")
        self._fitted, self._counted, self._cells_version = list(fitted), counted, cells_version
        for cached in _CACHED:
            self.__dict__.pop(cached, None)

    def _inputs(self, pieces: Iterable[list[np.ndarray]], rows: int) -> Any:
        """Joins pieces of `_encode_tables` in row-major order. They have at least `rows` rows."""
        slots, start = self.layout.num_slots, 0
        dtypes = (np.int32, np.float32) if self.layout.has_values else (np.int32,)
        arrays: list[np.ndarray] = [np.empty((rows, slots), dtype) for dtype in dtypes]
        for piece in pieces:
            stop = start + len(piece[0])
            for array, part in zip(arrays, piece, strict=True):
                # The result grows in place, so the pieces need not all be in memory beside it.
                array.resize((max(stop, rows), slots), refcheck=False)
                map_columns(np.copyto, *(np.array_split(a, 8) for a in (array[start:stop], part)))
            start = stop
        return {"ids": arrays[0], "values": arrays[1]} if self.layout.has_values else arrays[0]

    def _encode_tables(
        self, data: Any, fields: Sequence[Fitted] = ()
    ) -> Iterator[tuple[pa.Table, list[np.ndarray]]]:
        """Yields each table of rows with its ids, and with its values if the layout has any."""
        layout, rules, fields = self.layout, self.rules, fields or self.fitted
        single = [field for field in fields if not field.field.is_joint]
        joint = [field for field in fields if field.field.is_joint]
        ends = [own[-1] + 1 for own in self.slots.values()]
        for table in in_tables(to_batches(data, self.columns), layout.num_slots):
            # Slots come first, so that each column fills one stretch of memory.
            arrays = [np.empty((layout.num_slots, len(table)), np.int32)]
            arrays += [np.ones(arrays[0].shape, np.float32)] if layout.has_values else []
            slots = zip(*(np.split(array, ends[:-1]) for array in arrays), strict=True)
            outputs = dict(zip(self.fields, slots, strict=True))
            map_columns(functools.partial(_encode_column, rules, table, outputs), single)
            if joint:
                _encode_joint(rules, table, outputs, joint)
            yield table, [array.T for array in arrays]


def _restore(entry: dict[str, Any], path: object) -> Fitted:
    if (kind := entry["field"]["kind"]) not in KINDS:
        raise InputError(
            f"{path} has a field of the unknown kind {kind!r}. "
            "Import the module that defines this kind first, or upgrade fwfm-keras."
        )
    return KINDS[kind].model_validate(entry)


def _encode_joint(rules: Rules, table: pa.Table, outputs: _Outputs, group: list[Fitted]) -> None:
    with tf.device("/CPU:0"):
        encoded = rules.encode_joint(group, Hashes.of_table(table, rules.hashed))
    for at, tensor in enumerate(encoded):
        if tensor is not None:
            slots = (slot for field in group for slot in outputs[field.name][at])
            for slot, own in zip(slots, tf.transpose(tensor).numpy(), strict=True):
                slot[:] = own


def _encode_column(rules: Rules, table: pa.Table, outputs: _Outputs, field: Fitted) -> None:
    """Fills a field's outputs. Tokens repeat, so only distinct ones are encoded."""
    column, places = table[field.sources[0]], None
    if field.field.column_type == "number":
        column = column.combine_chunks()
    else:
        column, places = field.field.distinct(column)
    pieces = [rules.encode([field], tf.expand_dims(cells, 1)) for _, cells in in_pieces(column)]
    for output, tensors in zip(outputs[field.name], zip(*pieces, strict=True), strict=False):
        if tensors[0] is None:
            continue
        encoded = tf.concat(tensors, 0).numpy().T
        if places is None:
            output[:] = encoded
        else:
            encoded.take(places, axis=1, out=output, mode="clip")
