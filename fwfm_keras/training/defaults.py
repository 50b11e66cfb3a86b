"""The settings that follow from the data."""

import math

import keras

from fwfm_keras.config import Config
from fwfm_keras.models.presets import training_defaults
from fwfm_keras.optimizers import RowSparseOptimizer, SparseAdagrad, SparseAdam
from fwfm_keras.optimizers.base import is_linear, is_table
from fwfm_keras.training.rows import Rows
from fwfm_keras.training.schedule import Schedule, Search, Settings
from fwfm_keras.training.trained import Course

# A log of a million rows is large, although a tenth of it is held out.
SMALL, LARGE = 100_000, 800_000
SMALL_CELLS = 3_000_000
FOLDS = 5
STEPS_PER_CALL = 8


def batch_size(config: Config, rows: Rows) -> int:
    """About 64 steps an epoch, until batches are large enough for full speed."""
    return config.train.batch_size or min(4096, max(32, 2 ** round(math.log2(len(rows) / 64))))


def step_multiple(rows: int, size: int) -> int:
    """An epoch is rounded up to a multiple of this many steps, so that one call can take them."""
    return STEPS_PER_CALL if rows >= 4 * STEPS_PER_CALL * size else 1


def schedule(config: Config, model: keras.Model, rows: Rows, is_warm: bool) -> Schedule:
    """The schedule that starts from the settings of the model's optimiser."""
    train, is_large = config.train, len(rows) >= LARGE
    rate = float(keras.ops.convert_to_numpy(model.optimizer.learning_rate))
    settings = Settings(rate, model.optimizer.l2, train.recency or 0.0)
    # Long epochs are steady, and costly to wait for.
    patience = train.patience or (1 if is_large else 3)
    # One night's few rows must not move settings that all the earlier rows have chosen.
    if is_warm or train.l2 is not None or train.patience:
        return Schedule(settings, patience)
    tries_recency = rows.has_times and train.recency is None
    return Search(settings, patience, tries_recency=tries_recency, is_thorough=not is_large)


def folds(config: Config, rows: Rows, course: Course) -> int:
    """Several models for a small log, unless the user has cut training short or divided it."""
    cells = len(rows) * rows.encoder.layout.num_slots
    is_small = len(rows) < SMALL and cells < SMALL_CELLS
    is_wanted = is_small and course.has_converged and not config.train.distribute
    return config.train.folds or (FOLDS if is_wanted else 1)


def optimizer(
    config: Config, model: keras.Model, rows: Rows, base: keras.Model | None = None
) -> RowSparseOptimizer:
    """Where the search starts. The constants were fitted on the validation rows of real logs."""
    settings = config.train
    own, fields, l2 = training_defaults(model), rows.encoder.layout.num_fields, settings.l2
    growth = (max(rows.observations, 15_000) / 15_000) ** 0.2
    limit = None
    if l2 is None:
        # A prior on each weight, which more fields must share and more rows outweigh.
        l2 = 1.7 * growth * math.sqrt(fields) / rows.observations
        if own.has_unweighted_pairs:
            l2 *= max(1, fields / 10) ** 1.5
        # A warm start rests on its base's rows too. One day's stronger prior would undo them.
        earlier = getattr(base, "optimizer", None)
        l2 = min(l2, getattr(earlier, "l2", l2))
        # The search raises the penalty for embeddings that overfit. Linear weights are spared that.
        if any(is_table(each) and not is_linear(each) for each in model.weights):
            limit = min(l2, getattr(earlier, "max_linear_l2", None) or l2)
    if settings.optimizer == "adam":
        return SparseAdam(settings.learning_rate or 0.01, l2, max_linear_l2=limit)
    rate = own.learning_rate * min(growth, 2)
    # Epsilon is a fraction of one observation's gradient.
    observations = batch_size(config, rows) * (rows.observations / len(rows))
    return SparseAdagrad(
        settings.learning_rate or rate, l2, 0.08 / observations, max_linear_l2=limit
    )
