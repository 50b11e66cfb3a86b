"""What a model predicts. A task owns its labels, activation, loss and metrics."""

from fwfm_keras.errors import InputError
from fwfm_keras.tasks.base import Objective, Task
from fwfm_keras.tasks.binary import Binary
from fwfm_keras.tasks.regression import Regression

__all__ = ["TASKS", "Objective", "Task", "get"]

TASKS: dict[str, Task] = {task.name: task for task in (Binary(), Regression())}


def get(name: str) -> Task:
    """Returns the task that a configuration or a preset names.

    Args:
        name: "binary" or "regression".

    Example:
        >>> fk.tasks.get("regression").loss_metric
        'rmse'
    """
    if name not in TASKS:
        raise InputError(f"`task` must be {' or '.join(map(repr, TASKS))}, not {name!r}.")
    return TASKS[name]
