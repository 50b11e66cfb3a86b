"""From a configuration and labelled rows to a trained model."""

import hashlib
import os
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import keras
import pyarrow as pa

from fwfm_keras.config import Config
from fwfm_keras.fields import FieldEncoder
from fwfm_keras.hardware import gpu
from fwfm_keras.training import defaults
from fwfm_keras.training.centring import best_level_recency
from fwfm_keras.training.checkpoint import Checkpoint
from fwfm_keras.training.fitting import finish, new_model, prepare, run_supervised
from fwfm_keras.training.probing import lower_rate_until_stable
from fwfm_keras.training.progress import progress_bar
from fwfm_keras.training.pruned import Stages
from fwfm_keras.training.rows import Rows
from fwfm_keras.training.schedule import Search
from fwfm_keras.training.scoring import evaluate, headline_keys
from fwfm_keras.training.supervisor import Supervisor
from fwfm_keras.training.tensorboard import TensorBoardLog
from fwfm_keras.training.trained import Trained

Folder = str | os.PathLike[str]


def train(
    config: Config,
    encoder: FieldEncoder,
    train: Iterable[pa.RecordBatch],
    validation: Iterable[pa.RecordBatch],
    **options: Any,
) -> Trained:
    """Encodes the rows, and trains the configured model on them.

    `fk.train` does this and also reads the files, exports the model and writes its report.

    Args:
        config: the model, and how to train it.
        encoder: an encoder that was adapted to the training rows.
        train: the rows to learn from, as `ClickLog.batches` gives them.
        validation: the rows that choose the best epoch.
        **options: passed to `fit`.

    Example:
        >>> fk.data.generate_clicks(500, num_fields=7).to_csv("log.csv", index=False)
        >>> data = {"train": "log.csv", "label": "click"}
        >>> settings = {"name": "ads", "data": data, "fields": fk.data.click_fields(7)}
        >>> config = fk.config.parse(settings | {"model": {"preset": "LR"}, "train": {"epochs": 1}})
        >>> log, encoder = fk.data.ClickLog(config), fk.FieldEncoder(config.fields)
        >>> encoder.adapt(log.batches("train"))
        >>> splits = log.batches("train"), log.batches("validation")
        >>> len(fk.training.train(config, encoder, *splits, progress=False).history)
        1
    """
    # The model comes first, so that one too large for the machine is refused at once.
    model = new_model(config, encoder)
    # A base's statistics may hold validation rows, which the plain encoder keeps from their labels.
    as_served = encoder if options.get("base") else encoder.for_serving()
    rows = Rows(config, encoder, train, training=True), Rows(config, as_served, validation)
    return fit(config, *rows, model=model, **options)


@gpu.explaining_memory()
def fit(
    config: Config,
    train: Rows,
    validation: Rows,
    *,
    model: keras.Model | None = None,
    base: Trained | Folder | None = None,
    checkpoints: Folder | None = None,
    logs: Folder | None = None,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    progress: bool = True,
) -> Trained:
    """Trains on encoded rows until the validation metric stops improving, and keeps the best epoch.

    Args:
        config: the model, and how to train it.
        train: the rows to learn from.
        validation: the rows that choose the best epoch.
        model: a model to train in place of a new one from `config.model`.
        base: an earlier result, or the folder that it was saved in, to start from by token.
        checkpoints: a folder in which each epoch is kept, so that the same call can resume.
        logs: a folder for TensorBoard.
        callbacks: more Keras callbacks.
        progress: whether to show progress on standard error.

    Example:
        >>> fk.data.generate_clicks(500, num_fields=7).to_csv("log.csv", index=False)
        >>> data = {"train": "log.csv", "label": "click"}
        >>> settings = {"name": "ads", "data": data, "fields": fk.data.click_fields(7)}
        >>> config = fk.config.parse(settings | {"model": {"preset": "LR"}, "train": {"epochs": 1}})
        >>> log, encoder = fk.data.ClickLog(config), fk.FieldEncoder(config.fields)
        >>> encoder.adapt(log.batches("train"))
        >>> rows = fk.training.Rows(config, encoder, log.batches("train"))
        >>> held_out = fk.training.Rows(config, encoder, log.batches("validation"))
        >>> "auc" in fk.training.fit(config, rows, held_out, progress=False).metrics
        True
    """
    model = new_model(config, train.encoder) if model is None else model
    base = base if base is None or isinstance(base, Trained) else Trained.load(base)
    if config.prune:
        options = {"checkpoints": checkpoints, "logs": logs, "callbacks": callbacks}
        stages = Stages(fit, config, train, validation=validation, progress=progress, **options)
        return stages.run(model, base)
    gpu.warn_if_idle()
    device = gpu.describe_devices(model)
    if progress:
        print(f"Training on {device}.", file=sys.stderr)
    constant_loss = prepare(config, model, train, base, callbacks)
    batch_size = defaults.batch_size(config, train)
    if len(train) >= defaults.LARGE and not (base or config.train.learning_rate):
        lower_rate_until_stable(config, model, train, batch_size, constant_loss)
    schedule = defaults.schedule(config, model, train, is_warm=base is not None)
    checkpoint = Checkpoint(checkpoints, _run_key(config, train)) if checkpoints else None
    supervisor = Supervisor(config, schedule, validation, batch_size, constant_loss, checkpoint)
    supervisor.set_model(model)
    supervisor.resume()
    shown = [f"val_{key}" for key in headline_keys(config)]
    with progress_bar(progress, shown) as bar:
        watchers = [*callbacks, supervisor, bar, *([TensorBoardLog(logs)] if logs else [])]
        course = run_supervised(config, model, train, supervisor, watchers)
    if isinstance(schedule, Search) and schedule.tries_recency:
        model.set_weights(supervisor.best)
        level = config.task, course.level_recency
        course = course._replace(level_recency=best_level_recency(model, train, validation, *level))
    model = finish(config, model, supervisor.best, train, course)
    metrics = evaluate(model, validation, config.model.task)
    return Trained(model, train.encoder, supervisor.history, metrics, device=device, course=course)


def _run_key(config: Config, rows: Rows) -> str:
    run = (config.model_dump_json(), rows.encoder.layout, len(rows), rows.moments)
    return hashlib.sha256(repr(run).encode()).hexdigest()
