from fwfm_keras import kernels
from fwfm_keras.kernels import Tensor
from fwfm_keras.layers.base import Shape, field_shape, register, stacked_shape, without_masked
from fwfm_keras.layers.stacking import OnFields


@register
class BiInteraction(OnFields):
    """Computes `Σ_{i<j} eᵢ ⊙ eⱼ`, which is FM's pair term before its sum over the components.

    Shapes:
        `(batch, items, dim)` -> `(batch, dim)`. The number of items may vary, and masked items
        are left out.

    Example:
        >>> fk.layers.BiInteraction()(keras.Input((5, 16))).shape
        (None, 16)

    Reference:
        He and Chua, "Neural Factorization Machines for Sparse Predictive Analytics", 2017.
    """

    @kernels.fast_in_training
    def call(self, vectors: Tensor, mask: Tensor | None = None) -> Tensor:
        return kernels.elementary_symmetric(without_masked(vectors, mask), order=2)

    def compute_mask(self, vectors: Tensor, mask: Tensor | None = None) -> None:
        return None

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        input_shape = stacked_shape(self, input_shape)
        return (input_shape[0], field_shape(self, input_shape, least=2, may_vary=True)[1])
