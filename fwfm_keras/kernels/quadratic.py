"""Quadratic forms of the fields' vectors, computed without listing the field pairs.

A `matrix` is symmetric. It has a number for each two fields, `(fields, fields)`, or a diagonal
matrix, `(fields, fields, dim)`, or a full one, `(fields, dim, fields, dim)`.
"""

from typing import Any

import numpy as np
from keras import ops

from fwfm_keras.kernels.sums import long_rows, short_sum, swap
from fwfm_keras.kernels.xla import Function, Tensor, compiled, is_fast, with_gradient


def mix(vectors: Tensor, matrix: Tensor) -> Tensor:
    """`Σⱼ Mᵢⱼ eⱼ` for each field i, from and to `(batch, fields, dim)`."""
    if len(matrix.shape) == 2:
        return swap(_mix_by_field(swap(vectors), matrix))
    if len(matrix.shape) == 3:
        return ops.einsum("ijk,bjk->bik", matrix, vectors)
    flat = _flat(vectors)  # One large product serves the whole batch.
    mixed = ops.matmul(flat, ops.reshape(matrix, (flat.shape[1], -1)))
    return ops.reshape(mixed, (-1, *vectors.shape[1:]))


def quadratic_form(vectors: Tensor, matrix: Tensor) -> Tensor:
    """`Σᵢⱼ ⟨eᵢ, Mᵢⱼ eⱼ⟩`, from `(batch, fields, dim)` to `(batch, 1)`."""

    def outer(upstream: Tensor, vectors: Tensor) -> Tensor:
        if len(matrix.shape) == 2:
            # Without oneDNN, TensorFlow takes twice as long as XLA over such long rows.
            return compiled(_field_products)(upstream, vectors)
        scaled = _scale(upstream, vectors)
        if len(matrix.shape) == 3:
            return ops.einsum("bik,bjk->ijk", scaled, vectors)
        return ops.reshape(ops.matmul(ops.transpose(_flat(vectors)), _flat(scaled)), matrix.shape)

    if len(matrix.shape) == 2:
        return _form(_mix_by_field, outer, 0)(swap(vectors), matrix)
    return _form(mix, outer, 1)(vectors, matrix)


def symmetric_form(vectors: Tensor, linear_map: Function) -> Tensor:
    """`Σᵢ ⟨eᵢ, linear_map(e)ᵢ⟩`, for a symmetric map that has no weights."""
    return _form(linear_map, None, 1)(vectors)


def permute(vectors: Tensor, order: np.ndarray) -> Tensor:
    """Cuts each row's vectors into `len(order)` equal pieces, and puts those in that order."""
    _, fields, dim = vectors.shape
    pieces = ops.reshape(vectors, (-1, len(order), fields * dim // len(order)))
    moved = compiled(lambda pieces: ops.take(pieces, order, axis=1))(pieces)
    return ops.reshape(moved, (-1, fields, dim))


def _form(linear_map: Function, outer: Function | None, axis: int) -> Function:
    """`Σᵢ ⟨eᵢ, linear_map(e, *weights)ᵢ⟩` over the fields on `axis`.

    By symmetry, the vectors' gradient is twice the mapped vectors, which saves a second use of the
    map. `outer(u, e)` is the gradient of `⟨u e, linear_map(e, weights)⟩` for the weights.
    """

    @with_gradient
    def run(vectors: Tensor, *weights: Tensor) -> Any:
        mapped = linear_map(vectors, *weights)

        def gradient(upstream: Tensor) -> tuple[Tensor, ...]:
            upstream = ops.expand_dims(upstream, axis)
            own = _scale(2 * upstream, mapped)
            return (own, outer(upstream, vectors)) if outer else (own,)

        # Within one XLA program, the sum over components would keep the other from vectorising.
        both = (vectors, mapped) if axis else (long_rows(vectors), long_rows(mapped))
        products = compiled(lambda a, b: short_sum(a, b, axis))(*both)
        products = ops.reshape(products, (-1, vectors.shape[2]))
        return ops.sum(products, axis=1, keepdims=True), gradient

    return run


def _scale(factors: Tensor, vectors: Tensor) -> Tensor:
    return compiled(lambda a, b: a * b)(factors, vectors)


def _field_products(factors: Tensor, by_field: Tensor) -> Tensor:
    """`Σ u ⟨eᵢ, eⱼ⟩` over the batch, as `(fields, fields)`."""
    return ops.matmul(long_rows(factors * by_field), ops.transpose(long_rows(by_field)))


def _mix_by_field(by_field: Tensor, matrix: Tensor) -> Tensor:
    mixed = ops.matmul(_as_rows(matrix), _as_rows(by_field))
    return ops.reshape(mixed, (by_field.shape[0], -1, by_field.shape[2]))


def _as_rows(by_field: Tensor) -> Tensor:
    # A leading axis makes products batched ones, which run four times as fast on long rows. A
    # plain one starts sooner, which counts in a small request.
    lead = (1,) if is_fast() else ()
    return ops.reshape(by_field, (*lead, by_field.shape[0], -1))


def _flat(vectors: Tensor) -> Tensor:
    return ops.reshape(vectors, (-1, vectors.shape[1] * vectors.shape[2]))
