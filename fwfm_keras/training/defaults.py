"""The settings that follow from the data."""

import math

import keras

from fwfm_keras.config import Config
from fwfm_keras.models.presets import training_defaults
from fwfm_keras.optimizers import RowSparseOptimizer, SparseAdagrad, SparseAdam
from fwfm_keras.training.rows import Rows


def batch_size(config: Config, rows: Rows) -> int:
    """About 64 steps an epoch, until batches are large enough for full speed."""
    return config.train.batch_size or min(4096, max(32, 2 ** round(math.log2(len(rows) / 64))))


def patience(config: Config, rows: Rows) -> int:
    """Long epochs are steady, and costly to wait for."""
    return config.train.patience or (3 if len(rows) < 1_000_000 else 1)


def optimizer(
    config: Config, model: keras.Model, rows: Rows, base: keras.Model | None = None
) -> RowSparseOptimizer:
    """The constants here were fitted on validation rows, of logs of 2,000 to 700,000 rows."""
    settings = config.train
    own, fields, l2 = training_defaults(model), rows.encoder.layout.num_fields, settings.l2
    growth = (max(len(rows), 15_000) / 15_000) ** 0.2
    if l2 is None:
        # A prior on each weight, which more fields must share and more rows outweigh.
        l2 = 1.7 * growth * math.sqrt(fields) / len(rows)
        if own.has_unweighted_pairs:
            l2 *= max(1, fields / 10) ** 1.5
        # A warm start rests on its base's rows too. One day's stronger prior would undo them.
        l2 = min(l2, getattr(getattr(base, "optimizer", None), "l2", l2))
    if settings.optimizer == "adam":
        return SparseAdam(settings.learning_rate or 0.01, l2)
    rate = own.learning_rate * min(growth, 2)
    return SparseAdagrad(settings.learning_rate or rate, l2, 0.08 / batch_size(config, rows))
