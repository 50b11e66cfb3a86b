"""Which of a model's inputs come from the context, and which from the item."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from fwfm_keras.fields import UNSEEN, FieldEncoder, Fitted, Part
from fwfm_keras.fields.joint import Hashes
from fwfm_keras.fields.slots import blank_slots
from fwfm_keras.serving.catalog import Catalog

Columns = Mapping[str, tf.Tensor]

CONTEXT, ITEM, MIXED, BIAS = range(4)
_ITEMS_AT_ONCE = 4096
_map = tf.nest.map_structure


class Sides:
    """Divides the slots of a layout between the context and the item.

    A joint field may be on neither side. It is then `mixed`: it has an id only for both.
    A bias field is on no side, and is always blank.
    """

    def __init__(self, encoder: FieldEncoder, catalog: Catalog) -> None:
        self.encoder, self.catalog = encoder.for_serving(), catalog
        fields, items = self.encoder.fitted, set(catalog.item_fields)
        sides = [_side(field, items) for field in fields]
        self._fields = {
            side: [field for field, own in zip(fields, sides, strict=True) if own == side]
            for side in (CONTEXT, ITEM, MIXED, BIAS)
        }
        self.mixed = self._fields[MIXED]
        self.of_field = np.repeat(sides, [len(field.parts()) for field in fields])
        self._of_slot = self.of_field[encoder.layout.slot_fields]

    def encode(self, side: int, columns: Columns) -> Any:
        """Encodes the slots of the context or of the item."""
        return self.encoder.rules(columns, only={field.name for field in self._fields[side]})

    def encode_items(self) -> Iterator[Any]:
        """Yields the item slots of the whole catalogue, in pieces."""
        return (self.encode(ITEM, columns) for columns in self.item_columns())

    def encode_mixed(self, keys: tf.Tensor) -> Any:
        """Encodes the mixed slots, given a column of keys for each mixed field."""
        rules, names = self.encoder.rules, [field.name for field in self.mixed]
        blocks, slots = [], []
        for group in (groups := rules.grouped(self.mixed)):
            places = [names.index(field.name) for field in group]
            ids, values = rules.encode(
                group, tf.gather(keys, places, axis=1) if groups[1:] else keys
            )
            blocks.append(
                self._slots(ids, tf.ones_like(ids, tf.float32) if values is None else values)
            )
            slots += [slot for field in group for slot in self.encoder.slots[field.name]]
        return _in_order(blocks, np.argsort(slots)) if groups[1:] else blocks[0]

    def item_columns(self) -> Iterator[Columns]:
        for batch in self.catalog.rows.to_batches(_ITEMS_AT_ONCE):
            yield {name: self.catalog.tensor(batch, name) for name in self.catalog.item_fields}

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
        return self._repeated(ids, is_first.astype(np.float32), rows)

    def alone(self, side: int, slots: Any) -> Any:
        """Builds the model's inputs from one side's slots, and unseen values for the others."""
        sides, rows = (CONTEXT, ITEM, MIXED) if self.mixed else (CONTEXT, ITEM), count_rows(slots)
        return self.join(*(slots if own == side else self.unseen(own, rows) for own in sides))

    def join(self, *sides: Any) -> Any:
        """Builds the model's inputs from as many rows of the context, item and any mixed slots."""
        if bias := self._fields[BIAS]:
            sides = (*sides, self._repeated(*blank_slots(bias), count_rows(sides[0])))
        return _in_order(sides, np.argsort(np.argsort(self._of_slot, kind="stable")))

    def _repeated(self, ids: np.ndarray, values: np.ndarray, rows: Any) -> Any:
        return _map(lambda row: tf.tile(row[None], [rows, 1]), self._slots(ids, values))

    def _slots(self, ids: Any, values: Any) -> Any:
        return {"ids": ids, "values": values} if self.encoder.layout.has_values else ids


def _side(field: Fitted, item_columns: set[str]) -> int:
    if field.field.is_bias:
        return BIAS
    if item_columns >= set(field.sources):
        return ITEM
    return MIXED if item_columns & set(field.sources) else CONTEXT


def _in_order(blocks: Sequence[Any], order: np.ndarray) -> Any:
    return _map(lambda *own: tf.gather(tf.concat(own, 1), order, axis=1), *blocks)


def _unseen_id(field: Fitted, part: Part) -> int:
    """A joint field has the id that any new key has, as the mixed fields of an unknown item do."""
    return field.stand_ins(part).get(UNSEEN, UNSEEN) if field.field.is_joint else UNSEEN


def concat(encoded: list[Any]) -> Any:
    return _map(lambda *blocks: tf.concat(blocks, 0), *encoded)


def count_rows(encoded: Any) -> tf.Tensor:
    return tf.shape(tf.nest.flatten(encoded)[0])[0]
