from typing import Any

import keras
from keras import ops

from fwfm_keras import kernels
from fwfm_keras.kernels import Tensor
from fwfm_keras.layers.base import (
    Shape,
    field_shape,
    positive,
    register,
    stacked_shape,
    without_masked,
)
from fwfm_keras.layers.stacking import OnFields


@register
class AttentionPooling(OnFields):
    """Computes the weighted sum `Σ aᵢ zᵢ` of some items, where `a = softmax(hᵀ ReLU(W z + b))`.

    In AFM, the items are `PairwiseProducts`.

    Args:
        attention_dim: the size of the attention network's hidden layer.
        l2: adds `l2 * ‖W‖²` to the loss.

    Shapes:
        `(batch, items, dim)` -> `(batch, dim)`. The number of items may vary. Masked items are left
        out, and a row that has no other items gives zeros.

    Example:
        >>> history = keras.layers.Embedding(100, 16, mask_zero=True)(keras.Input((None,)))
        >>> fk.layers.AttentionPooling(attention_dim=8)(history).shape
        (None, 16)

    Reference:
        Xiao et al., "Attentional Factorization Machines", 2017.
    """

    needs_mask = True

    def __init__(self, attention_dim: int, l2: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.attention_dim = positive("attention_dim", attention_dim)
        self.l2 = l2

    def build(self, input_shape: Shape) -> None:
        _, dim = field_shape(self, input_shape, may_vary=True)
        penalty = keras.regularizers.L2(self.l2) if self.l2 else None
        self.kernel = self.add_weight(
            (dim, self.attention_dim), "glorot_normal", regularizer=penalty, name="kernel"
        )
        self.bias = self.add_weight((self.attention_dim,), "zeros", name="bias")
        start = keras.initializers.RandomNormal(stddev=1.0)
        self.query = self.add_weight((self.attention_dim, 1), start, name="query")

    def network(self) -> tuple[Tensor, ...]:
        """The attention network's `W`, `b` and `h`."""
        return tuple(map(ops.convert_to_tensor, (self.kernel, self.bias, self.query)))

    def call(self, items: Tensor, mask: Tensor | None = None) -> Tensor:
        return kernels.attention_pool(without_masked(items, mask), self.network(), mask)

    def attention(self, items: Tensor, mask: Tensor | None = None) -> Tensor:
        """Each item's weight, as `(batch, items)`. A row's weights add up to 1."""
        return kernels.attention_weights(without_masked(items, mask), self.network(), mask)

    def compute_mask(self, items: Tensor, mask: Tensor | None = None) -> None:
        return None

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        batch, _, dim = stacked_shape(self, input_shape)
        return (batch, dim)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "attention_dim": self.attention_dim, "l2": self.l2}
