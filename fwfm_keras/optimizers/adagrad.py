from typing import Any

import keras
from keras import ops

from fwfm_keras.fusion import Tensor
from fwfm_keras.optimizers.base import RowSparseOptimizer, is_table


def squares(gradient: Tensor, like: Tensor) -> Tensor:
    """The squared gradient, or its mean in each row if `like` has one number for each row."""
    squared = ops.square(gradient)
    shared = len(like.shape) == 2 and like.shape[1] == 1
    return ops.mean(squared, axis=1, keepdims=True) if shared else squared


@keras.saving.register_keras_serializable("fwfm_keras")
class SparseAdagrad(RowSparseOptimizer):
    """Adagrad with one accumulator for each table row. See `RowSparseOptimizer` for its rules.

    Args:
        learning_rate: a number or a schedule.
        l2: the penalty on table rows, as in `mean loss + l2 / 2 * ‖table‖²`.
        epsilon: added to the root of the accumulator.
    """

    def __init__(
        self, learning_rate: Any = 0.05, l2: float = 1e-5, epsilon: float = 1e-8, **kwargs: Any
    ) -> None:
        super().__init__(learning_rate, l2, epsilon, **kwargs)

    def slot_shapes(self, variable: keras.Variable) -> dict[str, tuple[int, ...]]:
        return {"squares": (variable.shape[0], 1) if is_table(variable) else variable.shape}

    def rule(self, gradient: Tensor, slots: list[Tensor]) -> tuple[Tensor, Tensor, list[Tensor]]:
        total = slots[0] + squares(gradient, like=slots[0])
        return gradient, ops.sqrt(total), [total]
