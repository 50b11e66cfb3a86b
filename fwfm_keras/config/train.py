"""The `train:` section."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from fwfm_keras.config.section import Section


class TrainConfig(Section):
    """Says how to train. A setting that is None is chosen from the data and the model.

    Args:
        seed: the random seed for the initial weights, the shuffling and the down-sampling.
        epochs: the largest number of passes over the training rows.
        batch_size: the number of rows in one step, over all devices together.
        optimizer: "adagrad" for `SparseAdagrad`, or "adam" for `SparseAdam`.
        learning_rate: the initial learning rate.
        l2: the L2 regularisation of the embedding tables, as in `mean loss + l2 / 2 * ‖table‖²`.
            If it and `patience` are None, the run searches for it while it trains.
        recency: how much less the oldest rows count than the latest, which needs `data.time`. The
            oldest row's weight is halved this many times. 0 counts all rows alike.
        oov_rate: the fraction of a vocabulary's ids that training replaces with the
            out-of-vocabulary id, so that a new id gets a calibrated score.
        monitor: the metric that chooses the best epoch of a binary task. Regression uses RMSE.
        patience: the number of epochs without improvement after which the learning rate is
            reduced. The second time, training stops.
        averaging: the decay of the exponential moving average of the weights, which is the
            fraction of the average that each epoch keeps. 0 turns averaging off.
        refit: whether `fwfm train` ends by training again on the validation rows too. By default it
            does if they were held out of `data.train`, and not if they are `data.validation`.
        folds: the number of models that the refit trains and then distils into one. By default it
            is 5 for a small log, and otherwise 1.
        distribute: "mirrored" uses all of this machine's GPUs, and "multi_worker" uses the workers
            that `TF_CONFIG` lists. None uses one device.

    Example:
        >>> fk.config.TrainConfig(optimizer="adam", learning_rate=0.001).epochs
        100
    """

    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    epochs: PositiveInt = 100
    batch_size: PositiveInt | None = None
    optimizer: Literal["adagrad", "adam"] = "adagrad"
    learning_rate: PositiveFloat | None = None
    l2: NonNegativeFloat | None = None
    recency: Annotated[float, Field(ge=0, le=100)] | None = None
    oov_rate: Annotated[float, Field(ge=0, le=0.5)] = 0.02
    monitor: Literal["log_loss", "auc"] = "log_loss"
    patience: PositiveInt | None = None
    averaging: Annotated[float, Field(ge=0, lt=1)] = 0.75
    refit: bool | None = None
    folds: Annotated[int, Field(ge=1, le=20)] | None = None
    distribute: Literal["mirrored", "multi_worker"] | None = None
