"""The steps that `fk.train` and the pipeline's components share. Each location may be a URL."""

import contextlib
import sys
import warnings
from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from fwfm_keras import training
from fwfm_keras.config import Config
from fwfm_keras.data import ClickLog
from fwfm_keras.errors import TrainingError
from fwfm_keras.fields import FieldEncoder
from fwfm_keras.fields.targets import statistics
from fwfm_keras.store import files
from fwfm_keras.store.files import Location
from fwfm_keras.training.counted import adapted, frequencies
from fwfm_keras.training.defaults import LARGE
from fwfm_keras.training.refitting import can_catch_up, catch_up, check_refitted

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
    encoder = adapted(config, log.batches("train"), start.encoder if start else None)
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
    try:
        refitted = _caught_up(config, log, trained, base, progress)
        refitted = refitted or _refit(config, log, trained, base, progress)
        check_refitted(config, refitted, _learned_validation(config, log, refitted.encoder))
    except TrainingError as error:
        message = "The refit failed, so the model has not learned from the validation rows."
        warnings.warn(f"{message} {error}", stacklevel=3)
        return trained
    return refitted


def _caught_up(
    config: Config,
    log: ClickLog,
    trained: training.Trained,
    base: training.Trained | None,
    progress: bool,
) -> training.Trained | None:
    """Continues a large log's model on the validation rows, if that can take a refit's place."""
    is_large = trained.course and trained.course.rows >= LARGE
    if not is_large or base or config.train.folds or config.data.validation:
        return None
    if not can_catch_up(config, trained, log.batches("validation")):
        return None
    encoder = adapted(config, log.batches("all"), _without_counts(trained.encoder))
    held_out = training.Rows(config, encoder, log.batches("validation"), training=True)
    return catch_up(config, trained, held_out, progress)


def _without_counts(encoder: FieldEncoder) -> FieldEncoder | None:
    """Returns a base that hands on edges and scales, but lets target statistics count afresh."""
    if not (counting := statistics(encoder.fields)):
        return encoder
    others = [own for own in encoder.fitted if own.name not in counting]
    return FieldEncoder.from_fitted(others) if others else None


def _refit(
    config: Config,
    log: ClickLog,
    trained: training.Trained,
    base: training.Trained | None,
    progress: bool,
) -> training.Trained:
    encoder = adapted(config, log.batches("all"), base.encoder if base else None)

    def fold(number: int, count: int) -> tuple[training.Rows, training.Rows]:
        outside, inside = log.fold(number, count)
        own = encoder.recounted(outside, weight=frequencies(config))
        train = training.Rows(config, own, outside, training=True)
        return train, training.Rows(config, own.for_serving(), inside)

    # Where later rows or the user's own have chosen the epochs, random folds would choose worse.
    folds = None if config.data.time or config.data.validation else fold
    rows = training.Rows(config, encoder, log.batches("all"), training=True)
    validation = _learned_validation(config, log, encoder) if config.prune else None
    options: dict[str, Any] = {"base": base, "folds": folds, "progress": progress}
    return training.refit(config, trained, rows, validation, **options)


def _learned_validation(config: Config, log: ClickLog, encoder: FieldEncoder) -> training.Rows:
    """The validation rows for an encoder that has counted them, encoded as in its training."""
    return training.Rows(config, encoder.out_of_fold(), log.batches("validation"))


def results(trained: training.Trained, config: Config) -> dict[str, Any]:
    """Returns what an export and a report record about a run, as their keyword arguments."""
    return {"config": config, "metrics": trained.metrics, "history": trained.history}
