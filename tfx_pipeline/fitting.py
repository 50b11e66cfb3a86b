"""The library's training recipe, on `tf.Example` files and at any URL."""

import contextlib
import sys
from collections.abc import Iterable
from typing import Any

from fwfm_keras import FieldEncoder, analysis, serving, training
from fwfm_keras.config import Config
from tfx_pipeline import records, storage
from tfx_pipeline.model_folder import ModelFolder


def fit(
    config: Config,
    encoder: FieldEncoder,
    train_files: Iterable[str],
    eval_files: Iterable[str],
    *,
    base: ModelFolder | None = None,
    checkpoints: str | None = None,
    logs: str | None = None,
) -> training.Trained:
    columns = records.example_columns(config)
    with contextlib.ExitStack() as stack:
        return training.train(
            config,
            encoder,
            records.read(train_files, columns),
            records.read(eval_files, columns),
            base=base and stack.enter_context(storage.local_source(base.training_state)),
            checkpoints=checkpoints,
            logs=logs and stack.enter_context(storage.local_target(logs)),
            progress=sys.stderr.isatty(),
        )


def save(
    trained: training.Trained, config: Config, folder: ModelFolder, eval_files: Iterable[str]
) -> None:
    model, encoder = trained.model, trained.encoder
    results: dict[str, Any] = {"metrics": trained.metrics, "history": trained.history}
    with storage.local_target(folder.saved_model) as path:
        serving.write_saved_model(model, encoder, path, config=config, **results)
    with storage.local_target(folder.training_state) as path:
        trained.save(path)
    with storage.local_target(folder.report) as path:
        rows = records.read(eval_files, records.example_columns(config))
        analysis.write_report(path, model, encoder, rows, config=config, **results)
