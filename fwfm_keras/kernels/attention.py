"""Attention over items. With the batch axis last, each step works on long runs of numbers.

A `network` is the attention network's `W`, `b` and `h`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from fwfm_keras.kernels.pairs import field_pairs, pair_places
from fwfm_keras.kernels.sums import short_sum
from fwfm_keras.kernels.tiling import batch_first, batch_last, fused_in_tiles
from fwfm_keras.kernels.xla import Tensor, with_gradient

# Its exponential is 0, and float16 can hold it. With infinity, a row of padding would give NaN.
_MASKED_SCORE = -3e4


def attention_weights(items: Tensor, network: Sequence[Tensor], mask: Tensor = None) -> Tensor:
    """`a = softmax(hᵀ ReLU(W z + b))`, from `(batch, items, dim)` to `(batch, items)`."""
    return batch_first(_weights(batch_last(items), *network, mask=mask))


def attention_pool(items: Tensor, network: Sequence[Tensor], mask: Tensor = None) -> Tensor:
    """`Σ aᵢ zᵢ`, from `(batch, items, dim)` to `(batch, dim)`."""
    return batch_first(_pool(batch_last(items), *network, mask=mask))


def attention_pool_of_pairs(vectors: Tensor, network: Sequence[Tensor]) -> Tensor:
    """`attention_pool` of the products `eᵢ ⊙ eⱼ`, which are made for a few rows at a time."""
    _, fields, dim = vectors.shape
    widest = fields * (fields - 1) // 2 * max(dim, network[0].shape[1])
    return fused_in_tiles(lambda tile, *own: _pool(_products(tile), *own), vectors, network, widest)


def _weights(items: Tensor, kernel: Tensor, bias: Tensor, query: Tensor, *, mask: Tensor) -> Tensor:
    hidden = ops.matmul(ops.transpose(kernel), ops.reshape(items, (items.shape[0], -1)))
    scores = ops.reshape(short_sum(ops.relu(hidden + bias[:, None]) * query), ops.shape(items)[1:])
    if mask is None:
        return ops.softmax(scores, axis=0)
    mask = ops.transpose(mask)
    return ops.where(mask, ops.softmax(ops.where(mask, scores, _MASKED_SCORE), axis=0), 0)


def _pool(items: Tensor, *network: Tensor, mask: Tensor = None) -> Tensor:
    return ops.sum(items * _weights(items, *network, mask=mask), axis=1)


@with_gradient
def _products(by_dim: Tensor) -> Any:
    """Each pair's product, from `(dim, fields, batch)` to `(dim, pairs, batch)`.

    Pooling ignores order, so the pairs come by distance, which takes slices and no gather.
    """
    dim, fields, batch = by_dim.shape
    first, second = field_pairs(fields)

    def gradient(upstream: Tensor) -> Tensor:
        # The slices' own gradients would each be padded to the full size.
        by_distance = np.argsort(np.lexsort((first, second - first))).astype("int32")
        others = ops.cast(1 - np.eye(fields)[:, :, None], upstream.dtype)
        return sum(
            ops.take(upstream, row, axis=1) * others[field] * by_dim[:, field : field + 1]
            for field, row in enumerate(by_distance[pair_places(fields) - 1])
        )

    # Where the batch's size is known, a slice can be one long run.
    flat, step = (ops.reshape(by_dim, (dim, -1)), batch) if batch else (by_dim, 1)
    products = [flat[:, :-gap] * flat[:, gap:] for gap in range(step, fields * step, step)]
    return ops.reshape(ops.concatenate(products, axis=1), (dim, len(first), -1)), gradient
