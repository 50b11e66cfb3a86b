"""Fitted fields as one TensorFlow function from raw columns to a model's inputs."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from fwfm_keras.data.tensors import as_read
from fwfm_keras.fields.base import Encoded, Fitted
from fwfm_keras.fields.lookup import TokenTable


class Rules:
    """Encodes tensors inside a graph. Fields of one kind share their ops, so the graph stays small.

    Attributes:
        table: the vocabularies. A SavedModel that calls these rules must track it.
    """

    def __init__(self, fields: Sequence[Fitted]) -> None:
        self._fields = {field.name: field for field in fields}
        self._positions = {name: position for position, name in enumerate(self._fields)}
        self._has_values = any(field.has_values for field in fields)
        with tf.init_scope(), tf.device("/CPU:0"):
            self.table = TokenTable(
                [field.vocabulary() for field in fields],
                [field.aliases() if field.rules_version > 1 else {} for field in fields],
            )

    def __call__(self, columns: Mapping[str, tf.Tensor]) -> Any:
        """Encodes a `(batch,)` tensor for each name. A field that has no column gets no slots."""
        fields = [field for name, field in self._fields.items() if name in columns]
        groups: dict[Hashable, list[Fitted]] = {}
        for field in fields:
            groups.setdefault((field.field.group, field.rules_version), []).append(field)
        blocks = [
            self.encode(group, as_read(tf.stack([columns[field.name] for field in group], axis=1)))
            for group in groups.values()
        ]
        owners = [
            self._positions[field.name]
            for group in groups.values()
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

    def encode(self, group: Sequence[Fitted], raw: tf.Tensor) -> Encoded:
        """Encodes columns of shape `(batch, len(group))`, whose fields belong to one group."""
        positions = np.array([self._positions[field.name] for field in group], np.int64)
        find = self.table.in_any_spelling if group[0].rules_version > 1 else self.table

        def lookup(tokens: tf.Tensor, members: Any) -> tf.Tensor:
            known = isinstance(members, np.ndarray)
            return find(tokens, positions[members] if known else tf.gather(positions, members))

        return group[0].encode(group, raw, lookup)


def _join(blocks: list[tf.Tensor], owners: list[int]) -> tf.Tensor:
    """Concatenates the blocks, and puts their slots back in the order of the fields."""
    joined = tf.concat(blocks, axis=1)
    if owners != sorted(owners):
        joined = tf.gather(joined, np.argsort(owners, kind="stable"), axis=1)
    joined.set_shape([None, len(owners)])
    return joined
