"""Lets a layer on `(batch, fields, dim)` take a list or dict with one tensor for each field."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import keras
from keras import ops

from fwfm_keras.kernels import Tensor
from fwfm_keras.kernels.private import mask_of
from fwfm_keras.layers.base import Shape, register, stacked_shape, without_masked


@register
class StackFields(keras.layers.Layer):
    """Stacks `(batch, dim)` or `(batch, 1, dim)` tensors. A masked one becomes zeros.

    Args:
        passes_mask: whether the output has the fields' masks, as `(batch, fields)`.
        names: the fields' names, if they are known.
    """

    def __init__(self, passes_mask: bool = False, names: Sequence[str] = (), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.passes_mask, self.names = passes_mask, tuple(names)

    def call(self, fields: Sequence[Tensor], mask: Sequence[Tensor] | None = None) -> Tensor:
        vectors = ops.concatenate([ops.reshape(e, (-1, 1, e.shape[-1])) for e in fields], axis=1)
        return without_masked(vectors, _stacked_mask(mask))

    def compute_mask(self, fields: Any, mask: Sequence[Tensor] | None = None) -> Tensor | None:
        return _stacked_mask(mask) if self.passes_mask else None

    def compute_output_shape(self, input_shape: Any) -> Shape:
        return stacked_shape(self, input_shape)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "passes_mask": self.passes_mask, "names": list(self.names)}


@register
class ZeroMasked(keras.layers.Layer):
    """Puts zeros in place of the masked fields of `(batch, fields, dim)`, and drops the mask."""

    def call(self, vectors: Tensor, mask: Tensor | None = None) -> Tensor:
        return without_masked(vectors, mask)

    def compute_mask(self, vectors: Tensor, mask: Tensor | None = None) -> None:
        return None

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape


def _stacked_mask(masks: Sequence[Tensor | None] | None) -> Tensor | None:
    columns = [mask if mask is None else ops.reshape(mask, (-1, 1)) for mask in masks or ()]
    if (given := next((mask for mask in columns if mask is not None), None)) is None:
        return None
    everything = ops.ones_like(given, dtype="bool")
    return ops.concatenate([everything if mask is None else mask for mask in columns], axis=1)


class OnFields(keras.layers.Layer):
    """A layer on `(batch, fields, dim)`, which also takes a list or dict of the fields' vectors.

    The list is stacked before Keras sees the call. So the layer's own methods, and all that reads a
    model's graph, deal with one tensor only. A masked field becomes zeros in the same way. A dict
    is stacked in the order of its sorted keys, because Keras does not keep a dict's own order.

    Attributes:
        needs_mask: whether a vector of zeros is not enough to leave a field out.
    """

    needs_mask: ClassVar[bool] = False

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        fields, mask = args[0] if args else None, kwargs.get("mask")
        if isinstance(fields, Mapping | list | tuple):
            masks = kwargs.pop("mask") if isinstance(mask, Mapping | list | tuple) else None
            args = (self._stacked(fields, masks), *args[1:])
        elif self._would_ignore_mask(fields, mask):
            zeroed = ZeroMasked(dtype=self.dtype_policy)(fields, mask=kwargs.pop("mask", None))
            args = (zeroed, *args[1:])
        return super().__call__(*args, **kwargs)

    def _stacked(self, fields: Any, masks: Any) -> Tensor:
        keys = sorted(fields) if isinstance(fields, Mapping) else []
        if keys:
            fields, masks = [fields[key] for key in keys], masks and [masks.get(k) for k in keys]
        stacked_shape(self, [tuple(getattr(field, "shape", ())) for field in fields])
        stack = StackFields(self.needs_mask, list(map(str, keys)), dtype=self.dtype_policy)
        return stack(list(fields), mask=masks)

    def _would_ignore_mask(self, vectors: Tensor, mask: Tensor | None) -> bool:
        if len(getattr(vectors, "shape", ())) != 3 or (mask is None and mask_of(vectors) is None):
            return False
        return "mask" not in inspect.signature(self.call).parameters
