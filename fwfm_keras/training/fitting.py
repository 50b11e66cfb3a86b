"""The steps around `model.fit` that a run and its refit share."""

import math

import keras
import numpy as np

from fwfm_keras.config import Config
from fwfm_keras.errors import InputError
from fwfm_keras.fields import FieldEncoder
from fwfm_keras.hardware import gpu, memory
from fwfm_keras.layers import Scale
from fwfm_keras.models import reference, structure
from fwfm_keras.tasks import Objective
from fwfm_keras.training import defaults, devices, feed
from fwfm_keras.training.centring import centre
from fwfm_keras.training.rows import Rows
from fwfm_keras.training.trained import Trained
from fwfm_keras.training.warm import warm_start


@gpu.explaining_memory()
def new_model(config: Config, encoder: FieldEncoder) -> keras.Model:
    """The configured model, with initial weights that follow from the seed."""
    keras.utils.set_random_seed(config.train.seed)
    with devices.scope(config.train.distribute), memory.for_training():
        return config.model.build(encoder.layout)


def prepare(config: Config, model: keras.Model, rows: Rows, base: Trained | None) -> Objective:
    """Compiles the model, and starts it from `base` or else at the best constant prediction."""
    mean, variance = rows.label_mean, rows.label_variance
    if variance <= 1e-12 * mean**2:
        raise InputError(
            f"{config.data.source}: the column {config.data.label!r} is {mean:g} in every "
            "training row, so there is nothing to learn."
        )
    parts = structure.read(model)
    scale = parts.activation if isinstance(parts.activation, Scale) else None
    # The earlier weights mean what they did only in the earlier unit.
    unit = getattr(structure.read(base.model).activation, "factor", 1.0) if base else None
    objective = config.task.objective(mean, variance, rows.keep_negatives, unit if scale else 1.0)
    if scale:
        scale.factor = objective.unit
    if parts.bias:
        parts.bias.bias.assign([objective.bias])
    with model.distribute_strategy.scope():
        optimizer = defaults.optimizer(config, model, rows, base.model if base else None)
        weight = objective.unit**-2
        model.compile(optimizer, objective.loss, loss_weights=weight, auto_scale_loss=False)
        optimizer.build(model.trainable_variables)
    if base is not None:
        warm_start(model, rows.encoder, base.model, base.encoder)
    return objective


def run_epochs(
    config: Config,
    model: keras.Model,
    rows: Rows,
    batch_size: int,
    epochs: range,
    callbacks: list[keras.callbacks.Callback],
) -> None:
    model.fit(
        feed.dataset(rows, batch_size, seed=[config.train.seed, epochs.start]),
        steps_per_epoch=math.ceil(len(rows) / batch_size),
        initial_epoch=epochs.start,
        epochs=epochs.stop,
        callbacks=callbacks,
        shuffle=False,
        verbose=0,
    )


def finish(
    config: Config, model: keras.Model, weights: list[np.ndarray], rows: Rows, objective: Objective
) -> keras.Model:
    model.set_weights(weights)
    model = devices.on_one_device(model)
    centre(model, rows, config.task, objective.unit)
    size = min(len(rows), reference.rows_needed(rows.encoder.layout))
    reference.remember(model, next(rows.batches(size, np.random.default_rng(0))).inputs)
    return model
