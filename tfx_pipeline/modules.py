"""Functions for TFX's standard Transform, Tuner and Trainer, to be named by their import paths.

Give each component `custom_config=tfx_pipeline.modules.custom_config(config)`.
"""

import os
from collections.abc import Mapping
from typing import Any

import tensorflow as tf
import tensorflow_transform as tft
from tfx.components.trainer.fn_args_utils import FnArgs
from tfx.components.tuner.component import TunerFnResult

from fwfm_keras import fields
from fwfm_keras.fields.counting import counted_columns, weighted_keys
from fwfm_keras.search.encoded import Encoded, encode
from fwfm_keras.store import Lineage
from fwfm_keras.training import devices
from fwfm_keras.training.counted import frequencies
from tfx_pipeline.components import records, search
from tfx_pipeline.components.base import config_of
from tfx_pipeline.components.trainer import custom_config, fit, write
from tfx_pipeline.components.transform import VOCABULARY, read_encoder
from tfx_pipeline.state.model_artifact import ModelArtifact

__all__ = ["custom_config", "preprocessing_fn", "run_fn", "tuner_fn"]


def preprocessing_fn(
    inputs: Mapping[str, tf.SparseTensor], custom_config: Mapping[str, Any]
) -> dict[str, tf.Tensor]:
    """Counts the values of all fields in one vocabulary, from which `run_fn` builds the encoder.

    Args:
        inputs: the raw features.
        custom_config: the result of `custom_config`.
    """
    config = config_of(custom_config)
    weight, types = frequencies(config), records.example_columns(config)
    counted = {name: inputs[name] for name in counted_columns(config.fields, weight)}
    columns = records.dense_columns(counted, types)
    if weight:
        keys, weights = weighted_keys(config.fields, columns, columns[weight])
    else:
        keys, weights = fields.count_keys(config.fields, columns), None
    tft.vocabulary(
        keys,
        weights=weights,
        vocab_filename=VOCABULARY,
        store_frequency=True,
        file_format="tfrecord_gzip",
    )
    # A dense output needs a fixed shape, and the length of a vector may not be known yet.
    return {name: own if own.shape.rank == 1 else inputs[name] for name, own in columns.items()}


def run_fn(fn_args: FnArgs) -> None:
    """Trains on raw examples. A `base_model` must be one that this function wrote.

    With `train.distribute: multi_worker`, each worker calls it, and only the chief writes.

    Args:
        fn_args: the arguments that TFX's Trainer passes.
    """
    config = search.apply(config_of(fn_args.custom_config), search.chosen(fn_args.hyperparameters))
    is_chief = devices.is_chief(config.train.distribute)  # workers must meet before the first op
    base = ModelArtifact(os.path.dirname(fn_args.base_model)) if fn_args.base_model else None
    encoder = read_encoder(config, fn_args.transform_graph_path, base)
    train, evaluate = _files(fn_args)
    logs = fn_args.model_run_dir if is_chief else None
    trained = fit(config, encoder, train, evaluate, base, logs=logs)
    if is_chief:
        folder = ModelArtifact(os.path.dirname(fn_args.serving_model_dir))
        lineage = Lineage(made_by="pipeline", base=base.uri if base else None)
        write(folder, trained, config, train, evaluate, lineage, base)


def tuner_fn(fn_args: FnArgs) -> TunerFnResult:
    """Returns the search of `fwfm tune`, as `pipeline.tune` describes it.

    Args:
        fn_args: the arguments that TFX's Tuner passes.
    """
    config = config_of(fn_args.custom_config)
    encoder = read_encoder(config, fn_args.transform_graph_path)
    shards = dict(zip(("train", "validation"), _files(fn_args), strict=True))
    rows = encode(config, lambda split: records.read_labelled(shards[split], config), encoder)
    return TunerFnResult(search.Tuner(config, Encoded(*rows), fn_args.working_dir), {})


def _files(fn_args: FnArgs) -> list[list[str]]:
    return [
        records.shards_in(map(os.path.dirname, patterns))
        for patterns in (fn_args.train_files, fn_args.eval_files)
    ]
