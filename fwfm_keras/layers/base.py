"""What the layers share."""

from typing import Any, ClassVar

import keras
import numpy as np
from keras import ops

from fwfm_keras import kernels
from fwfm_keras.errors import InputError
from fwfm_keras.kernels import Tensor
from fwfm_keras.layout import FieldLayout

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
    """A layer that takes a layout's inputs."""

    def __init__(self, layout: FieldLayout, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not isinstance(layout, FieldLayout):
            raise InputError(f"Expected a FieldLayout, such as `encoder.layout`, not {layout!r}.")
        self.layout = layout

    def rows_and_values(self, inputs: Any) -> tuple[Tensor, Tensor | None]:
        """Each slot's row in an embedding table, and its value if any, as `(batch, slots)`."""
        layout, fields = self.layout, self.layout.slot_fields
        ids, values = (inputs["ids"], inputs["values"]) if layout.has_values else (inputs, None)
        if len(ids.shape) != 2 or ids.shape[1] != layout.num_slots:
            raise InputError(f"Expected ids of shape (batch, {layout.num_slots}), not {ids.shape}.")
        sizes, offsets = np.array(layout.sizes)[fields], layout.offsets[fields]
        return kernels.table_rows(ids, sizes, offsets), values

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "layout": self.layout.get_config()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        return cls(**{**config, "layout": FieldLayout.from_config(config["layout"])})


def field_shape(
    layer: keras.layers.Layer, shape: Shape, least: int = 1, may_vary: bool = False
) -> tuple[int, int]:
    """Checks a `(batch, fields, dim)` shape of `least` fields or more, and returns the last two."""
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
