"""Lets a layer on `(batch, fields, dim)` take a list with one tensor for each field."""

from collections.abc import Sequence
from typing import Any, ClassVar

import keras
from keras import ops

from fwfm_keras.kernels import Tensor
from fwfm_keras.layers.base import Shape, register, stacked_shape, without_masked


@register
class StackFields(keras.layers.Layer):
    """Stacks `(batch, dim)` or `(batch, 1, dim)` tensors. A masked one becomes zeros.

    Args:
        passes_mask: whether the output has the fields' masks, as `(batch, fields)`.
    """

    def __init__(self, passes_mask: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.passes_mask = passes_mask

    def call(self, fields: Sequence[Tensor], mask: Sequence[Tensor] | None = None) -> Tensor:
        vectors = ops.concatenate([ops.reshape(e, (-1, 1, e.shape[-1])) for e in fields], axis=1)
        return without_masked(vectors, _stacked_mask(mask))

    def compute_mask(self, fields: Any, mask: Sequence[Tensor] | None = None) -> Tensor | None:
        return _stacked_mask(mask) if self.passes_mask else None

    def compute_output_shape(self, input_shape: Any) -> Shape:
        return stacked_shape(self, input_shape)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "passes_mask": self.passes_mask}


def _stacked_mask(masks: Sequence[Tensor | None] | None) -> Tensor | None:
    columns = [mask if mask is None else ops.reshape(mask, (-1, 1)) for mask in masks or ()]
    if (given := next((mask for mask in columns if mask is not None), None)) is None:
        return None
    everything = ops.ones_like(given, dtype="bool")
    return ops.concatenate([everything if mask is None else mask for mask in columns], axis=1)


class OnFields(keras.layers.Layer):
    """A layer on `(batch, fields, dim)`, which also takes a list of the fields' vectors.

    The list is stacked before Keras sees the call. So the layer's own methods, and all that reads a
    model's graph, deal with one tensor only.

    Attributes:
        needs_mask: whether a vector of zeros is not enough to leave a field out.
    """

    needs_mask: ClassVar[bool] = False

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if args and isinstance(fields := args[0], list | tuple):
            stacked_shape(self, [tuple(getattr(field, "shape", ())) for field in fields])
            stack = StackFields(self.needs_mask, dtype=self.dtype_policy)
            masks = kwargs.pop("mask") if isinstance(kwargs.get("mask"), list | tuple) else None
            args = (stack(list(fields), mask=masks), *args[1:])
        return super().__call__(*args, **kwargs)
