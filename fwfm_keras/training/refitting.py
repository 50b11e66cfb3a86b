"""Trains again on all the rows, once validation has chosen the epochs."""

import dataclasses
import math
import sys
from collections.abc import Iterable

import pyarrow as pa

from fwfm_keras.config import Config
from fwfm_keras.errors import InputError, TrainingError
from fwfm_keras.hardware import gpu
from fwfm_keras.training import defaults
from fwfm_keras.training.ensemble import Ensemble, Folds
from fwfm_keras.training.fitting import finish, new_model, prepare, repeat, with_train
from fwfm_keras.training.moments import Moments
from fwfm_keras.training.progress import progress_bar
from fwfm_keras.training.pruned import Pruned, Stages
from fwfm_keras.training.recipe import fit
from fwfm_keras.training.rows import Rows
from fwfm_keras.training.schedule import RATE_CUT
from fwfm_keras.training.scoring import evaluate, overall_loss
from fwfm_keras.training.trained import Trained
from fwfm_keras.training.warm import is_transferable

CATCH_UP_EPOCHS = 2
# The largest standard error of the mean label, as a fraction of it. That is about 1,000 clicks.
LEVEL_ERROR = 0.03
# A refitted model's loss on the validation rows may exceed the validated one's by this fraction.
TOLERANCE = 0.01


@gpu.explaining_memory()
def refit(
    config: Config,
    trained: Trained,
    rows: Rows,
    validation: Rows | None = None,
    *,
    base: Trained | None = None,
    folds: Folds | None = None,
    progress: bool = True,
) -> Trained:
    """Trains a new model on all the rows, for the epochs that gave an earlier one its best weights.

    On a small log, it trains several models and distils their mean score into the new one.

    Args:
        config: the model, and how to train it.
        trained: what `fit` has just returned.
        rows: the training and the validation rows, with an encoder that was adapted to both.
        validation: the validation rows with that encoder. Only `prune` needs them.
        base: an earlier result to start from by token.
        folds: takes a fold's number and the number of folds, and returns the rows outside that
            fold and in it. Without it, the several models differ only in their seeds.
        progress: whether to show progress on standard error.

    Returns:
        The new model. Its `metrics` and `history` are those of `trained`, which is kept as
        `before_refit`, because no rows are left that could measure it.

    Example:
        >>> fk.data.generate_clicks(500, num_fields=7).to_csv("log.csv", index=False)
        >>> data = {"train": "log.csv", "label": "click"}
        >>> settings = {"name": "ads", "data": data, "fields": fk.data.click_fields(7)}
        >>> config = fk.config.parse(settings | {"model": {"preset": "LR"}, "train": {"epochs": 1}})
        >>> log, encoder = fk.data.ClickLog(config), fk.FieldEncoder(config.fields)
        >>> encoder.adapt(log.batches("train"))
        >>> splits = log.batches("train"), log.batches("validation")
        >>> trained = fk.training.train(config, encoder, *splits, progress=False)
        >>> encoder = fk.FieldEncoder(config.fields)
        >>> encoder.adapt(log.batches("all"))
        >>> rows = fk.training.Rows(config, encoder, log.batches("all"), training=True)
        >>> fk.training.refit(config, trained, rows, progress=False).metrics == trained.metrics
        True
    """
    measured = trained.dense if isinstance(trained, Pruned) else trained
    if measured.course is None or (config.prune and validation is None):
        raise InputError("A refit needs a new result of `fit`, and with `prune` validation rows.")
    config = with_train(config, batch_size=measured.course.batch_size)
    model = new_model(config, rows.encoder)
    constant_loss = prepare(config, model, rows, base)
    count = 1 if base else defaults.folds(config, rows, measured.course)
    if count > 1:
        ensemble = Ensemble(config, model, constant_loss, measured.course, progress)
        weights = ensemble.distilled(rows, count, folds)
    else:
        if progress:
            print("Training again, on the validation rows too.", file=sys.stderr)
        with progress_bar(progress, []) as bar:
            weights = repeat(config, model, rows, measured.course, constant_loss, [bar])
    model = finish(config, model, weights, rows, measured.course)
    result = dataclasses.replace(measured, model=model, encoder=rows.encoder, before_refit=measured)
    if not config.prune:
        return result
    pruned = Stages(fit, config, rows, validation=validation, progress=progress).after(result)
    return dataclasses.replace(
        pruned, history=trained.history, metrics=trained.metrics, before_refit=trained
    )


def can_catch_up(config: Config, trained: Trained, held_out: Iterable[pa.RecordBatch]) -> bool:
    """Whether the model can be warm-started, and these rows can set each label's level."""
    if not is_transferable(trained.model):
        return False
    data, moments = config.data, dict.fromkeys(config.data.labels, Moments())
    for batch in held_out:
        weights = batch[data.weighted_by].to_numpy() if data.weighted_by else None
        moments = {x: own.plus(batch[x].to_numpy(), weights) for x, own in moments.items()}

    def sets_level(own: Moments) -> bool:
        observations = own.weight if data.counts_rows else own.rows
        return 0 < own.variance < (LEVEL_ERROR * own.mean) ** 2 * observations

    return all(map(sets_level, moments.values()))


@gpu.explaining_memory()
def catch_up(config: Config, trained: Trained, held_out: Rows, progress: bool) -> Trained:
    """Continues a model on its validation rows alone, which costs a fraction of a refit.

    The rows' encoder was adapted to all the rows, with the model's own as its base.
    """
    assert trained.course
    last = trained.course.path[-1]
    config = with_train(config, batch_size=trained.course.batch_size)
    model = new_model(config, held_out.encoder)
    constant_loss = prepare(config, model, held_out, trained)
    if progress:
        print("Learning from the validation rows too.", file=sys.stderr)
    settings = last._replace(learning_rate=RATE_CUT * last.learning_rate, recency=0.0)
    course = trained.course._replace(path=[settings] * CATCH_UP_EPOCHS, level_recency=0.0)
    with progress_bar(progress, []) as bar:
        weights = repeat(config, model, held_out, course, constant_loss, [bar])
    model = finish(config, model, weights, held_out, course)
    return dataclasses.replace(trained, model=model, encoder=held_out.encoder, before_refit=trained)


def check_refitted(config: Config, refitted: Trained, validation: Rows) -> None:
    """Raises `TrainingError` if the model does worse on the validation rows than the validated one.

    It has learned from those rows, so it should do better. That cannot show that it is good, but
    it does show a collapse.
    """
    found = evaluate(refitted.model, validation, config.model.task)
    after, before = (overall_loss(x, validation, config.task) for x in (found, refitted.metrics))
    luck = 1 / math.sqrt(validation.observations)
    if after > before * (1 + TOLERANCE + luck):
        raise TrainingError(
            f"Its loss on the validation rows is {after:.4g}, and was {before:.4g} before."
        )
