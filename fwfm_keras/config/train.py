"""The `train:` section."""

from typing import Literal

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from fwfm_keras.config.section import Section


class TrainConfig(Section):
    """How to train. What is left out is chosen from the size of the data."""

    seed: NonNegativeInt = 0
    epochs: PositiveInt = 100
    batch_size: PositiveInt | None = None
    optimizer: Literal["adagrad", "adam"] = "adagrad"
    learning_rate: PositiveFloat | None = None
    monitor: Literal["log_loss", "auc"] = "log_loss"
    l2: NonNegativeFloat | None = None
