"""A shrunk model's layers, which keep each row's vectors side by side.

Their parents work field by field, which trains faster. In a small request, though, the transposes
and batched products that this takes cost more than a whole pruned network.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from fwfm_keras.kernels import Tensor, is_fast
from fwfm_keras.layers import FieldEmbedding, FwFMInteraction, field_pairs
from fwfm_keras.layers.base import Shape, field_shape, register
from fwfm_keras.layers.quadratic import pair_dots, pair_grid

# Past these the work here keeps growing, while the parents' does not.
_MOST_RUNS, _MOST_PAIRS_A_FIELD = 8, 2


@register
class FlatEmbedding(FieldEmbedding):
    """A `FieldEmbedding` that gathers row by row."""

    def call(self, inputs: Any, training: bool = False) -> Tensor:
        layout = self.layout
        # Adjacent fields with as many slots are pooled together.
        runs = [(length, len(list(run))) for length, run in itertools.groupby(layout.lengths)]
        is_plain = len(runs) <= _MOST_RUNS and not (layout.attended or layout.dense)
        if training or is_fast() or not is_plain:
            return super().call(inputs, training=training)
        rows, values = self.rows_and_values(inputs)
        vectors = self.gather(rows)
        if values is not None:
            vectors *= ops.cast(values, vectors.dtype)[:, :, None]
        ends = list(itertools.accumulate(length * count for length, count in runs))
        blocks = list(ops.split(vectors, ends[:-1], axis=1)) if len(runs) > 1 else [vectors]
        for place, (length, count) in enumerate(runs):
            if length > 1:
                lists = ops.reshape(blocks[place], (-1, count, length, self.embedding_dim))
                blocks[place] = ops.sum(lists, axis=2)
        return ops.concatenate(blocks, axis=1)


@register
class SparseFwFMInteraction(FwFMInteraction):
    """An `FwFMInteraction` of some field pairs only.

    Args:
        pairs: their places in the order of `field_pairs`.
    """

    def __init__(self, pairs: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.pairs = tuple(int(pair) for pair in pairs)

    def build(self, input_shape: Shape) -> None:
        self.fields, self.dim = field_shape(self, input_shape, least=2)
        self.ends = np.stack(field_pairs(self.fields))[:, self.pairs]
        start = keras.initializers.Constant(self.starting_weight)
        self.pair_weights = self.add_weight((len(self.pairs),), start, name="pair_weights")

    def matrix(self) -> Tensor:
        places = np.zeros((self.fields, self.fields), "int32")
        places[*self.ends] = 1 + np.arange(len(self.pairs))
        return pair_grid(self.pair_weights, places + places.T)

    def pair_terms(self, vectors: Tensor) -> Tensor:
        first, second = field_pairs(self.fields)
        return pair_dots(vectors) * ops.take(self.matrix(), first * self.fields + second)

    def call(self, vectors: Tensor, training: bool = False) -> Tensor:
        if training or is_fast() or len(self.pairs) > _MOST_PAIRS_A_FIELD * self.fields:
            return super().call(vectors, training=training)
        first, second = (ops.take(vectors, end, axis=1) for end in self.ends)
        weights = ops.repeat(ops.expand_dims(self.pair_weights, 1), self.dim, axis=1)
        return _dot(first * second, weights)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "pairs": list(self.pairs)}


def _dot(vectors: Tensor, weights: Tensor) -> Tensor:
    """`(batch, a, b)` times `(a, b)`, summed to `(batch, 1)`."""
    size = weights.shape[0] * weights.shape[1]
    return ops.matmul(ops.reshape(vectors, (-1, size)), ops.reshape(weights, (size, 1)))
