from typing import Any

import numpy as np
from keras import ops

from fwfm_keras import kernels
from fwfm_keras.errors import InputError
from fwfm_keras.kernels import Tensor
from fwfm_keras.layers.base import LayoutLayer, Term, positive, register
from fwfm_keras.layers.embedding import FieldEmbedding
from fwfm_keras.layout import FieldLayout, Fields


@register
class Poly2Interaction(LayoutLayer, Term):
    """Computes `Σ_{i<j} xᵢ xⱼ w_h(i,j)`, with a weight for each hashed pair of ids.

    Args:
        layout: the fields.
        buckets: how many weights the pairs are hashed into.

    Shapes:
        `layout.inputs()` -> `(batch, 1)`.

    Example:
        >>> layout = fk.FieldLayout({"site": 1000, "user": 50})
        >>> fk.layers.Poly2Interaction(layout, buckets=10_000)(layout.inputs()).shape
        (None, 1)
    """

    has_unweighted_pairs = True

    def __init__(self, layout: Fields, buckets: int, **kwargs: Any) -> None:
        super().__init__(layout, **kwargs)
        if (fields := self.layout.num_fields) < 2:
            raise InputError(f"Poly2Interaction needs at least 2 fields, not {fields}.")
        self.buckets = positive("buckets", buckets)
        pairs = FieldLayout({"pair": self.buckets})
        self.table = FieldEmbedding(pairs, 1, stddev=0, dtype=self.dtype_policy, name="table")

    def build(self, input_shape: Any) -> None:
        self.table.build()

    @kernels.fast_in_training
    def call(self, inputs: Any) -> Tensor:
        return kernels.sum_fields(self._slot_terms(inputs))

    def pair_terms(self, inputs: Any) -> Tensor:
        """Each field pair's contribution to the output, as `(batch, pairs)`."""
        fields = self.layout.slot_fields[self._slot_pairs()]
        distinct, pairs = np.unique(fields, axis=1, return_inverse=True)
        terms = ops.transpose(self._slot_terms(inputs)[:, :, 0])
        sums = ops.segment_sum(terms, pairs.ravel().astype("int32"), distinct.shape[1])
        return ops.transpose(sums)

    def _slot_pairs(self) -> np.ndarray:
        """`(2, n)`: the pairs of slots that belong to different fields."""
        slots = np.stack(kernels.field_pairs(self.layout.num_slots))
        return slots[:, np.not_equal(*self.layout.slot_fields[slots])]

    def _slot_terms(self, inputs: Any) -> Tensor:
        """`xᵢ xⱼ w_h(i,j)` for each pair of slots, as `(batch, n, 1)`."""
        (rows, values), pairs = self.rows_and_values(inputs), self._slot_pairs()
        if (layout := self.layout).shared:  # An id means something else in each of its fields.
            shifts = layout.unshared().offsets - layout.offsets
            rows = ops.add(rows, shifts.astype("int32")[layout.slot_fields])
        weights = kernels.lookup(self.table.gather, kernels.map_pairs(self._hash, rows, pairs), 1)
        if values is None:
            return weights
        products = kernels.map_pairs(ops.multiply, values, pairs)
        return kernels.weighted_sums(weights, products, np.arange(pairs.shape[1]))

    def _hash(self, first: Tensor, second: Tensor) -> Tensor:
        return ops.mod(_scramble(_scramble(first) + second), self.buckets)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "buckets": self.buckets}


def _scramble(numbers: Tensor) -> Tensor:
    """A 32-bit hash. Saved weights depend on it, so it must never change."""
    for multiplier in (0x2C1B3C6D, 0x297A2D39):
        numbers = numbers * multiplier
        numbers = ops.bitwise_xor(numbers, ops.right_shift(numbers, 15))
    return numbers
