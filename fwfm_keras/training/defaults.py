"""The settings that follow from the data, and the loss."""

import math
from dataclasses import dataclass
from typing import Any, Self

from fwfm_keras.config import Config
from fwfm_keras.errors import InputError
from fwfm_keras.losses import DownsampledCrossentropy
from fwfm_keras.optimizers import RowSparseOptimizer, SparseAdagrad, SparseAdam
from fwfm_keras.training.rows import Rows

# The presets that gain from a higher rate than 0.1, which is safe for all.
ADAGRAD_RATES = dict.fromkeys(("LR", "FM", "FFM", "FwFM", "NFM"), 0.4)
# These cannot turn a useless pair down, so they overfit sooner as the fields grow in number.
UNWEIGHTED_PAIRS = ("Poly2", "FM", "HOFM", "AFM", "DeepFM")


@dataclass(frozen=True)
class Objective:
    """A loss, the best constant logit under it, and that constant's loss."""

    loss: Any
    bias: float
    constant_loss: float

    @classmethod
    def of(cls, config: Config, rows: Rows) -> Self:
        mean, keep = rows.label_mean, rows.keep_negatives
        if rows.label_variance <= 1e-12 * mean**2:
            raise InputError(
                f"{config.data.train}: the column {config.data.label!r} is {mean:g} in every "
                "training row, so there is nothing to learn."
            )
        if config.model.task == "regression":
            return cls("mean_squared_error", mean, rows.label_variance)
        loss = DownsampledCrossentropy(keep) if keep < 1 else "binary_crossentropy"
        entropy = -mean * math.log(mean) - (1 - mean) * math.log1p(-mean)
        return cls(loss, math.log(keep * mean / (1 - mean)), entropy)


def batch_size(config: Config, rows: Rows) -> int:
    """About 64 steps an epoch, until batches are large enough for full speed."""
    return config.train.batch_size or min(4096, max(32, 2 ** round(math.log2(len(rows) / 64))))


def patience(config: Config, rows: Rows) -> int:
    """Long epochs are steady, and costly to wait for."""
    return config.train.patience or (3 if len(rows) < 1_000_000 else 1)


def optimizer(config: Config, rows: Rows) -> RowSparseOptimizer:
    settings = config.train
    preset, fields, l2 = config.model.preset, rows.encoder.layout.num_fields, settings.l2
    if l2 is None:
        # A fixed prior on each weight, which more fields must share and more rows outweigh.
        l2 = 4 * math.sqrt(fields) / len(rows)
        if preset in UNWEIGHTED_PAIRS:
            l2 *= max(1, fields / 10)
    if settings.optimizer == "adam":
        return SparseAdam(settings.learning_rate or 0.01, l2)
    # With about one row's gradient as epsilon, an id seen once takes no full step.
    epsilon = 0.5 / batch_size(config, rows)
    return SparseAdagrad(settings.learning_rate or ADAGRAD_RATES.get(preset, 0.1), l2, epsilon)
