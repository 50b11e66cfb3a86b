from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from fwfm_keras import kernels
from fwfm_keras.errors import InputError
from fwfm_keras.kernels import Tensor
from fwfm_keras.layers.base import Shape, register
from fwfm_keras.layers.quadratic import QuadraticInteraction


@register
class FFMInteraction(QuadraticInteraction):
    """Computes FFM's pair term, `Σ_{i<j} ⟨eᵢⱼ, eⱼᵢ⟩`, where field i has a vector for each field j.

    Args:
        owners: `layout.owners`, if some fields share their embeddings. A list of ads then meets
            each field with the vectors that an ad has for that field.

    Shapes:
        `(batch, fields, (fields - 1) * dim)` -> `(batch, 1)`. A field's vectors lie side by side
        in the order of the other fields, as `FieldEmbedding(layout, (fields - 1) * dim)` gives.

    Example:
        >>> fk.layers.FFMInteraction()(keras.Input((3, 2 * 4))).shape
        (None, 1)

    Reference:
        Juan et al., "Field-aware Factorization Machines for CTR Prediction", 2016.
    """

    def __init__(self, owners: Sequence[int] | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.owners = None if owners is None else tuple(int(owner) for owner in owners)

    def build(self, input_shape: Shape) -> None:
        super().build(input_shape)
        others = self.fields - 1
        if self.dim % others:
            raise InputError(
                f"FFMInteraction on {self.fields} fields needs an embedding dimension that is a "
                f"multiple of {others}, one vector for each other field, not {self.dim}."
            )
        # The places of eᵢⱼ and of eⱼᵢ among a row's vectors, for each pair.
        first, second = kernels.field_pairs(self.fields)
        self.places = np.stack([self._places(first, second), self._places(second, first)])

    def _places(self, fields: np.ndarray, partners: np.ndarray) -> np.ndarray:
        """Where each field's vector for its partner is. A row is in the order of its owner."""
        owners = np.array(self.owners or range(self.fields))
        if len(owners) != self.fields:
            raise InputError(f"`owners` needs {self.fields} positions, not {len(owners)}.")
        owners = owners[fields]
        # A list meets its owner with the vectors that the owner has for the list.
        partners = np.where(partners == owners, fields, partners)
        return fields * (self.fields - 1) + partners - (partners > owners)

    @kernels.fast_in_training
    def call(self, vectors: Tensor) -> Tensor:
        return kernels.symmetric_form(vectors, self.partners) / 2  # ½ Σᵢⱼ ⟨eᵢⱼ, eⱼᵢ⟩

    def partners(self, vectors: Tensor) -> Tensor:
        opposite = np.empty(self.places.size, "int32")
        opposite[self.places] = self.places[::-1]
        return kernels.permute(vectors, opposite)

    def pair_terms(self, vectors: Tensor) -> Tensor:
        apart = ops.reshape(vectors, (-1, self.places.size, self.dim // (self.fields - 1)))
        ours, theirs = (ops.take(apart, places, axis=1) for places in self.places)
        return ops.sum(ours * theirs, axis=2)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "owners": self.owners and list(self.owners)}
