from collections.abc import Sequence
from typing import Any

from keras import ops

from fwfm_keras.errors import InputError
from fwfm_keras.kernels import Tensor
from fwfm_keras.kernels.tiling import fused_in_tiles
from fwfm_keras.layers.base import Shape, Term, field_shape, positive, register


@register
class CompressedInteraction(Term):
    """xDeepFM's CIN. Map `h` of a layer is `Σᵢⱼ Wᵢⱼₕ (Xᵢ ⊙ eⱼ)`, over the layer before's maps `X`.

    Every map is summed over its components, and a linear output weighs the sums.

    Shapes: `(batch, fields, dim)` -> `(batch, 1)`.

    Args:
        units: how many maps each layer has.

    Reference: Lian et al., "xDeepFM", 2018.
    """

    def __init__(self, units: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not units:
            raise InputError("CompressedInteraction needs at least one layer in `units`.")
        self.units = tuple(positive("units", count) for count in units)

    def build(self, input_shape: Shape) -> None:
        fields, _ = field_shape(self, input_shape)
        self.kernels = [
            self.add_weight((before * fields, maps), "glorot_uniform", name="kernel")
            for before, maps in zip((fields, *self.units), self.units, strict=False)
        ]
        self.heads = [
            self.add_weight((maps, 1), "glorot_uniform", name="head") for maps in self.units
        ]

    def call(self, vectors: Tensor) -> Tensor:
        _, fields, dim = vectors.shape
        # The last layer's maps are only weighed and summed, so its head folds into its kernel.
        last = ops.reshape(ops.matmul(self.kernels[-1], self.heads[-1]), (-1, fields))
        weights = [last, *self.kernels[:-1], *self.heads[:-1]]
        # Matrix products gain more from long tiles than they lose to the cache.
        return fused_in_tiles(
            _network, vectors, weights, dim * fields * max(fields, *self.units) // 2
        )

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "units": list(self.units)}


def _network(by_dim: Tensor, last: Tensor, *weights: Tensor) -> Tensor:
    """From `(dim, fields, batch)` to `(1, batch)`."""
    dim, fields, _ = by_dim.shape
    kernels, heads = weights[: len(weights) // 2], weights[len(weights) // 2 :]
    # Components never mix, so each is a row of its own.
    maps = base = ops.reshape(ops.transpose(by_dim, (0, 2, 1)), (-1, fields))
    total = 0
    for kernel, head in zip(kernels, heads, strict=True):
        products = maps[:, :, None] * base[:, None, :]
        maps = ops.matmul(ops.reshape(products, (-1, kernel.shape[0])), kernel)
        total += ops.matmul(maps, head)
    total += ops.sum(ops.matmul(maps, last) * base, axis=1, keepdims=True)
    return ops.sum(ops.reshape(total, (dim, -1)), axis=0, keepdims=True)
