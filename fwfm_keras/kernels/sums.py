"""Sums over the fields, which are fastest with the field axis first."""

import functools
from itertools import pairwise
from typing import Any

from keras import ops

from fwfm_keras.kernels.private import ON_TENSORFLOW, in_xla
from fwfm_keras.kernels.xla import Tensor, compiled, fused, is_fast, with_gradient

if ON_TENSORFLOW:
    import tensorflow as tf


def sum_fields(values: Tensor) -> Tensor:
    """`Σᵢ xᵢ`, from `(batch, fields, 1)` to `(batch, 1)`."""

    @with_gradient
    def run(terms: Tensor) -> Any:  # TensorFlow's own gradient of a sum is slow.
        repeat = compiled(lambda row: ops.broadcast_to(row, (terms.shape[0], *ops.shape(row))))
        return ops.sum(terms, axis=0), repeat

    return run(swap(values)) if is_fast() else ops.sum(swap(values), axis=0)


def inner_product(first: Tensor, second: Tensor) -> Tensor:
    """`Σᵢ ⟨aᵢ, bᵢ⟩`, from two `(batch, fields, dim)` to `(batch, 1)`."""
    return ops.sum(fused(short_sum, swap(first), swap(second)), axis=1, keepdims=True)


def elementary_symmetric(vectors: Tensor, order: int) -> Tensor:
    """The sum, over all sets of `order` fields, of their vectors' elementwise product.

    For order 2 that is `Σ_{i<j} eᵢ ⊙ eⱼ`. From `(batch, fields, dim)` to `(batch, dim)`.
    """
    if vectors.shape[1] is None:  # XLA would compile again for each length.
        return _sum_and_pairs(swap(vectors))[1]
    by_order = _pairs if order == 2 else functools.partial(fused, _recurrence(order))
    return ops.reshape(by_order(long_rows(swap(vectors))), (-1, vectors.shape[2]))


def _sum_and_pairs(by_field: Tensor) -> tuple[Tensor, Tensor]:
    """`Σ eᵢ`, and `Σ_{i<j} eᵢ ⊙ eⱼ` as `½ ((Σ eᵢ)² - Σ eᵢ²)`."""
    total = short_sum(by_field)
    return total, 0.5 * (ops.square(total) - short_sum(by_field, by_field))


@with_gradient
def _pairs(by_field: Tensor) -> Any:
    total, pairs = compiled(_sum_and_pairs)(by_field)
    backward = compiled(lambda upstream, total, vectors: upstream * (total - vectors))
    return pairs, lambda upstream: backward(upstream, total, by_field)


def _recurrence(order: int) -> Any:
    def run(by_field: Tensor) -> Tensor:
        # sums[t] covers the sets of t fields among those so far.
        sums: list[Tensor] = [1.0] + [0.0] * order
        for vector in ops.unstack(by_field):
            sums[1:] = [total + vector * smaller for smaller, total in pairwise(sums)]
        return sums[-1]

    return run


def swap(tensor: Tensor) -> Tensor:
    """Swaps the batch and field axes. Two swaps in a row cost nothing: the compilers drop both."""
    return ops.transpose(tensor, (1, 0, *range(2, len(tensor.shape))))


def long_rows(by_field: Tensor) -> Tensor:
    """`(fields, batch, dim)` as `(fields, batch * dim)`. One long axis vectorises for any `dim`."""
    return ops.reshape(by_field, (by_field.shape[0], -1))


def short_sum(vectors: Tensor, others: Tensor | None = None, axis: int = 0) -> Tensor:
    """`sum(vectors * others, axis)` over a short axis, such as the fields, in its fastest form."""
    if not in_xla() or vectors.shape[axis] is None:
        return ops.sum(vectors if others is None else vectors * others, axis=axis)
    # XLA on a CPU writes a product out before it reduces it, but fuses an unrolled sum.
    terms = ops.unstack(vectors, axis=axis)
    if others is not None:
        terms = [a * b for a, b in zip(terms, ops.unstack(others, axis=axis), strict=True)]
    return tf.add_n(terms)
