"""Which of a model's inputs come from the context, and which from the item."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from fwfm_keras.data.tensors import to_tensor
from fwfm_keras.fields import UNSEEN, FieldEncoder, Fitted, Part
from fwfm_keras.fields.joint import Hashes
from fwfm_keras.serving.catalog import Catalog

Columns = Mapping[str, tf.Tensor]

CONTEXT, ITEM, MIXED = range(3)
_map = tf.nest.map_structure


class Sides:
    """Divides the slots of a layout between the context and the item.

    A joint field may be on neither side. It is then `mixed`: it has an id only for both.
    """

    def __init__(self, encoder: FieldEncoder, catalog: Catalog) -> None:
        self.encoder, self.catalog = encoder.for_serving(), catalog
        fields, items = self.encoder.fitted, set(catalog.item_fields)
        sides = [
            ITEM if items >= set(own.sources) else MIXED if items & set(own.sources) else CONTEXT
            for own in fields
        ]
        self.mixed = [field for field, side in zip(fields, sides, strict=True) if side == MIXED]
        self.of_field = np.repeat(sides, [len(field.parts()) for field in fields])
        self._of_slot = self.of_field[encoder.layout.slot_fields]

    def encode_items(self) -> Any:
        """Encodes the item slots of the whole catalogue."""
        return concat([self.encoder.rules(columns) for columns in self.item_columns()])

    def item_columns(self) -> Iterator[Columns]:
        for batch in self.catalog.rows.to_batches():
            yield {name: to_tensor(batch[name]) for name in self.catalog.item_fields}

    def key_parts(self, columns: Columns) -> tf.Tensor:
        """Returns the part that one side's columns have in the key of each mixed field."""
        names = [name for name in columns if any(name in own.sources for own in self.mixed)]
        return Hashes.of_tensors(columns, names).keys(own.sources for own in self.mixed)

    def unseen(self, side: int, rows: Any) -> Any:
        """Returns the slots of one side, with one out-of-vocabulary value in each field."""
        layout = self.encoder.layout
        is_first = np.diff(layout.slot_fields, prepend=-1)[self._of_slot == side]
        firsts = [_unseen_id(own, part) for own in self.encoder.fitted for part in own.parts()]
        ids = np.array(firsts, np.int32)[layout.slot_fields][self._of_slot == side]
        ids = tf.tile(ids[None], [rows, 1])
        if not layout.has_values:
            return ids
        return {"ids": ids, "values": tf.tile(is_first[None].astype(np.float32), [rows, 1])}

    def alone(self, side: int, slots: Any) -> Any:
        """Builds the model's inputs from one side's slots, and unseen values for the others."""
        sides, rows = (CONTEXT, ITEM, MIXED) if self.mixed else (CONTEXT, ITEM), count_rows(slots)
        return self.join(*(slots if own == side else self.unseen(own, rows) for own in sides))

    def join(self, *sides: Any) -> Any:
        """Builds the model's inputs from as many rows of the context, item and any mixed slots."""
        order = np.argsort(np.argsort(self._of_slot, kind="stable"))
        return _map(lambda *blocks: tf.gather(tf.concat(blocks, 1), order, axis=1), *sides)


def _unseen_id(field: Fitted, part: Part) -> int:
    """A joint field has the id that any new key has, as the mixed fields of an unknown item do."""
    return field.stand_ins(part).get(UNSEEN, UNSEEN) if field.field.is_joint else UNSEEN


def concat(encoded: list[Any]) -> Any:
    return _map(lambda *blocks: tf.concat(blocks, 0), *encoded)


def count_rows(encoded: Any) -> tf.Tensor:
    return tf.shape(tf.nest.flatten(encoded)[0])[0]
