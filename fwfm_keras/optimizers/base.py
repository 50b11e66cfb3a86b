"""Applies an update rule to the rows in use, on any back end."""

import math
from typing import Any

import keras
from keras import ops

from fwfm_keras import kernels
from fwfm_keras.errors import InputError
from fwfm_keras.kernels import ON_TENSORFLOW, Tensor, private

if ON_TENSORFLOW:
    import tensorflow as tf

    from fwfm_keras.kernels import updates

# TensorFlow keeps an int32 variable off the GPU. Without XLA, it copies all of any other integer
# variable to the host and back to change a few rows. float64 counts steps exactly too.
_COUNTER = "float64" if ON_TENSORFLOW else "int32"


def is_table(variable: keras.Variable) -> bool:
    """Whether it is a `FieldEmbedding`'s or a stock `Embedding`'s table."""
    return variable.name == "embeddings" and len(variable.shape) == 2


def is_linear(variable: keras.Variable) -> bool:
    """Whether it is a table with one number in a row."""
    return is_table(variable) and variable.shape[1] == 1


def _is_sparse(gradient: Any) -> bool:
    return ON_TENSORFLOW and isinstance(gradient, tf.IndexedSlices)


def _read(slots: list[keras.Variable]) -> list[Tensor]:
    return [ops.convert_to_tensor(slot) for slot in slots]


class _Penalty:
    """A number that a traced step can read anew each time.

    It is saved with the optimiser's configuration, so it must stay out of Keras's variables.
    """

    def __init__(self, number: float) -> None:
        self.number = number
        self._variable = tf.Variable(float(number), trainable=False) if ON_TENSORFLOW else None

    def assign(self, number: float) -> None:
        self.number = number
        if self._variable is not None:
            self._variable.assign(number)

    def read(self, dtype: str) -> Tensor:
        return ops.cast(self.number if self._variable is None else self._variable, dtype)


