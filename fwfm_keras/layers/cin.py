from collections.abc import Sequence
from typing import Any

from keras import ops

from fwfm_keras import kernels
from fwfm_keras.errors import InputError
from fwfm_keras.kernels import Tensor
from fwfm_keras.layers.base import Shape, Term, field_shape, positive, register
from fwfm_keras.layers.stacking import OnFields


@register
class CompressedInteraction(OnFields, Term):
    """Computes xDeepFM's compressed interaction network (CIN).

    Feature map `h` of a layer is `Σᵢⱼ Wᵢⱼₕ (Xᵢ ⊙ eⱼ)`, where `X` are the maps of the layer before.
    Every map is summed over its components, and a linear output weighs those sums.

    Args:
        units: how many feature maps each layer has.

    Shapes:
        `(batch, fields, dim)` -> `(batch, 1)`.

    Example:
        >>> fk.layers.CompressedInteraction([32, 32])(keras.Input((5, 16))).shape
        (None, 1)

    Reference:
        Lian et al., "xDeepFM", 2018.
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

    @kernels.fast_in_training
    def call(self, vectors: Tensor) -> Tensor:
        fields = vectors.shape[1]
        # The last layer's maps are only weighed and summed, so its head folds into its kernel.
        last = ops.reshape(ops.matmul(self.kernels[-1], self.heads[-1]), (-1, fields))
        weights = [last, *self.kernels[:-1], *self.heads[:-1]]
        widest = fields * max(fields, *self.units)
        return kernels.sum_over_components(_network, vectors, weights, widest)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "units": list(self.units)}


def _network(base: Tensor, last: Tensor, *weights: Tensor) -> Tensor:
    """CIN on one component of the fields' vectors, from `(rows, fields)` to `(rows, 1)`."""
    depth = len(weights) // 2
    maps, total = base, 0
    for kernel, head in zip(weights[:depth], weights[depth:], strict=True):
        products = maps[:, :, None] * base[:, None, :]  # Xᵢ eⱼ
        maps = ops.matmul(ops.reshape(products, (-1, kernel.shape[0])), kernel)
        total += ops.matmul(maps, head)
    return total + ops.sum(ops.matmul(maps, last) * base, axis=1, keepdims=True)
