"""One table and one gather for all fields."""

from typing import Any

import keras
import numpy as np
from keras import ops

from fwfm_keras.errors import InputError
from fwfm_keras.hardware import gpu
from fwfm_keras.hardware.memory import check_table_fits
from fwfm_keras.kernels.fusion import Tensor, compiled, fused, gather, once, swap
from fwfm_keras.layers.base import LayoutLayer, Shape, positive, register
from fwfm_keras.layout import FieldLayout

# Rows wider than this are FFM's, which reads them by batch and would pay dearly for a real swap.
WIDE = 64


def table_rows(layout: FieldLayout, inputs: Any) -> tuple[Tensor, Tensor | None]:
    """The rows in a table on this layout, and any values, each as `(slots, batch)`.

    Field by field, a gather keeps the rows in use in cache, and FwFM is one matrix product.
    """
    ids, values = (inputs["ids"], inputs["values"]) if layout.has_values else (inputs, None)
    if len(ids.shape) != 2 or ids.shape[1] != layout.num_slots:
        raise InputError(f"Expected ids of shape (batch, {layout.num_slots}), not {ids.shape}.")
    sizes, offsets = (
        np.asarray(numbers, "int32")[layout.slot_fields]
        for numbers in (layout.sizes, layout.offsets)
    )

    def locate(ids: Tensor) -> Tensor:
        ids = ops.cast(ids, "int32")
        return swap(ops.where((ids >= 0) & (ids < sizes), ids, 0) + offsets)

    rows = once(ids, layout, lambda: compiled(locate)(ids))
    return rows, None if values is None else swap(values)


@register
class FieldEmbedding(LayoutLayer):
    """Gives each field one vector: the sum of its ids' rows, each times its value.

    An id outside its field's range reads the field's row 0. Rows 0 and 1, the encoder's unseen
    and missing values, start at zero and the others close to it, so an untrained row is neutral.

    Shapes: `layout.inputs()` -> `(batch, fields, embedding_dim)`.

    Args:
        layout: the fields.
        embedding_dim: the width of each vector.
        stddev: the spread of the starting values.

    Example:
        >>> layout = FieldLayout({"site": 1000, "user": 50})
        >>> FieldEmbedding(layout, 16)(layout.inputs()).shape
        (None, 2, 16)
    """

    def __init__(
        self, layout: FieldLayout, embedding_dim: int, stddev: float = 0.01, **kwargs: Any
    ) -> None:
        super().__init__(layout, **kwargs)
        self.embedding_dim = positive("embedding_dim", embedding_dim)
        self.stddev = stddev

    def build(self, input_shape: Any = None) -> None:
        shape = (self.layout.num_rows, self.embedding_dim)
        check_table_fits(*shape)
        # Without autocast=False, mixed precision would cast the whole table at every call.
        with gpu.explaining_memory():
            self.embeddings = self.add_weight(
                shape, self._starting_values, name="embeddings", autocast=False
            )

    def _starting_values(self, shape: Shape, dtype: str) -> Tensor:
        if not self.stddev:
            return ops.zeros(shape, dtype)
        bound = np.full((shape[0], 1), self.stddev * 3**0.5, dtype)
        # Each field keeps at least one random row: with none, products would have no gradient.
        for row in range(2):
            bound[self.layout.offsets[np.array(self.layout.sizes) > row + 1] + row] = 0
        return keras.initializers.RandomUniform(-1, 1)(shape, dtype) * bound

    def gather(self, rows: Tensor) -> Tensor:
        """The table's rows. On TensorFlow their gradient is sparse."""
        return ops.cast(gather(self.embeddings, rows), self.compute_dtype)

    def call(self, inputs: Any) -> Tensor:
        rows, values = table_rows(self.layout, inputs)
        if values is not None:
            return swap(fused(self._pool, self.gather(rows), ops.cast(values, self.compute_dtype)))
        if self.embedding_dim > WIDE:
            return self.gather(compiled(swap)(rows))
        return swap(self.gather(rows))

    def _pool(self, vectors: Tensor, values: Tensor) -> Tensor:
        vectors = vectors * values[:, :, None]
        if self.layout.num_slots == self.layout.num_fields:
            return vectors
        fields = self.layout.slot_fields.astype("int32")
        return ops.segment_sum(vectors, fields, self.layout.num_fields)

    def compute_output_shape(self, input_shape: Any) -> Shape:
        return (None, self.layout.num_fields, self.embedding_dim)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "embedding_dim": self.embedding_dim, "stddev": self.stddev}
