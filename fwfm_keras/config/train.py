"""The `train:` section."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from fwfm_keras.config.section import Section


class TrainConfig(Section):
    """How to train. `training.defaults` fills in what is left out, from the data.

    Attributes:
        seed: of the starting weights, the shuffling and the down-sampling.
        epochs: the most passes over the training rows.
        batch_size: rows in a step, over all devices.
        optimizer: `SparseAdagrad` or `SparseAdam`.
        learning_rate: the starting rate.
        l2: the penalty on the tables, as in `mean loss + l2 / 2 * ‖table‖²`.
        monitor: what chooses the best epoch of a binary task. Regression uses RMSE.
        patience: the epochs with no gain after which the rate falls, and then training stops.
        averaging: the share of the running average of the weights that each epoch keeps.
        distribute: all of this machine's GPUs, or the workers that `TF_CONFIG` lists.
    """

    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    epochs: PositiveInt = 100
    batch_size: PositiveInt | None = None
    optimizer: Literal["adagrad", "adam"] = "adagrad"
    learning_rate: PositiveFloat | None = None
    l2: NonNegativeFloat | None = None
    monitor: Literal["log_loss", "auc"] = "log_loss"
    patience: PositiveInt | None = None
    averaging: Annotated[float, Field(ge=0, lt=1)] = 0.75
    distribute: Literal["mirrored", "multi_worker"] | None = None
