from typing import Any

import keras
from keras import ops

from fwfm_keras.kernels import Tensor
from fwfm_keras.optimizers.base import RowSparseOptimizer, is_table


@keras.saving.register_keras_serializable("fwfm_keras")
class SparseAdam(RowSparseOptimizer):
    """Implements Adam with a step count for each embedding row, and sparse updates.

    A row's moving averages, and their bias correction, advance only when a batch uses the row. See
    `RowSparseOptimizer` for the rules that it shares.

    Args:
        learning_rate: a number or a schedule.
        l2: the penalty on embedding tables, as in `mean loss + l2 / 2 * ‖table‖²`.
        epsilon: added to the square root of the second moment.
        beta_1: the decay rate of the first moment.
        beta_2: the decay rate of the second moment.

    Example:
        >>> model = fk.models.FwFM(fk.FieldLayout({"site": 1000, "user": 50}))
        >>> model.compile(fk.optimizers.SparseAdam(l2=1e-4), "binary_crossentropy")
    """

    def __init__(
        self,
        learning_rate: Any = 0.01,
        l2: float = 1e-5,
        epsilon: float = 1e-7,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, l2, epsilon, **kwargs)
        self.beta_1 = beta_1
        self.beta_2 = beta_2

    def slot_shapes(self, variable: keras.Variable) -> dict[str, tuple[int, ...]]:
        clocks = (variable.shape[0], 1) if is_table(variable) else ()
        return {"mean": variable.shape, "squares": variable.shape, "updates": clocks}

    def rule(self, gradient: Tensor, slots: list[Tensor]) -> tuple[Tensor, Tensor, list[Tensor]]:
        mean, square, updates = slots
        mean = mean + (1 - self.beta_1) * (gradient - mean)
        square = square + (1 - self.beta_2) * (ops.square(gradient) - square)
        updates = updates + 1
        direction = mean / (1 - ops.power(self.beta_1, updates))
        size = ops.sqrt(square / (1 - ops.power(self.beta_2, updates)))
        return direction, size, [mean, square, updates]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "beta_1": self.beta_1, "beta_2": self.beta_2}
