"""The steps around `model.fit` that a run and its refit share."""

import inspect
import itertools
import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from fwfm_keras.config import Config
from fwfm_keras.fields import FieldEncoder
from fwfm_keras.hardware import gpu, memory
from fwfm_keras.models import feeding, heads, multi_task, reference
from fwfm_keras.training import defaults, devices, feed, objectives
from fwfm_keras.training.averaging import Averager
from fwfm_keras.training.centring import centre
from fwfm_keras.training.rows import Rows
from fwfm_keras.training.supervisor import Supervisor
from fwfm_keras.training.trained import Course, Trained
from fwfm_keras.training.unknown import fill_untrained_blanks
from fwfm_keras.training.warm import warm_start


@gpu.explaining_memory()
def new_model(config: Config, encoder: FieldEncoder) -> keras.Model:
    """The configured model, with initial weights that follow from the seed."""
    keras.utils.set_random_seed(config.train.seed)
    with devices.scope(config.train.distribute), memory.for_training():
        if len(labels := list(config.data.labels)) == 1:
            return config.model.build(encoder.layout)
        function, arguments = config.model.function(), config.model.arguments()
        if "labels" in inspect.signature(function).parameters:
            return function(encoder.layout, **{"labels": labels, **arguments})
        model = function(encoder.layout, **arguments)
        return model if len(heads(model)) > 1 else multi_task(model, labels)


def with_train(config: Config, **changes: Any) -> Config:
    """A copy of the configuration with other settings under `train`."""
    return config.model_copy(update={"train": config.train.model_copy(update=changes)})


def prepare(
    config: Config,
    model: keras.Model,
    rows: Rows,
    base: Trained | None,
    callbacks: Sequence[keras.callbacks.Callback] = (),
) -> float:
    """Compiles the model, and starts it from `base` or else at the best constant prediction.

    It returns the loss of that constant.
    """
    old_model = base.model if base else None
    by_label = objectives.start_at_constants(config, model, rows, old_model)
    with model.distribute_strategy.scope():
        optimizer = defaults.optimizer(config, model, rows, old_model)
        model.compile(optimizer, **objectives.compile_options(by_label), auto_scale_loss=False)
        optimizer.build(model.trainable_variables)
    if feeding.unwatched(list(callbacks)) and not (config.train.distribute or gpu.in_use()):
        # On a CPU, returning to Python after each step takes a quarter of the time.
        size = defaults.batch_size(config, rows)
        model.steps_per_execution = defaults.step_multiple(len(rows), size)
    if base is not None:
        warm_start(model, rows.encoder, base.model, base.encoder, label=config.data.label)
    return objectives.constant_loss(by_label, rows)


def run_supervised(
    config: Config,
    model: keras.Model,
    rows: Rows,
    supervisor: Supervisor,
    callbacks: Sequence[keras.callbacks.Callback],
) -> Course:
    """Trains until the schedule has finished. `callbacks` must include the supervisor."""
    schedule, size, limit = supervisor.schedule, supervisor.batch_size, config.train.epochs
    while not schedule.finished and schedule.epoch < limit:
        recency = schedule.settings.recency
        epochs = range(schedule.epoch, limit)
        _run_epochs(config, model, rows.recent(recency), size, epochs, callbacks)
        if schedule.settings.recency == recency:  # It has ended, or a user's callback stopped it.
            break
    path = schedule.best_path
    return Course(len(rows), size, path, schedule.finished, level_recency=path[-1].recency)


def repeat(
    config: Config,
    model: keras.Model,
    rows: Rows,
    course: Course,
    constant_loss: float,
    callbacks: Sequence[keras.callbacks.Callback] = (),
) -> list[np.ndarray]:
    """Trains with each of the course's settings for an epoch, and returns the averaged weights."""
    size, path = course.batch_size, course.path
    averager = Averager(path.__getitem__, config.train.averaging, size, constant_loss)
    start = 0
    for recency, stretch in itertools.groupby(settings.recency for settings in path):
        epochs = range(start, start + len(list(stretch)))
        _run_epochs(config, model, rows.recent(recency), size, epochs, [averager, *callbacks])
        start = epochs.stop
    return averager.average


def _run_epochs(
    config: Config,
    model: keras.Model,
    rows: Rows,
    batch_size: int,
    epochs: range,
    callbacks: Sequence[keras.callbacks.Callback],
) -> None:
    # The steps are the same whether or not a callback makes Keras take them one by one.
    multiple = max(defaults.step_multiple(len(rows), batch_size), model.steps_per_execution)
    model.fit(
        feed.dataset(rows, batch_size, [config.train.seed, epochs.start], config.train.oov_rate),
        steps_per_epoch=math.ceil(len(rows) / batch_size / multiple) * multiple,
        initial_epoch=epochs.start,
        epochs=epochs.stop,
        callbacks=list(callbacks),
        shuffle=False,
        verbose=0,
    )


def finish(
    config: Config,
    model: keras.Model,
    weights: list[np.ndarray],
    rows: Rows,
    course: Course,
) -> keras.Model:
    """Gives the model its final weights, and calibrates it, as a model that has run the course."""
    model.optimizer.l2 = course.path[-1].l2
    model.steps_per_execution = 1
    model.make_train_function(force=True)  # Keras has traced the number of steps into the old one.
    model.set_weights(weights)
    model = devices.on_one_device(model)
    # The later labels have too few rows to take their level from the latest ones alone.
    if later := rows.labels[1:]:
        centre(model, rows.recent(course.path[-1].recency), config.task, labels=later)
    rows = rows.recent(course.level_recency)
    centre(model, rows, config.task, labels=rows.labels[:1])
    size = min(len(rows), reference.rows_needed(rows.encoder.layout))
    sample = next(rows.batches(size, np.random.default_rng(0))).inputs
    fill_untrained_blanks(model, rows.encoder.layout, sample)
    reference.remember(model, sample)
    return model
