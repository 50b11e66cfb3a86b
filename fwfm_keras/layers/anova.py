from typing import Any

from keras import ops

from fwfm_keras import kernels
from fwfm_keras.kernels import Tensor
from fwfm_keras.layers.base import Shape, Term, field_shape, positive, register
from fwfm_keras.layers.stacking import OnFields


@register
class AnovaInteraction(OnFields, Term):
    """Computes the ANOVA kernel, which is a higher-order factorization machine's term.

    For order 3 it is `Σ_{i<j<l} Σₖ eᵢₖ eⱼₖ eₗₖ`, and order 2 is FM. It takes `fields * order * dim`
    steps, and has no weights.

    Args:
        order: how many fields each product has.

    Shapes:
        `(batch, fields, dim)` -> `(batch, 1)`.

    Example:
        >>> float(fk.layers.AnovaInteraction(3)(np.ones((1, 4, 2)))[0, 0])  # 4 triples, each 2
        8.0

    Reference:
        Blondel et al., "Higher-Order Factorization Machines", 2016.
    """

    def __init__(self, order: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.order = positive("order", order)

    def build(self, input_shape: Shape) -> None:
        field_shape(self, input_shape, least=self.order)

    @kernels.fast_in_training
    def call(self, vectors: Tensor) -> Tensor:
        return ops.sum(kernels.elementary_symmetric(vectors, self.order), axis=1, keepdims=True)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "order": self.order}
