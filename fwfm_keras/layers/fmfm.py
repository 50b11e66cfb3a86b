from typing import Any, Literal

import numpy as np
from keras import ops

from fwfm_keras import kernels
from fwfm_keras.errors import InputError
from fwfm_keras.kernels import Tensor
from fwfm_keras.layers.base import CAUTIOUS_RATE, Shape, register
from fwfm_keras.layers.pairwise import pair_vectors
from fwfm_keras.layers.quadratic import QuadraticInteraction, pair_grid

Form = Literal["matrix", "vector"]


@register
class FmFMInteraction(QuadraticInteraction):
    """Computes FmFM's pair term, `Σ_{i<j} ⟨eᵢ Mᵢⱼ, eⱼ⟩`, with a trained matrix for each field pair.

    Args:
        form: "matrix", or "vector" for diagonal matrices (FvFM).

    Shapes:
        `(batch, fields, dim)` -> `(batch, 1)`.

    Example:
        >>> layer = fk.layers.FmFMInteraction()
        >>> layer(keras.Input((3, 4))).shape, layer.count_params()
        ((None, 1), 48)

    Reference:
        Sun et al., "FM²: Field-matrixed Factorization Machines for Recommender Systems", 2021.
    """

    default_learning_rate = CAUTIOUS_RATE

    def __init__(self, form: Form = "matrix", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if form not in ("matrix", "vector"):
            raise InputError(f"`form` must be 'matrix' or 'vector', not {form!r}.")
        self.form = form

    def build(self, input_shape: Shape) -> None:
        super().build(input_shape)
        start = np.eye(self.dim) if self.form == "matrix" else np.ones(self.dim)
        self.pair_weights = self.add_weight(
            (self.fields * (self.fields - 1) // 2, *start.shape),
            lambda shape, dtype: np.full(shape, start * self.starting_weight, dtype),
            name="pair_weights",
        )

    @kernels.fast_in_training
    def call(self, vectors: Tensor) -> Tensor:
        return kernels.quadratic_form(vectors, self.matrix()) / 2  # ½ Σᵢⱼ ⟨eᵢ Mᵢⱼ, eⱼ⟩

    def matrix(self) -> Tensor:
        """All pairs' weights, with `Mⱼᵢ = Mᵢⱼᵀ` and `Mᵢᵢ = 0`, as `quadratic_form` takes them."""
        places = kernels.pair_places(self.fields)
        if self.form == "vector":
            return pair_grid(self.pair_weights, places)
        upper = ops.transpose(pair_grid(self.pair_weights, np.triu(places)), (0, 2, 1, 3))
        return upper + ops.transpose(upper, (2, 3, 0, 1))

    def partners(self, vectors: Tensor) -> Tensor:
        return kernels.mix(vectors, self.matrix())

    def pair_terms(self, vectors: Tensor) -> Tensor:
        first, second = pair_vectors(vectors)
        if self.form == "vector":
            return ops.sum(first * self.pair_weights * second, axis=2)
        return ops.sum(ops.einsum("bpk,pkl->bpl", first, self.pair_weights) * second, axis=2)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "form": self.form}
