from typing import Any, Literal

from keras import ops

from fwfm_keras.errors import InputError
from fwfm_keras.fusion import Tensor
from fwfm_keras.layers.base import Shape, register
from fwfm_keras.layers.pairwise import pair_vectors
from fwfm_keras.layers.quadratic import QuadraticInteraction, pair_grid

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

    def partners(self, vectors: Tensor) -> Tensor:
        upper = pair_grid(self.pair_weights, self.fields)
        if self.form == "vector":
            return ops.einsum("ijk,bjk->bik", upper + ops.transpose(upper, (1, 0, 2)), vectors)
        # All the pairs' matrices are blocks of one, so that a batch takes one large product.
        width = self.fields * self.dim
        upper = ops.reshape(ops.transpose(upper, (0, 2, 1, 3)), (width, width))
        flat = ops.matmul(ops.reshape(vectors, (-1, width)), upper + ops.transpose(upper))
        return ops.reshape(flat, (-1, self.fields, self.dim))

    def pair_terms(self, vectors: Tensor) -> Tensor:
        first, second = pair_vectors(vectors)
        if self.form == "vector":
            return ops.sum(first * self.pair_weights * second, axis=2)
        return ops.sum(ops.einsum("bpk,pkl->bpl", first, self.pair_weights) * second, axis=2)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "form": self.form}
