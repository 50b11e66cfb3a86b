"""What the layers share."""

from typing import Any, ClassVar

import keras
import numpy as np
from keras import ops

from fwfm_keras import kernels
from fwfm_keras.errors import InputError
from fwfm_keras.kernels import Tensor
from fwfm_keras.layers.ids import as_matrix, check_inputs, check_order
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
        self.autocast = False  # Ids may come as floats, which mixed precision would round.

    def layout_inputs(self, inputs: Any) -> Any:
        """The part of the layer's argument that holds the ids."""
        return inputs

    def compute_output_spec(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        # Keras does not run `call` here, so wrong inputs would only fail in training.
        check_inputs(self.layout, self.layout_inputs(inputs))
        check_order(self.layout, self.layout_inputs(inputs))
        return super().compute_output_spec(inputs, *args, **kwargs)

    def ids_and_values(self, inputs: Any) -> tuple[Tensor, Tensor | None]:
        """The ids, and their values if the layout has any, each as `(batch, slots)`."""
        check_inputs(self.layout, inputs)
        if self.layout.has_values:
            return inputs["ids"], ops.cast(inputs["values"], self.compute_dtype)
        return as_matrix(self.layout, inputs), None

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
