"""The layout, which is all that a model knows about the data."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np

from fwfm_keras.errors import InputError

MAX_ROWS = np.iinfo(np.int32).max


@keras.saving.register_keras_serializable("fwfm_keras")
class FieldLayout:
    """Describes a model's inputs: the names and sizes of the fields, in order.

    A model on this layout takes an integer matrix of shape `(batch, slots)`, in which each field's
    ids start at 0. A field has one slot, or `lengths[name]` adjacent slots if it holds a list.

    If the layout has values, the model takes `{"ids": ..., "values": ...}`, both of that shape. A
    field's vector is then the sum of its ids' embeddings, each multiplied by its value. An unused
    slot has the value 0.

    Args:
        sizes: how many ids each field has.
        lengths: how many slots each list field has. A layout with lists always has values.
        has_values: whether each id comes with a value.

    Example:
        >>> fk.FieldLayout({"site": 1000, "tags": 50}, lengths={"tags": 8}).num_slots
        9
    """

    def __init__(
        self,
        sizes: Mapping[str, int],
        lengths: Mapping[str, int] | None = None,
        has_values: bool = False,
    ) -> None:
        lengths = lengths or {}
        if not sizes:
            raise InputError("A layout needs at least one field.")
        if strays := [name for name in lengths if name not in sizes]:
            raise InputError(f"`lengths` names fields that have no size: {strays}.")
        for name, count in (*sizes.items(), *lengths.items()):
            if not isinstance(count, int | np.integer) or count < 1:
                raise InputError(f"Field {name!r} needs a positive whole number, not {count!r}.")
        self.names = tuple(sizes)
        self.sizes = tuple(int(size) for size in sizes.values())
        self.lengths = tuple(int(lengths.get(name, 1)) for name in sizes)
        self.has_values = has_values or self.num_slots > self.num_fields
        if self.num_rows > MAX_ROWS:
            raise InputError(f"The fields have {self.num_rows:,} ids; the limit is {MAX_ROWS:,}.")

    @property
    def num_fields(self) -> int:
        """The number of fields."""
        return len(self.names)

    @property
    def num_slots(self) -> int:
        """The number of columns in the matrix of ids."""
        return sum(self.lengths)

    @property
    def num_rows(self) -> int:
        """The number of rows in an embedding table that holds one field's ids after another's."""
        return sum(self.sizes)

    @property
    def offsets(self) -> np.ndarray:
        """Each field's first row in that embedding table."""
        return np.cumsum((0, *self.sizes[:-1]))

    @property
    def slot_fields(self) -> np.ndarray:
        """The position of the field that each slot belongs to."""
        return np.repeat(np.arange(self.num_fields), self.lengths)

    def inputs(self) -> Any:
        """Returns new Keras inputs for a functional model on this layout."""
        ids = keras.Input((self.num_slots,), dtype="int32", name="ids")
        if not self.has_values:
            return ids
        return {"ids": ids, "values": keras.Input(ids.shape[1:], dtype="float32", name="values")}

    def get_config(self) -> dict[str, Any]:
        # These are lists, because the order of the fields matters and JSON objects have none.
        return {
            "names": list(self.names),
            "sizes": list(self.sizes),
            "lengths": list(self.lengths),
            "has_values": self.has_values,
        }

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "FieldLayout":
        sizes, lengths = (
            dict(zip(config["names"], config[key], strict=True)) for key in ("sizes", "lengths")
        )
        return cls(sizes, lengths, config["has_values"])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FieldLayout) and self.get_config() == other.get_config()

    def __hash__(self) -> int:
        return hash((self.names, self.sizes))

    def __repr__(self) -> str:
        sizes = dict(zip(self.names, self.sizes, strict=True))
        lengths = {name: n for name, n in zip(self.names, self.lengths, strict=True) if n > 1}
        return f"FieldLayout({sizes}, lengths={lengths}, has_values={self.has_values})"
