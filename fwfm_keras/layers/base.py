"""What the layers share."""

from typing import Any

import keras
import numpy as np
from keras import ops

from fwfm_keras.errors import InputError
from fwfm_keras.kernels import Tensor
from fwfm_keras.layout import FieldLayout

Shape = tuple[Any, ...]

register = keras.saving.register_keras_serializable("fwfm_keras")


def field_shape(layer: keras.layers.Layer, shape: Shape, least: int = 1) -> tuple[int, int]:
    """The fields and width of a `(batch, fields, dim)` input, which has `least` fields or more."""
    if len(shape) != 3 or None in shape[1:] or shape[1] < least:
        raise InputError(
            f"{type(layer).__name__} takes a (batch, fields, dim) tensor of at least {least} "
            f"field(s), as FieldEmbedding gives. It got the shape {tuple(shape)}."
        )
    return shape[1], shape[2]


def item_width(layer: keras.layers.Layer, shape: Shape) -> int:
    """The width of a `(batch, items, dim)` input, whose number of items may vary."""
    if len(shape) != 3 or shape[2] is None:
        raise InputError(
            f"{type(layer).__name__} takes a (batch, items, dim) tensor. It got the shape "
            f"{tuple(shape)}."
        )
    return shape[2]


def without_masked(items: Tensor, mask: Tensor | None) -> Tensor:
    """`(batch, items, dim)` with zeros in place of the items that the mask leaves out."""
    return items if mask is None else ops.where(ops.expand_dims(mask, 2), items, 0)


def positive(name: str, value: int) -> int:
    if not isinstance(value, int | np.integer) or value < 1:
        raise InputError(f"`{name}` must be a positive whole number, not {value!r}.")
    return int(value)


def field_pairs(fields: int) -> tuple[np.ndarray, np.ndarray]:
    """Both fields of each pair, in the order (0, 1), (0, 2) ... (1, 2) ... that all layers use."""
    first, second = np.triu_indices(fields, 1)
    return first.astype("int32"), second.astype("int32")


class Term(keras.layers.Layer):
    """A layer that gives one term of the logit, of shape `(batch, 1)`."""

    def compute_output_shape(self, input_shape: Any) -> Shape:
        return (None, 1)


class LayoutLayer(keras.layers.Layer):
    """A layer that takes a layout's inputs."""

    def __init__(self, layout: FieldLayout, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not isinstance(layout, FieldLayout):
            raise InputError(f"Expected a FieldLayout, such as `encoder.layout`, not {layout!r}.")
        self.layout = layout

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "layout": self.layout.get_config()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        return cls(**{**config, "layout": FieldLayout.from_config(config["layout"])})
