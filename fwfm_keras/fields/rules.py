"""Fitted fields as one TensorFlow function from raw columns to a model's inputs."""

import functools
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from fwfm_keras.data.columns import list_names
from fwfm_keras.data.tensors import as_read
from fwfm_keras.errors import InputError
from fwfm_keras.fields import key_table
from fwfm_keras.fields.base import UNSEEN, Encoded, Fitted, Lookup
from fwfm_keras.fields.folds import CountedRows
from fwfm_keras.fields.joint import Hashes
from fwfm_keras.fields.kinds.categorical import FittedCategorical
from fwfm_keras.fields.kinds.target_stats import FittedTargetStats
from fwfm_keras.fields.lookup import TokenTable
from fwfm_keras.fields.roles import row_columns
from fwfm_keras.fields.slots import blank_slots


class Rules:
    """Encodes tensors inside a graph. Fields of one kind share their ops, so the graph stays small.

    Attributes:
        table: the vocabularies. A SavedModel that calls these rules must track it.
        hashed: the columns that the joint fields need to have hashed.
    """

    def __init__(
        self, fields: Sequence[Fitted], counted: CountedRows | None = None, ordered: bool = True
    ) -> None:
        self._fields = {field.name: field for field in fields}
        self._positions = {name: position for position, name in enumerate(self._fields)}
        self._has_values = any(field.has_values for field in fields)
        declared = {field.name: field.field for field in fields}
        self._numbers = {own.sources[0] for own in fields if own.column_type == "number"}
        self._row_columns = row_columns(declared) if counted else []
        self.hashed = self.to_hash([field for field in fields if field.field.is_joint])
        with tf.init_scope(), tf.device("/CPU:0"):
            self._folds = key_table.CrossFitted(fields, counted, ordered) if counted else None
            self.table = TokenTable(
                [field.vocabulary() for field in fields],
                [field.aliases() if field.rules_version > 1 else {} for field in fields],
                self._folds.entries if self._folds else key_table.entries(fields),
            )

    def __call__(
        self, columns: Mapping[str, tf.Tensor], only: Collection[str] | None = None
    ) -> Any:
        """Encodes a `(batch,)` tensor for each name.

        A field that lacks a column gets no slots, but a bias field is then blank. With `only`, the
        fields that it does not name get no slots either.
        """
        rows = tf.shape(next(iter(columns.values())))[0]
        wanted = [own for own in self._fields.values() if only is None or own.name in only]
        groups = self.grouped([field for field in wanted if has_columns(field, columns)])
        blocks = [self._encode_columns(group, columns) for group in groups]
        if blank := [own for own in wanted if own.field.is_bias and not has_columns(own, columns)]:
            groups.append(blank)
            blocks.append(Encoded(*(tf.tile(row[None], [rows, 1]) for row in blank_slots(blank))))
        if not blocks:
            blocks = [Encoded(tf.zeros([rows, 0], tf.int32))]
        owners = [
            self._positions[field.name]
            for group in groups
            for field in group
            for part in field.parts()
            for _ in range(part.length)
        ]
        ids = _join([block.ids for block in blocks], owners)
        if not self._has_values:
            return ids
        values = [
            tf.ones_like(block.ids, tf.float32) if block.values is None else block.values
            for block in blocks
        ]
        return {"ids": ids, "values": _join(values, owners)}

    def grouped(self, fields: Sequence[Fitted]) -> list[list[Fitted]]:
        """Divides fields into the groups that `encode` takes."""
        groups: dict[Hashable, list[Fitted]] = {}
        for field in fields:
            # A kind of tokens gets numbers if another field reads its column as numbers.
            key = field.group, field.rules_version, field.sources[0] in self._numbers
            groups.setdefault(key, []).append(field)
        return list(groups.values())

    def to_hash(self, joint: Sequence[Fitted]) -> list[str]:
        """Names the columns whose hashes these joint fields need."""
        names = [column for field in joint for column in field.sources]
        if any(isinstance(field, FittedTargetStats) for field in joint):
            names += self._row_columns
        return list(dict.fromkeys(names))

    def encode(
        self, group: Sequence[Fitted], raw: tf.Tensor, rows: tf.Tensor | None = None
    ) -> Encoded:
        """Encodes columns of shape `(batch, len(group))`, whose fields belong to one group.

        For joint fields, these hold keys. Cross-fitting also needs the hash of each of the `rows`.
        """
        positions, find = self._owners(group), self._finder(group)
        if group[0].field.is_joint:
            find = functools.partial(self._find_keys, rows)

        def lookup(tokens: tf.Tensor, members: Any) -> tf.Tensor:
            known = isinstance(members, np.ndarray)
            return find(tokens, positions[members] if known else tf.gather(positions, members))

        return group[0].encode(group, raw, lookup)

    def encode_joint(self, group: Sequence[Fitted], hashes: Hashes) -> Encoded:
        """Encodes a group of joint fields, given the hashes of the columns that `to_hash` names."""
        keys = hashes.keys(field.sources for field in group)
        if not (self._folds and isinstance(group[0], FittedTargetStats)):
            return self.encode(group, keys)
        places = [hashes.names.index(name) for name in self._row_columns]
        rows = Hashes(self._row_columns, tf.gather(hashes.matrix, places, axis=1)).rows()
        return self.encode(group, keys, rows)

    def _owners(self, group: Sequence[Fitted]) -> np.ndarray:
        return np.array([self._positions[field.owner.name] for field in group], np.int64)

    def _finder(self, group: Sequence[Fitted]) -> Lookup:
        return self.table.in_any_spelling if group[0].rules_version > 1 else self.table

    def _look_up(self, group: Sequence[Fitted], raw: tf.Tensor) -> Encoded:
        """Normalises only the tokens that are not found as they are, which takes half the time."""
        positions = self._owners(group)
        ids = self.table(raw, positions)
        missed = tf.where(ids == UNSEEN)
        tokens = as_read(tf.gather_nd(raw, missed))
        found = self._finder(group)(tokens, tf.gather(positions, missed[:, 1]))
        return Encoded(tf.tensor_scatter_nd_update(ids, missed, found))

    def _find_keys(self, rows: tf.Tensor | None, keys: tf.Tensor, positions: Any) -> tf.Tensor:
        if self._folds and rows is not None:
            return self._folds.find(self.table.table, rows, keys, positions)
        return self.table.table.lookup(key_table.entry(keys, positions))

    def _encode_columns(self, group: Sequence[Fitted], columns: Mapping[str, tf.Tensor]) -> Encoded:
        if not group[0].field.is_joint:
            raw = tf.stack([columns[field.sources[0]] for field in group], axis=1)
            is_looked_up = isinstance(group[0], FittedCategorical) and group[0].names_values
            if is_looked_up and raw.dtype == tf.string:
                return self._look_up(group, raw)
            return self.encode(group, as_read(raw))
        names = self.to_hash(group)
        if missing := [name for name in names if name not in columns]:
            raise InputError(
                f"Target statistics need the columns {list_names(missing)} too, to recognise the "
                "rows that they have counted. For new rows only, use `encoder.for_serving()`."
            )
        return self.encode_joint(group, Hashes.of_tensors(columns, names))


def has_columns(field: Fitted, columns: Collection[str]) -> bool:
    return all(name in columns for name in field.sources)


def _join(blocks: list[tf.Tensor], owners: list[int]) -> tf.Tensor:
    """Concatenates the blocks, and puts their slots back in the order of the fields."""
    joined = tf.concat(blocks, axis=1)
    if owners != sorted(owners):
        joined = tf.gather(joined, np.argsort(owners, kind="stable"), axis=1)
    joined.set_shape([None, len(owners)])
    return joined
