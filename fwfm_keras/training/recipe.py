"""From a configuration and labelled rows to a trained model."""

import contextlib
import hashlib
import math
import os
from collections.abc import Iterable, Sequence
from typing import Any

import keras
import pyarrow as pa

from fwfm_keras import layers, optimizers
from fwfm_keras.config import Config
from fwfm_keras.errors import InputError
from fwfm_keras.fields import FieldEncoder
from fwfm_keras.losses import DownsampledCrossentropy
from fwfm_keras.training import feed
from fwfm_keras.training.checkpoint import Checkpoint
from fwfm_keras.training.progress import ProgressBar
from fwfm_keras.training.rows import Rows
from fwfm_keras.training.schedule import Schedule
from fwfm_keras.training.supervisor import Supervisor
from fwfm_keras.training.trained import Trained
from fwfm_keras.training.warm import warm_start

Folder = str | os.PathLike[str]
OPTIMIZERS = {"adagrad": optimizers.SparseAdagrad, "adam": optimizers.SparseAdam}


def train(
    config: Config,
    encoder: FieldEncoder,
    train: Iterable[pa.RecordBatch],
    validation: Iterable[pa.RecordBatch],
    **options: Any,
) -> Trained:
    """Encodes batches such as `ClickLog.batches` gives, and calls `fit` with the options."""
    # The model comes first, so that one too large for the machine is refused at once.
    keras.utils.set_random_seed(config.train.seed)
    model = config.model.build(encoder.layout)
    rows = Rows(config, encoder, train, training=True), Rows(config, encoder, validation)
    return fit(config, *rows, model=model, **options)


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
    """Trains until the validation figure stops improving, and restores the best weights.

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
    """
    settings, encoder = config.train, train.encoder
    if model is None:
        keras.utils.set_random_seed(settings.seed)
        model = config.model.build(encoder.layout)
    bias, loss, constant_loss = _objective(config, train)
    for layer in model.layers:
        if isinstance(layer, layers.Bias):
            layer.bias.assign([bias])
    optimizer = OPTIMIZERS[settings.optimizer]()
    model.compile(optimizer, loss, auto_scale_loss=False)
    optimizer.build(model.trainable_variables)
    if base is not None:
        base = base if isinstance(base, Trained) else Trained.load(base)
        warm_start(model, encoder, base.model, base.encoder)

    batch_size = settings.batch_size or min(4096, max(32, 2 ** round(math.log2(len(train) / 64))))
    steps = math.ceil(len(train) / batch_size)
    schedule = Schedule(
        settings.learning_rate or float(optimizer.learning_rate),
        4 / len(train) if settings.l2 is None else settings.l2,
    )
    checkpoint = Checkpoint(checkpoints, _run_key(config, train)) if checkpoints else None
    supervisor = Supervisor(
        config, schedule, validation, steps * batch_size, constant_loss, checkpoint
    )
    supervisor.set_model(model)
    supervisor.resume()
    bar = ProgressBar()
    callbacks = [*callbacks, supervisor, *([bar] if progress else [])]
    if logs:
        callbacks.append(_TensorBoard(logs))
    done = supervisor.schedule.epoch
    if not supervisor.schedule.finished:
        with bar.bar if progress else contextlib.nullcontext():
            model.fit(
                feed.dataset(train, batch_size, seed=[settings.seed, done]),
                steps_per_epoch=steps,
                initial_epoch=done,
                epochs=settings.epochs,
                callbacks=callbacks,
                shuffle=False,
                verbose=0,
            )
    model.set_weights(supervisor.best_weights)
    return Trained(model, encoder, supervisor.history, supervisor.metrics)


def _objective(config: Config, rows: Rows) -> tuple[float, Any, float]:
    """The best constant logit, the loss, and the constant's loss."""
    mean, keep = rows.label_mean, rows.keep_negatives
    if rows.label_variance <= 1e-12 * mean**2:
        raise InputError(
            f"{config.data.train}: the column {config.data.label!r} is {mean:g} in every training "
            "row, so there is nothing to learn."
        )
    if config.model.task == "regression":
        return mean, "mean_squared_error", rows.label_variance
    loss = DownsampledCrossentropy(keep) if keep < 1 else "binary_crossentropy"
    entropy = -mean * math.log(mean) - (1 - mean) * math.log1p(-mean)
    return math.log(keep * mean / (1 - mean)), loss, entropy


def _run_key(config: Config, rows: Rows) -> str:
    run = (config.model_dump_json(), rows.encoder.layout, len(rows), rows.label_mean)
    return hashlib.sha256(repr(run).encode()).hexdigest()


class _TensorBoard(keras.callbacks.Callback):
    """Keras's own callback needs the TensorBoard package even to write."""

    def __init__(self, folder: Folder) -> None:
        super().__init__()
        import tensorflow as tf

        self.writer = tf.summary.create_file_writer(os.fspath(folder))

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        import tensorflow as tf

        with self.writer.as_default():
            for name, value in logs.items():
                tf.summary.write(name, tf.constant(value, tf.float32), step=epoch + 1)
        self.writer.flush()
