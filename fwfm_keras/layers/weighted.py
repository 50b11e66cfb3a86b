"""Forms with weights of the terms that have none, for labels that share their embeddings.

Without weights of its own, every label would get the same number from such a term.
"""

import numpy as np
from keras import ops

from fwfm_keras import kernels
from fwfm_keras.kernels import Tensor
from fwfm_keras.layers.anova import AnovaInteraction
from fwfm_keras.layers.base import Shape, register
from fwfm_keras.layers.ffm import FFMInteraction
from fwfm_keras.layers.fm import FMInteraction
from fwfm_keras.layers.pairwise import pair_vectors


@register
class WeightedFMInteraction(FMInteraction):
    """Computes `Σₖ aₖ Σ_{i<j} eᵢₖ eⱼₖ`, with a trained weight for each embedding dimension."""

    def build(self, input_shape: Shape) -> None:
        super().build(input_shape)
        self.dim_weights = self.add_weight((self.dim,), "ones", name="dim_weights")

    @kernels.fast_in_training
    def call(self, vectors: Tensor) -> Tensor:
        products = kernels.elementary_symmetric(vectors, order=2)
        return ops.sum(products * self.dim_weights, axis=1, keepdims=True)

    def partners(self, vectors: Tensor) -> Tensor:
        return super().partners(vectors) * self.dim_weights

    def pair_terms(self, vectors: Tensor) -> Tensor:
        return ops.sum(ops.multiply(*pair_vectors(vectors)) * self.dim_weights, axis=2)


@register
class WeightedAnovaInteraction(AnovaInteraction):
    """Computes the ANOVA kernel with a trained weight for each embedding dimension."""

    def build(self, input_shape: Shape) -> None:
        super().build(input_shape)
        self.dim_weights = self.add_weight(input_shape[2:], "ones", name="dim_weights")

    @kernels.fast_in_training
    def call(self, vectors: Tensor) -> Tensor:
        products = kernels.elementary_symmetric(vectors, self.order)
        return ops.sum(products * self.dim_weights, axis=1, keepdims=True)


@register
class WeightedFFMInteraction(FFMInteraction):
    """Computes `Σ_{i<j} rᵢⱼ ⟨eᵢⱼ, eⱼᵢ⟩`, with a trained weight for each field pair."""

    def build(self, input_shape: Shape) -> None:
        super().build(input_shape)
        self.pair_weights = self.add_weight(self.places.shape[1:], "ones", name="pair_weights")

    @kernels.fast_in_training
    def call(self, vectors: Tensor) -> Tensor:
        return kernels.inner_product(vectors, self.partners(vectors)) / 2

    def partners(self, vectors: Tensor) -> Tensor:
        pair_of_vector = np.empty(self.places.size, "int32")
        pair_of_vector[self.places] = np.arange(self.places.shape[1])
        pair_of_number = np.repeat(pair_of_vector, self.dim // (self.fields - 1))
        weights = ops.take(self.pair_weights, pair_of_number.reshape(self.fields, self.dim))
        return super().partners(vectors) * weights

    def pair_terms(self, vectors: Tensor) -> Tensor:
        return super().pair_terms(vectors) * self.pair_weights


WEIGHTED = {
    FMInteraction: WeightedFMInteraction,
    AnovaInteraction: WeightedAnovaInteraction,
    FFMInteraction: WeightedFFMInteraction,
}