class RowSparseOptimizer(keras.optimizers.Optimizer):
    """The base class of optimisers that change only the embedding rows that have a gradient.

    A row that a batch uses several times gets one update, from the sum of its gradients. With
    `l2`, that update also applies the penalty `l2 / 2 * ‖row‖²` for every step since the row's last
    update. Training then minimises the same objective as an L2 penalty on the whole table, at the
    cost of a sparse step. The reported loss leaves the penalty out.

    One learning rate suits both embedding tables and networks, because a layer's `kernel` takes the
    learning rate divided by the square root of its number of inputs.

    `max_linear_l2` limits the penalty on tables with one number in a row, such as linear weights.
    A penalty that is large enough to keep the embeddings from overfitting is too large for those.

    A subclass defines `slot_shapes` and `rule`.

    Example:
        >>> isinstance(fk.optimizers.SparseAdam(), fk.optimizers.RowSparseOptimizer)
        True
    """

    def __init__(
        self,
        learning_rate: Any,
        l2: float,
        epsilon: float,
        *,
        max_linear_l2: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        if l2 < 0 or epsilon <= 0:
            raise InputError(f"Expected `l2` >= 0 and `epsilon` > 0, not {l2!r} and {epsilon!r}.")
        self._penalty = _Penalty(l2)
        self.epsilon, self.max_linear_l2 = epsilon, max_linear_l2

    @property
    def l2(self) -> float:
        """The L2 penalty. On TensorFlow it can be changed between steps, like the learning rate."""
        return self._penalty.number

    @l2.setter
    def l2(self, value: float) -> None:
        self._penalty.assign(value)

    def rate_factor(self, variable: keras.Variable) -> float:
        """The fraction of the learning rate that this variable takes."""
        return math.prod(variable.shape[:-1]) ** -0.5 if variable.name == "kernel" else 1.0

    def slot_shapes(self, variable: keras.Variable) -> dict[str, tuple[int, ...]]:
        """The names and shapes of the rule's state for this variable. It starts at zero."""
        raise NotImplementedError

    def rule(self, gradient: Tensor, slots: list[Tensor]) -> tuple[Tensor, Tensor, list[Tensor]]:
        """The direction of a step, the size that it is divided by, and the slots' new values."""
        raise NotImplementedError

    def build(self, variables: list[keras.Variable]) -> None:
        if self.built:
            return
        super().build(variables)
        self._tables = [is_table(variable) for variable in variables]
        self._linear = [is_linear(variable) for variable in variables]
        self._rate_factors = [self.rate_factor(variable) for variable in variables]
        self._slots = [self._add_slots(variable) for variable in variables]
        height = max((variable.shape[0] for variable in variables if is_table(variable)), default=1)
        # Four bytes a row are faster than eight, but workers cannot send each other a uint32.
        dtype = "int64" if ON_TENSORFLOW and tf.distribute.has_strategy() else "uint32"
        self._scratch = self.add_variable((height,), dtype=dtype, name="scratch")

    def _add_slots(self, variable: keras.Variable) -> list[keras.Variable]:
        prefix = variable.path.replace("/", "_")
        slots = [
            self.add_variable(shape, dtype=variable.dtype, name=f"{prefix}_{name}")
            for name, shape in self.slot_shapes(variable).items()
        ]
        if is_table(variable):
            shape = (variable.shape[0], 1)
            slots.append(self.add_variable(shape, dtype=_COUNTER, name=f"{prefix}_step"))
        return slots

    def slots(self, variable: keras.Variable) -> list[keras.Variable]:
        """The variable's state. A table's ends with the step of each row's last update."""
        return list(self._slots[private.variable_index(self, variable)])

    def apply(self, grads: Any, trainable_variables: Any = None) -> None:
        if self.clipnorm or self.global_clipnorm or self.clipvalue:
            # Keras would clip each use of a row on its own.
            grads = [updates.merged(each) if _is_sparse(each) else each for each in grads]
        with kernels.fast():
            super().apply(grads, trainable_variables)

    def update_step(self, gradient: Tensor, variable: Any, learning_rate: Tensor) -> None:
        index = private.variable_index(self, variable)
        slots = self._slots[index]
        rate = ops.cast(learning_rate, variable.dtype) * self._rate_factors[index]
        step = ops.cast(self.iterations, _COUNTER) + 1
        l2 = self._penalty.read(variable.dtype)
        if self.max_linear_l2 is not None and self._linear[index]:
            l2 = ops.minimum(l2, self.max_linear_l2)
        if not self._tables[index]:
            # Keras's own conversion leaves slices as they are, and would square each repeat apart.
            gradient = tf.convert_to_tensor(gradient) if _is_sparse(gradient) else gradient
            direction, size, values = self.rule(gradient, _read(slots))
            self.assign_sub(variable, rate * direction / (size + self.epsilon))
        elif _is_sparse(gradient):
            state = (variable, slots, self._scratch)
            return updates.update_rows(self._step_rows, gradient, *state, rate, l2, step)
        else:
            shrink, move, values = self._step_rows(gradient, _read(slots), rate, l2, step)
            self.assign(variable, ops.multiply(variable, shrink) - move)
        for slot, value in zip(slots, values, strict=True):
            self.assign(slot, value)

    def _step_rows(
        self, gradient: Tensor, slots: list[Tensor], rate: Tensor, l2: Tensor, step: Tensor
    ) -> tuple[Tensor, Tensor, list[Tensor]]:
        """What to multiply some rows by, what to subtract from them, and their new slots."""
        direction, size, values = self.rule(gradient, slots[:-1])
        # A row with no gradient, such as padding's, stays as it is.
        used = ops.any(gradient != 0, axis=1, keepdims=True)
        # The penalty is applied implicitly, so that no debt, however old, overshoots zero.
        debt = l2 * ops.cast(step - slots[-1], rate.dtype)
        gain = ops.where(used, rate / (size + self.epsilon + rate * debt), 0)
        values = [ops.where(used, *pair) for pair in zip([*values, step], slots, strict=True)]
        return 1 - gain * debt, gain * direction, values

    def get_config(self) -> dict[str, Any]:
        own = {"l2": self.l2, "epsilon": self.epsilon, "max_linear_l2": self.max_linear_l2}
        return super().get_config() | own
