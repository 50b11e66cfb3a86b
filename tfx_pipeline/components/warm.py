"""The nightly warm start: which model to start from, and which rows it still has to learn."""

import dataclasses
from collections.abc import Iterator

import pyarrow as pa

from fwfm_keras import training
from fwfm_keras.config import Config
from fwfm_keras.config.pipeline import Gates
from fwfm_keras.data import ClickLog
from fwfm_keras.training import Rows, Trained
from fwfm_keras.training.centring import centre
from tfx_pipeline.components import records, sampling
from tfx_pipeline.components.records import EVAL, HISTORY, TRAIN
from tfx_pipeline.components.witness import Witness
from tfx_pipeline.state.contents import Contents
from tfx_pipeline.state.model_artifact import ModelArtifact
from tfx_pipeline.state.source import Source


def choose_base(
    config: Config, model: ModelArtifact | None, examples: str
) -> tuple[ModelArtifact | None, str]:
    """Returns the model to start from, if any, and a note for the stage's summary."""
    newest = Source.of(examples).newest
    # On Vertex AI, the resolver may offer a model that has had today's rows already.
    while model and (lineage := model.lineage()).source.newest.span >= newest.span:
        model = ModelArtifact(lineage.base) if lineage.base else None
    if not model:
        return None, "from scratch"
    # The rows have passed the data gates, so a misfit is the model's fault, and would be inherited.
    with Witness(config, model.version, Gates()) as witness:
        for label in config.data.labels:
            rows = sampling.sample(records.shards(examples, TRAIN), config, label)
            if witness.objections(rows, label):
                return None, "from scratch, because the earlier model does not fit the new rows"
    return model, f"warm start from {lineage.source.newest.name or 'the served model'}"


def unlearned_rows(config: Config, base: ModelArtifact, examples: str) -> Iterator[pa.RecordBatch]:
    """Yields the window's training rows that are new to a model.

    It has learned the others for as long as was good for it, so more epochs would overfit them.
    """
    known, log = base.lineage().source, ClickLog(config)
    source, contents = Source.of(examples), Contents.of(examples)
    new = source.files_since(known)
    for day in source.days:
        # Late conversions alone, without the rest of their day, would teach that all rows convert.
        if contents.has_updates(new.intersection(day.files)):
            new.update(day.files)
    for piece in contents.pieces:
        if piece.split == EVAL:
            continue
        batches = records.read_labelled(piece.shards, config)
        if piece.file in new:
            yield from batches
        elif config.data.time and known.held_out_from and piece.file in known.newest.files:
            latest = (batch.filter(log.times(batch) >= known.held_out_from) for batch in batches)
            yield from filter(len, latest)


def centred_on_window(config: Config, trained: Trained, examples: str) -> Trained:
    """Calibrates to the window's mean label, so that a day of lost clicks cannot set the level."""
    model, encoder = trained.model, trained.encoder
    window, held_out = (
        records.read_labelled(records.shards(examples, *splits), config)
        for splits in ((HISTORY, TRAIN), (EVAL,))
    )
    centre(model, Rows(config, encoder, window, training=True), config.task)
    evaluated = Rows(config, encoder.for_serving(), held_out)
    metrics = training.evaluate(model, evaluated, config.model.task)
    return dataclasses.replace(trained, metrics=metrics)
