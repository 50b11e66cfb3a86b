from typing import Any

import numpy as np
from keras import ops

from fwfm_keras.errors import InputError
from fwfm_keras.kernels.fusion import Tensor, compiled, sum_rows
from fwfm_keras.layers.base import LayoutLayer, Term, field_pairs, positive, register
from fwfm_keras.layers.embedding import FieldEmbedding, table_rows
from fwfm_keras.layout import FieldLayout


@register
class Poly2Interaction(LayoutLayer, Term):
    """`Σ_{i<j} xᵢ xⱼ w_h(i,j)`: a weight for each pair of ids, hashed into `buckets` of them.

    Shapes: `layout.inputs()` -> `(batch, 1)`.
    """

    def __init__(self, layout: FieldLayout, buckets: int, **kwargs: Any) -> None:
        super().__init__(layout, **kwargs)
        if layout.num_fields < 2:
            raise InputError(f"Poly2Interaction needs at least 2 fields, not {layout.num_fields}.")
        self.buckets = positive("buckets", buckets)
        pairs = FieldLayout({"pair": self.buckets})
        self.table = FieldEmbedding(pairs, 1, stddev=0, dtype=self.dtype_policy, name="table")

    def build(self, input_shape: Any) -> None:
        self.table.build()

    def _slot_pairs(self) -> np.ndarray:
        """`(2, n)`: the pairs of slots that belong to different fields."""
        slots = np.stack(field_pairs(self.layout.num_slots))
        return slots[:, np.not_equal(*self.layout.slot_fields[slots])]

    def _slot_terms(self, inputs: Any) -> Tensor:
        rows, values = table_rows(self.layout, inputs)
        first, second = self._slot_pairs()

        def buckets(rows: Tensor) -> Tensor:
            mixed = ops.take(_scramble(rows), first, axis=0) + ops.take(rows, second, axis=0)
            return ops.mod(_scramble(mixed), self.buckets)

        terms = ops.squeeze(self.table.gather(compiled(buckets)(rows)), axis=2)
        if values is None:
            return terms
        values = ops.cast(values, terms.dtype)
        return terms * ops.take(values, first, axis=0) * ops.take(values, second, axis=0)

    def pair_terms(self, inputs: Any) -> Tensor:
        """Each field pair's share of the output, as `(batch, pairs)`."""
        fields = self.layout.slot_fields[self._slot_pairs()]
        distinct, pairs = np.unique(fields, axis=1, return_inverse=True)
        terms = self._slot_terms(inputs)
        sums = ops.segment_sum(terms, pairs.ravel().astype("int32"), distinct.shape[1])
        return ops.transpose(sums)

    def call(self, inputs: Any) -> Tensor:
        return sum_rows(self._slot_terms(inputs))[:, None]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "buckets": self.buckets}


def _scramble(numbers: Tensor) -> Tensor:
    """A 32-bit hash. Saved weights depend on it, so it must never change."""
    for multiplier in (0x2C1B3C6D, 0x297A2D39):
        numbers = numbers * multiplier
        numbers = ops.bitwise_xor(numbers, ops.right_shift(numbers, 15))
    return numbers
