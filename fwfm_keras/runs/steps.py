"""The steps that `fk.train` and the pipeline's components share. Each location may be a URL."""

import contextlib
import sys
from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from fwfm_keras import training
from fwfm_keras.config import Config
from fwfm_keras.data import ClickLog
from fwfm_keras.fields import FieldEncoder
from fwfm_keras.store import files
from fwfm_keras.store.files import Location
from fwfm_keras.training.defaults import LARGE
from fwfm_keras.training.refitting import catch_up

Batches = Iterable[pa.RecordBatch]


def fit(
    config: Config,
    encoder: FieldEncoder,
    train: Batches,
    validation: Batches,
    *,
    logs: Location | None = None,
    **options: Any,
) -> training.Trained:
    """Calls `fk.training.train`. Remote TensorBoard logs are uploaded when training ends."""
    with files.local_target(logs) if logs else contextlib.nullcontext() as local_logs:
        return training.train(config, encoder, train, validation, logs=local_logs, **options)


def fit_and_refit(
    config: Config, log: ClickLog, base: training.Trained | None, progress: bool, **options: Any
) -> training.Trained:
    """Trains and validates. Then, as `train.refit` says, it trains again on all the rows."""
    # A refitted base may have learned from today's validation rows. The model before it has not.
    start = base and (base.before_refit or base)
    encoder = _adapted(config, log.batches("train"), start)
    if progress and not config.data.validation and (copies := log.holdout.copies).count:
        changes = (
            f" {copies.changed:,} had another label before, and the last one counts."
            if copies.changed
            else ""
        )
        note = f"{copies.count:,} rows came again later. Each counts once.{changes}"
        print(note, file=sys.stderr)
    rows = log.batches("train"), log.batches("validation")
    trained = fit(config, encoder, *rows, base=start, progress=progress, **options)
    if not config.refits:
        return trained
    is_large = trained.course and trained.course.rows >= LARGE
    if is_large and not (base or config.train.folds or config.data.validation):
        encoder = _adapted(config, log.batches("all"), trained)
        held_out = training.Rows(config, encoder, log.batches("validation"), training=True)
        if caught_up := catch_up(config, trained, held_out, progress):
            return caught_up
    return _refit(config, log, trained, base, progress)


def _refit(
    config: Config,
    log: ClickLog,
    trained: training.Trained,
    base: training.Trained | None,
    progress: bool,
) -> training.Trained:
    encoder = _adapted(config, log.batches("all"), base)

    def fold(number: int, count: int) -> tuple[training.Rows, training.Rows]:
        outside, inside = log.fold(number, count)
        own = encoder.recounted(outside)
        train = training.Rows(config, own, outside, training=True)
        return train, training.Rows(config, own.for_serving(), inside)

    # Where later rows or the user's own have chosen the epochs, random folds would choose worse.
    folds = None if config.data.time or config.data.validation else fold
    rows = training.Rows(config, encoder, log.batches("all"), training=True)
    validation = training.Rows(config, encoder, log.batches("validation")) if config.prune else None
    options: dict[str, Any] = {"base": base, "folds": folds, "progress": progress}
    return training.refit(config, trained, rows, validation, **options)


def _adapted(config: Config, rows: Batches, base: training.Trained | None) -> FieldEncoder:
    encoder = FieldEncoder(config.fields)
    encoder.adapt(rows, base=base.encoder if base else None)
    return encoder


def results(trained: training.Trained, config: Config) -> dict[str, Any]:
    """Returns what an export and a report record about a run, as their keyword arguments."""
    return {"config": config, "metrics": trained.metrics, "history": trained.history}
