from typing import Any, Literal

from keras import ops

from fwfm_keras.errors import InputError
from fwfm_keras.kernels import Tensor
from fwfm_keras.layers.base import Shape, register
from fwfm_keras.layers.pairwise import pair_vectors
from fwfm_keras.layers.quadratic import QuadraticInteraction, half_dot, pair_grid

Form = Literal["matrix", "vector"]


@register
class FmFMInteraction(QuadraticInteraction):
    """`Σ_{i<j} ⟨eᵢ Mᵢⱼ, eⱼ⟩`: a trained matrix for each field pair.

    Shapes: `(batch, fields, dim)` -> `(batch, 1)`.

    Args:
        form: "matrix", or "vector" for diagonal matrices (FvFM).

    Reference: Sun et al., "FM²: Field-matrixed Factorization Machines for Recommender Systems",
    2021.
    """

    def __init__(self, form: Form = "matrix", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if form not in ("matrix", "vector"):
            raise InputError(f"`form` must be 'matrix' or 'vector', not {form!r}.")
        self.form = form

    def build(self, input_shape: Shape) -> None:
        super().build(input_shape)
        start = ops.eye(self.dim) if self.form == "matrix" else ops.ones(self.dim)
        self.pair_weights = self.add_weight(
            (self.fields * (self.fields - 1) // 2, *start.shape),
            lambda shape, dtype: ops.cast(
                ops.broadcast_to(start * self.starting_weight, shape), dtype
            ),
            name="pair_weights",
        )

    def _matrix(self) -> Tensor:
        upper = pair_grid(self.pair_weights, self.fields)
        if self.form == "vector":
            return upper + ops.transpose(upper, (1, 0, 2))
        # All the pairs' matrices are blocks of one, so that a batch takes one large product.
        width = self.fields * self.dim
        upper = ops.reshape(ops.transpose(upper, (0, 2, 1, 3)), (width, width))
        return upper + ops.transpose(upper)

    def _mix(self, vectors: Tensor, matrix: Tensor) -> Tensor:
        if self.form == "vector":
            return ops.einsum("ijk,bjk->bik", matrix, vectors)
        return ops.reshape(ops.matmul(self._flat(vectors), matrix), (-1, self.fields, self.dim))

    def _outer(self, first: Tensor, second: Tensor) -> Tensor:
        if self.form == "vector":
            return ops.einsum("bik,bjk->ijk", first, second)
        return ops.matmul(ops.transpose(self._flat(second)), self._flat(first))

    def _flat(self, vectors: Tensor) -> Tensor:
        return ops.reshape(vectors, (-1, self.fields * self.dim))

    def partners(self, vectors: Tensor) -> Tensor:
        return self._mix(vectors, self._matrix())

    def call(self, vectors: Tensor) -> Tensor:
        return half_dot(self._mix, vectors, self._matrix(), outer=self._outer)

    def pair_terms(self, vectors: Tensor) -> Tensor:
        first, second = pair_vectors(vectors)
        if self.form == "vector":
            return ops.sum(first * self.pair_weights * second, axis=2)
        return ops.sum(ops.einsum("bpk,pkl->bpl", first, self.pair_weights) * second, axis=2)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "form": self.form}
