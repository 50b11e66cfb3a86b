from typing import Any

import keras
from keras import ops

from fwfm_keras.kernels import Tensor
from fwfm_keras.optimizers.base import RowSparseOptimizer, is_linear, is_table


@keras.saving.register_keras_serializable("fwfm_keras")
class SparseAdagrad(RowSparseOptimizer):
    """Implements Adagrad with one accumulator for each embedding row, and sparse updates.

    See `RowSparseOptimizer` for the rules that it shares. The linear weights, and any other table
    with one number in a row, take a quarter of the learning rate.

    Args:
        learning_rate: a number or a schedule.
        l2: the penalty on embedding tables, as in `mean loss + l2 / 2 * ‖table‖²`.
        epsilon: added to the square root of the accumulator. At about 0.1 / batch size, it keeps a
            very small gradient from taking a full step.

    Example:
        >>> model = fk.models.FwFM(fk.FieldLayout({"site": 1000, "user": 50}))
        >>> model.compile(fk.optimizers.SparseAdagrad(learning_rate=0.1), "binary_crossentropy")
    """

    def __init__(
        self, learning_rate: Any = 0.2, l2: float = 1e-5, epsilon: float = 1e-4, **kwargs: Any
    ) -> None:
        super().__init__(learning_rate, l2, epsilon, **kwargs)

    def rate_factor(self, variable: keras.Variable) -> float:
        # A linear weight moves the logit at once; a vector only by way of its small partners.
        return 0.25 if is_linear(variable) else super().rate_factor(variable)

    def slot_shapes(self, variable: keras.Variable) -> dict[str, tuple[int, ...]]:
        return {"squares": (variable.shape[0], 1) if is_table(variable) else variable.shape}

    def rule(self, gradient: Tensor, slots: list[Tensor]) -> tuple[Tensor, Tensor, list[Tensor]]:
        squares = ops.square(gradient)
        if tuple(slots[0].shape)[-1:] == (1,):
            squares = ops.mean(squares, axis=-1, keepdims=True)
        total = slots[0] + squares
        return gradient, ops.sqrt(total), [total]
