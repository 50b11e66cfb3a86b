"""The settings that follow from the data, and the loss."""

import math
from dataclasses import dataclass
from typing import Any, Self

from fwfm_keras.config import Config
from fwfm_keras.errors import InputError
from fwfm_keras.losses import DownsampledCrossentropy
from fwfm_keras.optimizers import RowSparseOptimizer, SparseAdagrad, SparseAdam
from fwfm_keras.training.rows import Rows

# Adagrad's rate on 15,000 rows. Other presets, and users' own models, take the cautious one.
ADAGRAD_RATES = {"LR": 0.4, "FM": 0.16, "FFM": 0.16, "FwFM": 0.16, "NFM": 0.16}
CAUTIOUS_RATE = 0.06
# These cannot turn a useless pair down, so they overfit sooner as the fields grow in number.
UNWEIGHTED_PAIRS = ("Poly2", "FM", "HOFM", "AFM", "DeepFM")


@dataclass(frozen=True)
class Objective:
    """A loss, the best constant logit under it, that constant's loss, and the labels' unit."""

    loss: Any
    bias: float
    constant_loss: float
    unit: float = 1.0

    @classmethod
    def of(cls, config: Config, rows: Rows, unit: float | None) -> Self:
        """With no `unit`, a regression takes the power of ten nearest to its labels' spread."""
        mean, keep = rows.label_mean, rows.keep_negatives
        if rows.label_variance <= 1e-12 * mean**2:
            raise InputError(
                f"{config.data.train}: the column {config.data.label!r} is {mean:g} in every "
                "training row, so there is nothing to learn."
            )
        if config.model.task == "regression":
            unit = unit or 10.0 ** round(math.log10(rows.label_variance) / 2)
            return cls("mean_squared_error", mean / unit, rows.label_variance / unit**2, unit)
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
    """The constants here were fitted on validation rows, of logs of 2,000 to 700,000 rows."""
    settings = config.train
    preset, fields, l2 = config.model.preset, rows.encoder.layout.num_fields, settings.l2
    growth = (max(len(rows), 15_000) / 15_000) ** 0.2
    if l2 is None:
        # A prior on each weight, which more fields must share and more rows outweigh.
        l2 = 1.7 * growth * math.sqrt(fields) / len(rows)
        if preset in UNWEIGHTED_PAIRS:
            l2 *= max(1, fields / 10) ** 1.5
    if settings.optimizer == "adam":
        return SparseAdam(settings.learning_rate or 0.01, l2)
    rate = ADAGRAD_RATES.get(preset, CAUTIOUS_RATE) * min(growth, 2)
    return SparseAdagrad(settings.learning_rate or rate, l2, 0.08 / batch_size(config, rows))
