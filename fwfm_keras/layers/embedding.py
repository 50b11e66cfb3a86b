"""One table and one gather for all fields."""

from typing import Any

import keras
import numpy as np
from keras import ops

from fwfm_keras import kernels
from fwfm_keras.hardware import gpu
from fwfm_keras.hardware.memory import check_table_fits
from fwfm_keras.kernels import Tensor
from fwfm_keras.layers.base import FACTORIZED_RATE, LayoutLayer, Shape, positive, register
from fwfm_keras.layout import FieldLayout


@register
class FieldEmbedding(LayoutLayer):
    """Looks up one vector for each field: the sum of its ids' embeddings, each times its value.

    All fields share one embedding table. An id outside its field's range reads the field's row 0.
    Rows 0 and 1 are for out-of-vocabulary and missing values. They start at zero and the other rows
    close to it, so a row that was never trained is neutral.

    Args:
        layout: the fields.
        embedding_dim: the embedding dimension.
        stddev: the standard deviation of the initial values.

    Shapes:
        `layout.inputs()` -> `(batch, fields, embedding_dim)`.

    Example:
        >>> layout = fk.FieldLayout({"site": 1000, "user": 50})
        >>> fk.layers.FieldEmbedding(layout, 16)(layout.inputs()).shape
        (None, 2, 16)
    """

    default_learning_rate = FACTORIZED_RATE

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

    @kernels.fast_in_training
    def call(self, inputs: Any) -> Tensor:
        return self._sums(inputs, self.layout.slot_fields)

    def slot_vectors(self, inputs: Any) -> Tensor:
        """Each slot's embedding times its value, as `(batch, slots, embedding_dim)`."""
        return self._sums(inputs, np.arange(self.layout.num_slots))

    def _sums(self, inputs: Any, fields: np.ndarray) -> Tensor:
        rows, values = self.rows_and_values(inputs)
        if values is not None and kernels.can_gather_sums(self.embeddings, values):
            sums = kernels.gather_sums(self.embeddings, rows, values, fields)
            return ops.cast(sums, self.compute_dtype)
        vectors = kernels.lookup(self.gather, rows, self.embedding_dim)
        return vectors if values is None else kernels.weighted_sums(vectors, values, fields)

    def gather(self, rows: Tensor) -> Tensor:
        """The table's rows. On TensorFlow their gradient is sparse."""
        return ops.cast(kernels.gather(self.embeddings, rows), self.compute_dtype)

    def compute_output_shape(self, input_shape: Any) -> Shape:
        return (None, self.layout.num_fields, self.embedding_dim)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "embedding_dim": self.embedding_dim, "stddev": self.stddev}
