import numpy as np
from keras import ops

from fwfm_keras.errors import InputError
from fwfm_keras.kernels.fusion import Tensor, compiled
from fwfm_keras.layers.base import Shape, field_pairs, register
from fwfm_keras.layers.quadratic import QuadraticInteraction, half_dot


@register
class FFMInteraction(QuadraticInteraction):
    """`Σ_{i<j} ⟨eᵢⱼ, eⱼᵢ⟩`: each field brings a separate vector for each other field.

    Shapes: `(batch, fields, (fields - 1) * dim)` -> `(batch, 1)`. A field's vectors lie side by
    side in the order of the other fields, as `FieldEmbedding(layout, (fields - 1) * dim)` gives.

    Reference: Juan et al., "Field-aware Factorization Machines for CTR Prediction", 2016.
    """

    def build(self, input_shape: Shape) -> None:
        super().build(input_shape)
        if self.dim % (self.fields - 1):
            raise InputError(
                f"FFMInteraction on {self.fields} fields needs a width that is a multiple of "
                f"{self.fields - 1}, one vector for each other field, not {self.dim}."
            )

    def _places(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each pair's two vectors are among a row's `fields * (fields - 1)`."""
        first, second = field_pairs(self.fields)
        return first * (self.fields - 1) + second - 1, second * (self.fields - 1) + first

    def _take(self, vectors: Tensor, places: np.ndarray) -> Tensor:
        others = self.fields - 1
        vectors = ops.reshape(vectors, (-1, self.fields * others, self.dim // others))
        return ops.take(vectors, places, axis=1)

    def partners(self, vectors: Tensor) -> Tensor:
        ours, theirs = self._places()
        opposite = np.empty(2 * len(ours), "int32")
        opposite[ours], opposite[theirs] = theirs, ours
        swapped = compiled(lambda vectors: self._take(vectors, opposite))(vectors)
        return ops.reshape(swapped, (-1, self.fields, self.dim))

    def call(self, vectors: Tensor) -> Tensor:
        return half_dot(self.partners, vectors)

    def pair_terms(self, vectors: Tensor) -> Tensor:
        ours, theirs = self._places()
        return ops.sum(self._take(vectors, ours) * self._take(vectors, theirs), axis=2)
