"""What the layers share."""

from collections.abc import Mapping
from typing import Any, ClassVar

import keras
import numpy as np
from keras import ops

from fwfm_keras import kernels
from fwfm_keras.errors import InputError
from fwfm_keras.kernels import Tensor
from fwfm_keras.layout import FieldLayout, Fields

Shape = tuple[Any, ...]

register = keras.saving.register_keras_serializable("fwfm_keras")

# Adagrad's learning rates on 15,000 rows, which were chosen on validation data.
LINEAR_RATE, FACTORIZED_RATE, CAUTIOUS_RATE = 0.4, 0.16, 0.06


class Term(keras.layers.Layer):
    """A layer that gives one term of the logit, of shape `(batch, 1)`.

    Attributes:
        default_learning_rate: the highest that suits it. A model takes its layers' lowest.
        has_unweighted_pairs: whether it lacks a weight for each field pair. Such a term
            overfits sooner as the fields grow in number, so it gets a larger L2 penalty.
    """

    default_learning_rate: ClassVar[float] = CAUTIOUS_RATE
    has_unweighted_pairs: ClassVar[bool] = False

    def compute_output_shape(self, input_shape: Any) -> Shape:
        return (None, 1)


class LayoutLayer(keras.layers.Layer):
    """A layer that takes a layout's inputs, or a dict or list with each field's ids."""

    def __init__(self, layout: Fields, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.layout = FieldLayout.of(layout)

    def ids_and_values(self, inputs: Any) -> tuple[Tensor, Tensor | None]:
        """The ids, and their values if the layout has any, each as `(batch, slots)`."""
        layout, values = self.layout, None
        if layout.has_values:
            if not (isinstance(inputs, Mapping) and {"ids", "values"} <= set(inputs)):
                raise InputError('This layout takes a dict of "ids" and "values".')
            ids, values = inputs["ids"], inputs["values"]
        elif isinstance(inputs, Mapping | list | tuple):
            ids = _side_by_side(layout.names, inputs)
        else:
            ids = inputs
        if len(ids.shape) != 2 or ids.shape[1] != layout.num_slots:
            raise InputError(f"Expected ids of shape (batch, {layout.num_slots}), not {ids.shape}.")
        return ids, values

    def rows_and_values(
        self, inputs: Any, slots: np.ndarray | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """Each slot's row in an embedding table, and its value if any, as `(batch, slots)`.

        A slot that must add nothing gets the value 0: a bias field's, and one whose id is out of
        range if no row is reserved for that. `slots` chooses some of the slots.
        """
        layout, fields = self.layout, self.layout.slot_fields
        ids, values = self.ids_and_values(inputs)
        if slots is not None:
            ids, values = ops.take(ids, slots, axis=1), ops.take(values, slots, axis=1)
            fields = fields[slots]
        sizes, offsets = np.array(layout.sizes, "int32")[fields], layout.offsets[fields]
        if layout.bias or not layout.has_reserved_ids:
            is_used = np.array([name not in layout.bias for name in layout.names])[fields]
            if not layout.has_reserved_ids:
                is_used = ops.logical_and(is_used, (ids >= 0) & ops.less(ids, sizes))
            values = ops.ones_like(ids, self.compute_dtype) if values is None else values
            values = ops.where(is_used, values, 0)
        return kernels.table_rows(ids, sizes, offsets), values

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "layout": self.layout.get_config()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        return cls(**{**config, "layout": FieldLayout.from_config(config["layout"])})


def _side_by_side(names: tuple[str, ...], columns: Any) -> Tensor:
    """A dict or list of each field's ids as one `(batch, fields)` matrix."""
    if isinstance(columns, Mapping):
        if absent := [name for name in names if name not in columns]:
            raise InputError(f"The inputs lack the fields {absent}. They have {list(columns)}.")
        columns = [columns[name] for name in names]
    if len(columns) != len(names):
        raise InputError(f"Expected {len(names)} inputs, one for each field, not {len(columns)}.")
    for name, column in zip(names, columns, strict=True):
        if not len(shape := np.shape(column)) or tuple(shape[1:]) not in ((), (1,)):
            raise InputError(f"Field {name!r} needs the shape (batch,) or (batch, 1), not {shape}.")
    return ops.concatenate([ops.reshape(ops.cast(ids, "int32"), (-1, 1)) for ids in columns], 1)


def stacked_shape(layer: keras.layers.Layer, shapes: Any) -> Shape:
    """The `(batch, fields, dim)` shape for a list of the fields' shapes. One shape stays as is."""
    if len(shapes) and not isinstance(shapes[0], list | tuple):
        return shapes
    name, shapes = type(layer).__name__, [tuple(shape) for shape in shapes]
    if not shapes or any(len(shape) < 2 or shape[1:-1] not in ((), (1,)) for shape in shapes):
        raise InputError(
            f"{name} takes a list of (batch, dim) or (batch, 1, dim) tensors, one for each field. "
            f"It got the shapes {shapes}. Pool a sequence into one vector first."
        )
    if len(set(dims := [shape[-1] for shape in shapes])) > 1:
        raise InputError(
            f"{name} needs one embedding dimension for all fields, not {dims}. Give the Embeddings "
            "the same `output_dim`, or project each vector with a Dense layer."
        )
    return (shapes[0][0], len(shapes), dims[0])


def field_shape(
    layer: keras.layers.Layer, shape: Shape, least: int = 1, may_vary: bool = False
) -> tuple[int, int]:
    """Checks a `(batch, fields, dim)` shape of `least` fields or more, and returns the last two."""
    shape = stacked_shape(layer, shape)
    if len(shape) != 3 or not shape[2] or (shape[1] or least * may_vary) < least:
        has_one = len(shape) == 3 and shape[1] == 1
        raise InputError(
            f"{type(layer).__name__} takes a (batch, fields, dim) tensor of at least {least} "
            f"field(s), as FieldEmbedding gives. It got the shape {tuple(shape)}."
            + (" One field has no pairs: use LR, or FM with `within_lists`." if has_one else "")
        )
    return shape[1], shape[2]


def without_masked(items: Tensor, mask: Tensor | None) -> Tensor:
    """`(batch, items, dim)` with zeros in place of the items that the mask leaves out."""
    return items if mask is None else ops.where(ops.expand_dims(mask, 2), items, 0)


def positive(name: str, value: int) -> int:
    if not isinstance(value, int | np.integer) or value < 1:
        raise InputError(f"`{name}` must be a positive whole number, not {value!r}.")
    return int(value)
