from typing import Any

import keras
from keras import ops

from fwfm_keras.fusion import Tensor, short_sum
from fwfm_keras.layers.base import Shape, item_width, positive, register, without_masked

# Its exponential is 0, and float16 can hold it. With infinity, a row of padding would give NaN.
_MASKED_SCORE = -3e4


def attend(
    items: Tensor, kernel: Tensor, bias: Tensor, query: Tensor, *, mask: Tensor | None = None
) -> Tensor:
    """`softmax(hᵀ ReLU(W z + b))`, from `(dim, items, batch)` to `(items, batch)`.

    With the batch last, each step works on long runs of adjacent numbers.
    """
    hidden = ops.matmul(ops.transpose(kernel), ops.reshape(items, (items.shape[0], -1)))
    scores = short_sum(ops.relu(hidden + bias[:, None]) * query)
    scores = ops.reshape(scores, ops.shape(items)[1:])
    if mask is None:
        return ops.softmax(scores, axis=0)
    return ops.where(mask, ops.softmax(ops.where(mask, scores, _MASKED_SCORE), axis=0), 0)


def pool(items: Tensor, *network: Tensor, mask: Tensor | None = None) -> Tensor:
    """The items weighed by their attention, from `(dim, items, batch)` to `(dim, batch)`."""
    return ops.sum(items * attend(items, *network, mask=mask), axis=1)


@register
class AttentionPooling(keras.layers.Layer):
    """`Σ aᵢ zᵢ`, where `a = softmax(hᵀ ReLU(W z + b))` over the items.

    Shapes: `(batch, items, dim)` -> `(batch, dim)`. In AFM the items are `PairwiseProducts`.
    The number of items may vary. Masked items are left out, and a row with no others gives zeros.

    Args:
        attention_dim: the width of the attention network.
        l2: adds `l2 * ‖W‖²` to the loss.

    Reference: Xiao et al., "Attentional Factorization Machines", 2017.
    """

    def __init__(self, attention_dim: int, l2: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.attention_dim = positive("attention_dim", attention_dim)
        self.l2 = l2

    def build(self, input_shape: Shape) -> None:
        dim = item_width(self, input_shape)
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

    def attention(self, items: Tensor, mask: Tensor | None = None) -> Tensor:
        """Each item's weight, as `(batch, items)`. A row's weights add up to 1."""
        items, mask = _batch_last(items, mask)
        return ops.transpose(attend(items, *self.network(), mask=mask))

    def call(self, items: Tensor, mask: Tensor | None = None) -> Tensor:
        items, mask = _batch_last(items, mask)
        # TensorFlow folds a matrix's transpose into a Dense layer, and oneDNN then fails on it.
        return ops.squeeze(ops.transpose(pool(items, *self.network(), mask=mask)[:, None]), 1)

    def compute_mask(self, items: Tensor, mask: Tensor | None = None) -> None:
        return None

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], input_shape[2])

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "attention_dim": self.attention_dim, "l2": self.l2}


def _batch_last(items: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor | None]:
    return ops.transpose(without_masked(items, mask)), None if mask is None else ops.transpose(mask)
