"""The layout, which is all that a model knows about the data."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import keras
import numpy as np

from fwfm_keras.errors import InputError

MAX_ROWS = np.iinfo(np.int32).max
# An encoder keeps id 0 for out-of-vocabulary values, and id 1 for missing ones.
RESERVED_IDS = 2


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
        bias: the bias fields, such as an ad's position. Only `FieldBias` reads them.
        shared: for a field that uses another field's embeddings, that field. Their sizes are equal.
        attended: for a list that is pooled by attention, the field that its items are compared to.
        dense: the fields that hold a dense vector. Slot `k` always stands for the id `k + 2`,
            except that the first slot has the id 1 if the vector is missing.
        has_reserved_ids: whether ids 0 and 1 mean out-of-vocabulary and missing, as an encoder's
            do. If not, they are ordinary ids.
        digests: for some fields, a hash of what their ids stand for. An encoder's layout has them,
            so that an export can refuse another encoder of equal sizes. `==` ignores them.

    Example:
        >>> fk.FieldLayout({"site": 1000, "tags": 50}, lengths={"tags": 8}).num_slots
        9
        >>> sizes = {"ad": 200, "history": 200}
        >>> fk.FieldLayout(sizes, lengths={"history": 8}, shared={"history": "ad"}).num_rows
        200
    """

    def __init__(
        self,
        sizes: Mapping[str, int],
        lengths: Mapping[str, int] | None = None,
        has_values: bool = False,
        *,
        bias: Collection[str] = (),
        shared: Mapping[str, str] | None = None,
        attended: Mapping[str, str] | None = None,
        dense: Collection[str] = (),
        has_reserved_ids: bool = True,
        digests: Mapping[str, str] | None = None,
    ) -> None:
        lengths, shared, attended = lengths or {}, shared or {}, attended or {}
        if not sizes:
            raise InputError("A layout needs at least one field.")
        for option, names in {
            "lengths": lengths,
            "bias": bias,
            "shared": [*shared, *shared.values()],
            "attended": [*attended, *attended.values()],
            "dense": dense,
        }.items():
            if isinstance(names, str):
                raise InputError(f"`{option}` takes a list of names, such as [{names!r}].")
            if strays := [name for name in names if name not in sizes]:
                raise InputError(f"`{option}` names fields that have no size: {strays}.")
        for name, count in (*sizes.items(), *lengths.items()):
            if not isinstance(count, int | np.integer) or count < 1:
                raise InputError(f"Field {name!r} needs a positive whole number, not {count!r}.")
        self.names = tuple(sizes)
        self.sizes = tuple(int(size) for size in sizes.values())
        self.lengths = tuple(int(lengths.get(name, 1)) for name in sizes)
        self.bias = tuple(name for name in sizes if name in bias)
        self.shared = {name: shared[name] for name in sizes if name in shared}
        self.attended = {name: attended[name] for name in sizes if name in attended}
        self.dense = tuple(name for name in sizes if name in dense)
        self.has_values = has_values or self.num_slots > self.num_fields or bool(dense)
        self.has_reserved_ids = has_reserved_ids
        self.digests = dict(digests or {})
        self._check_roles()
        if self.num_rows > MAX_ROWS:
            raise InputError(f"The fields have {self.num_rows:,} ids; the limit is {MAX_ROWS:,}.")

    def _check_roles(self) -> None:
        sizes = dict(zip(self.names, self.sizes, strict=True))
        for verb, links in (("share", self.shared), ("attend to", self.attended)):
            for name, other in links.items():
                problem = f"Field {name!r} cannot {verb} {other!r}"
                if other in links:
                    raise InputError(f"{problem}, which is set to {verb} {links[other]!r}.")
                if name in self.bias or other in self.bias:
                    raise InputError(f"{problem}: a bias field interacts with nothing.")
                if name in self.dense:
                    raise InputError(f"{problem}: it is a dense vector.")
        for name, other in self.shared.items():
            if sizes[name] != sizes[other]:
                raise InputError(
                    f"Field {name!r} shares the embeddings of {other!r}, so it needs the same "
                    f"size, {sizes[other]}, not {sizes[name]}."
                )
        for name in self.dense:
            if sizes[name] != (size := len(self.slots(name)) + RESERVED_IDS):
                raise InputError(f"The dense field {name!r} needs the size {size}, its length + 2.")

    @classmethod
    def of(cls, fields: "Fields") -> "FieldLayout":
        """Returns a layout as it is, or makes one from a plain dict or list of sizes.

        Plain sizes have no reserved ids. The fields of a list are `field_0`, `field_1` and so on.
        """
        if isinstance(fields, FieldLayout):
            return fields
        if isinstance(fields, list | tuple | np.ndarray):
            fields = {f"field_{place}": size for place, size in enumerate(fields)}
        if not isinstance(fields, Mapping):
            raise InputError(
                "Expected a FieldLayout, such as `encoder.layout`, or a dict or list of the "
                f"fields' sizes, not {fields!r}."
            )
        return cls(fields, has_reserved_ids=False)

    @property
    def is_unnamed(self) -> bool:
        """Whether it was made from a plain list of sizes."""
        return self == FieldLayout.of(self.sizes)

    def changed_fields(self, other: "FieldLayout") -> list[str]:
        """The fields whose ids are known to stand for something else in the other layout."""
        return [name for name, own in self.digests.items() if other.digests.get(name, own) != own]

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
        return sum(self._own_sizes())

    @property
    def offsets(self) -> np.ndarray:
        """Each field's first row in that embedding table. Fields that share rows have the same."""
        return np.cumsum((0, *self._own_sizes()[:-1]))[list(self.owners)]

    @property
    def owners(self) -> tuple[int, ...]:
        """For each field, the position of the field whose rows it uses: usually its own."""
        places = {name: place for place, name in enumerate(self.names)}
        return tuple(places[self.shared.get(name, name)] for name in self.names)

    def _own_sizes(self) -> list[int]:
        pairs = zip(self.names, self.sizes, strict=True)
        return [0 if name in self.shared else size for name, size in pairs]

    @property
    def slot_fields(self) -> np.ndarray:
        """The position of the field that each slot belongs to."""
        return np.repeat(np.arange(self.num_fields), self.lengths)

    def slots(self, *names: str) -> np.ndarray:
        """The positions of these fields' slots, in rising order."""
        return np.flatnonzero(np.isin(self.slot_fields, [self.names.index(n) for n in names]))

    def rows(self, name: str) -> slice:
        """The rows of the embedding table that a field reads, in the order of its ids."""
        place = self.names.index(name)
        start = int(self.offsets[place])
        return slice(start, start + self.sizes[place])

    def unshared(self) -> "FieldLayout":
        """The same inputs without shared rows or attention, as linear weights take them."""
        return FieldLayout.from_config({**self.get_config(), "shared": [], "attended": []})

    def inputs(self) -> Any:
        """Returns new Keras inputs for a functional model on this layout."""
        ids = keras.Input((self.num_slots,), dtype="int32", name="ids")
        if not self.has_values:
            return ids
        return {"ids": ids, "values": keras.Input(ids.shape[1:], dtype="float32", name="values")}

    def _options(self) -> dict[str, Any]:
        """The keyword options that differ from their defaults."""
        roles = {name: getattr(self, name) for name in ("bias", "shared", "attended", "dense")}
        options = {name: fields for name, fields in roles.items() if fields}
        return options if self.has_reserved_ids else {**options, "has_reserved_ids": False}

    def get_config(self) -> dict[str, Any]:
        return {**self._shape(), "digests": [list(pair) for pair in self.digests.items()]}

    def _shape(self) -> dict[str, Any]:
        # These are lists, because the order of the fields matters and JSON objects have none.
        return {
            "names": list(self.names),
            "sizes": list(self.sizes),
            "lengths": list(self.lengths),
            "has_values": self.has_values,
            "bias": list(self.bias),
            "shared": [list(pair) for pair in self.shared.items()],
            "attended": [list(pair) for pair in self.attended.items()],
            "dense": list(self.dense),
            "has_reserved_ids": self.has_reserved_ids,
        }

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "FieldLayout":
        sizes, lengths = (
            dict(zip(config["names"], config[key], strict=True)) for key in ("sizes", "lengths")
        )
        return cls(
            sizes,
            lengths,
            config["has_values"],
            bias=config.get("bias", ()),
            shared=dict(config.get("shared", ())),
            attended=dict(config.get("attended", ())),
            dense=config.get("dense", ()),
            has_reserved_ids=config.get("has_reserved_ids", True),
            digests=dict(config.get("digests", ())),
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FieldLayout) and self._shape() == other._shape()

    def __hash__(self) -> int:
        return hash((self.names, self.sizes))

    def __repr__(self) -> str:
        sizes = dict(zip(self.names, self.sizes, strict=True))
        lengths = {name: n for name, n in zip(self.names, self.lengths, strict=True) if n > 1}
        options = "".join(f", {name}={value}" for name, value in self._options().items())
        return f"FieldLayout({sizes}, lengths={lengths}, has_values={self.has_values}{options})"


# What a layer takes as its layout.
Fields = FieldLayout | Mapping[str, int] | Sequence[int]
