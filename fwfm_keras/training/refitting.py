"""Trains again on all the rows, once validation has chosen the epochs."""

import dataclasses
import sys

from fwfm_keras.config import Config
from fwfm_keras.errors import InputError
from fwfm_keras.hardware import gpu
from fwfm_keras.training.averaging import Averager
from fwfm_keras.training.fitting import finish, new_model, prepare, run_epochs
from fwfm_keras.training.progress import progress_bar
from fwfm_keras.training.pruned import Pruned, Stages
from fwfm_keras.training.recipe import fit
from fwfm_keras.training.rows import Rows
from fwfm_keras.training.trained import Trained


@gpu.explaining_memory()
def refit(
    config: Config,
    trained: Trained,
    rows: Rows,
    validation: Rows | None = None,
    *,
    base: Trained | None = None,
    progress: bool = True,
) -> Trained:
    """Trains a new model on all the rows, for the epochs that gave an earlier one its best weights.

    Args:
        config: the model, and how to train it.
        trained: what `fit` has just returned.
        rows: the training and the validation rows, with an encoder that was adapted to both.
        validation: the validation rows with that encoder. Only `prune` needs them.
        base: an earlier result to start from by token.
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
    batch_size, rates = measured.course
    config = config.model_copy(
        update={"train": config.train.model_copy(update={"batch_size": batch_size})}
    )
    if progress:
        print("Training again, on the validation rows too.", file=sys.stderr)
    model = new_model(config, rows.encoder)
    objective = prepare(config, model, rows, base)
    averager = Averager(
        rates.__getitem__, config.train.averaging, batch_size, objective.constant_loss
    )
    with progress_bar(progress, []) as bar:
        run_epochs(config, model, rows, batch_size, range(len(rates)), [averager, bar])
    model = finish(config, model, averager.average, rows, objective)
    result = dataclasses.replace(measured, model=model, encoder=rows.encoder, before_refit=measured)
    if not config.prune:
        return result
    pruned = Stages(fit, config, rows, validation=validation, progress=progress).after(result)
    return dataclasses.replace(
        pruned, history=trained.history, metrics=trained.metrics, before_refit=trained
    )
