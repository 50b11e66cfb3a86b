from itertools import pairwise
from typing import Any

from keras import ops

from fwfm_keras.kernels.fusion import Tensor, fused, long_rows, swap
from fwfm_keras.layers.base import Shape, Term, field_shape, positive, register


@register
class AnovaInteraction(Term):
    """The sum, over all sets of `order` fields, of `Σₖ` of the product of their components.

    Order 2 is FM. A recurrence over the fields gives it in `fields * order * dim` steps.

    Shapes: `(batch, fields, dim)` -> `(batch, 1)`.

    Reference: Blondel et al., "Higher-Order Factorization Machines", 2016.
    """

    def __init__(self, order: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.order = positive("order", order)

    def build(self, input_shape: Shape) -> None:
        field_shape(self, input_shape, least=self.order)

    def call(self, vectors: Tensor) -> Tensor:
        sums = fused(self._kernel, long_rows(swap(vectors)))
        return ops.sum(ops.reshape(sums, (-1, vectors.shape[2])), axis=1, keepdims=True)

    def _kernel(self, by_field: Tensor) -> Tensor:
        # sums[t] covers the sets of t fields among those so far.
        sums: list[Tensor] = [1.0] + [0.0] * self.order
        for vector in ops.unstack(by_field):
            sums[1:] = [total + vector * smaller for smaller, total in pairwise(sums)]
        return sums[-1]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "order": self.order}
