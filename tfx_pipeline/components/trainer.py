"""A custom Trainer, and TFX's Tuner set up from the configuration."""

import contextlib
import functools
import inspect
import json
import logging
import os
import sys
import uuid
from typing import Any

from tfx import components
from tfx.dsl.components.base.base_executor import BaseExecutor
from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.proto import trainer_pb2
from tfx.types import BaseChannel
from tfx.types import standard_artifacts as types

from fwfm_keras import InputError, data, serving
from fwfm_keras.config import Config
from fwfm_keras.data.seen import Seen
from fwfm_keras.fields import FieldEncoder
from fwfm_keras.runs import steps
from fwfm_keras.runs.reporting import write_run_report
from fwfm_keras.store import ModelStore, files
from fwfm_keras.store.files import Location
from fwfm_keras.store.lineage import Record
from fwfm_keras.training import Trained
from fwfm_keras.training.warm import NotAlike
from tfx_pipeline.components import base, records, sampling, search, warm
from tfx_pipeline.components.base import Artifacts, Properties
from tfx_pipeline.components.records import EARLIER_EVAL, EVAL, HISTORY, TRAIN
from tfx_pipeline.components.statistics import unseen_shares
from tfx_pipeline.components.transform import read_encoder
from tfx_pipeline.state import history
from tfx_pipeline.state.history import SUMMARY
from tfx_pipeline.state.lineage import PipelineLineage
from tfx_pipeline.state.model_artifact import ModelArtifact
from tfx_pipeline.state.source import Source


class Executor(BaseExecutor):
    def Do(self, inputs: Artifacts, outputs: Artifacts, properties: Properties) -> None:
        (examples,), (model,) = inputs["examples"], outputs["model"]
        tuned = _tuned_settings(inputs)
        config, source = search.apply(base.config_of(properties), tuned), Source.of(examples.uri)
        checkpoints = _checkpoints(inputs, properties)
        resumed = checkpoints and files.children(checkpoints)
        encoder = read_encoder(config, inputs["transform_graph"][0].uri)
        shards = records.shards(examples.uri, HISTORY, TRAIN), records.shards(examples.uri, EVAL)
        options = {"checkpoints": checkpoints, "logs": outputs["model_run"][0].uri}
        offered = ModelArtifact.given(inputs, "base_model")
        earlier, start = warm.choose_base(config, offered, examples.uri)
        if earlier:
            try:
                trained = _fit_warm(config, encoder, examples.uri, earlier, **options)
            except NotAlike as reason:
                earlier, start = None, f"from scratch. {reason}"
        if not earlier:
            trained = fit(config, encoder, *shards, **options)

        lineage = PipelineLineage(
            id=uuid.uuid4().hex,
            source=source,
            base=earlier.uri if earlier else None,
            unseen=unseen_shares(config, trained.encoder, sampling.sample(shards[1], config)),
        )
        folder = ModelArtifact(model.uri)
        served = ModelStore(output).newest() if (output := properties.get("output")) else None
        write(folder, trained, config, *shards, lineage, earlier, served)
        files.copy(inputs["statistics"][0].uri, folder.statistics)
        if checkpoints:
            files.remove(os.path.dirname(checkpoints))  # Those of other killed runs go too.

        model.set_string_custom_property(history.MODEL_ID, lineage.id)
        model.set_int_custom_property("span", source.newest.span)
        model.set_string_custom_property("input_fingerprint", source.fingerprint)
        notes = [f"{config.model.preset} on {trained.device}"]
        notes += [f"{key} = {value}" for key, value in tuned.items()]
        logging.info("Trained %s.", notes[0])  # Other runners than ours print no summary.
        notes += [f"epochs: {len(trained.history)}", *["resumed"] * bool(resumed), start]
        model.set_string_custom_property(SUMMARY, ", ".join(notes))


class Trainer(base.Component):
    """Trains and exports a model, in the outputs `model` and `model_run`.

    Args:
        config: the run's configuration.
        root: the pipeline's root folder, which holds the checkpoints of an interrupted run.
        examples: ExampleGen's output.
        transform_graph: Transform's output.
        statistics: StatisticsGen's output, which is kept for the next run's data gates.
        base_model: optionally, the model to warm-start from, if its shape allows that.
        hyperparameters: optionally, the Tuner's best hyperparameters.
        output: optionally, the model folder. The report compares the model with the served one.
    """

    SPEC_CLASS = base.make_spec(
        {
            "examples": types.Examples,
            "transform_graph": types.TransformGraph,
            "statistics": types.ExampleStatistics,
        },
        {"model": types.Model, "model_run": types.ModelRun},
        optional={"base_model": types.Model, "hyperparameters": types.HyperParameters},
        parameters=["root"],
        optional_parameters=["output"],
    )
    EXECUTOR_SPEC = ExecutorClassSpec(Executor)

    def __init__(self, config: Config, **arguments: Any) -> None:
        super().__init__(config, **custom_config(config), **arguments)


class Tuner(components.Tuner):
    """Runs TFX's Tuner on `pipeline.tune`. Each trial trains from scratch.

    Args:
        config: the run's configuration.
        examples: ExampleGen's output.
        transform_graph: Transform's output.
    """

    def __init__(self, config: Config, examples: BaseChannel, transform_graph: BaseChannel) -> None:
        splits = [HISTORY, TRAIN] if config.pipeline.days else [TRAIN]
        super().__init__(
            examples,
            transform_graph=transform_graph,
            tuner_fn="tfx_pipeline.modules.tuner_fn",
            train_args=trainer_pb2.TrainArgs(splits=splits),
            custom_config=custom_config(config),
        )


def fit(
    config: Config,
    encoder: FieldEncoder,
    train_files: list[str],
    eval_files: list[str],
    earlier: ModelArtifact | None = None,
    **options: Any,
) -> Trained:
    """Runs the training step of `fk.train` on `tf.Example` files."""
    rows = (records.read_labelled(paths, config) for paths in (train_files, eval_files))
    state = earlier.training_state if earlier else None
    return steps.fit(config, encoder, *rows, base=state, progress=sys.stderr.isatty(), **options)


def write(
    folder: ModelArtifact,
    trained: Trained,
    config: Config,
    train_files: list[str],
    eval_files: list[str],
    lineage: Record,
    earlier: ModelArtifact | None,
    previous: Location | None = None,
) -> None:
    """Writes the export that `fit` made from these files, its training state and its report.

    `earlier` is the model that it started from, and the report compares it with `previous`.
    """
    encoder, rows = trained.encoder, functools.partial(records.read_labelled, config=config)
    coverage = serving.Coverage.of(encoder, rows(eval_files))
    results = {"lineage": lineage, "coverage": coverage, **steps.results(trained, config)}
    serving.write_saved_model(trained.model, encoder, folder.saved_model, **results)
    inherited = earlier.version.seen if earlier else None
    seen = Seen.record(rows(train_files), encoder.columns, config.data.label, inherited)
    seen.write(os.path.join(folder.saved_model, Seen.FILE))
    trained.save(folder.training_state)
    paths = eval_files
    if isinstance(lineage, PipelineLineage):
        paths = [file.path for file in lineage.source.newest.files if file.held_out]
    write_run_report(
        folder.report, trained, config, rows(eval_files), previous=previous, paths=paths
    )


def custom_config(config: Config) -> dict[str, str]:
    """Returns all that training depends on, as the `custom_config` of TFX's standard components.

    It includes digests of the catalogue and of the user's model code, so that a change in either
    invalidates the cache.

    Args:
        config: the run's configuration.
    """
    sections: dict[str, Any] = dict.fromkeys(Config.model_fields, True)
    sections |= {"pipeline": {"tune"}, "serving": {*vars(config.serving)} - {"keep_versions"}}
    found = base.settings(config, **sections)
    paths = []
    for place in (inspect.getsourcefile(config.model.function()), config.serving.catalog):
        with contextlib.suppress(InputError):  # it may exist only where the Trainer runs
            paths += data.find_files(place) if place else []
    return found | {"code": files.digest(found["code"], *map(files.file_digest, paths))}


def _tuned_settings(inputs: Artifacts) -> dict[str, Any]:
    if not inputs.get("hyperparameters"):
        return {}
    (path,) = files.children(inputs["hyperparameters"][0].uri)
    return search.chosen(json.loads(files.read_bytes(path)))


def _fit_warm(
    config: Config, encoder: FieldEncoder, examples: str, earlier: ModelArtifact, **options: Any
) -> Trained:
    new = warm.unlearned_rows(config, earlier, examples)
    held_out = records.read_labelled(records.shards(examples, EVAL, EARLIER_EVAL), config)
    options |= {"base": earlier.training_state, "progress": sys.stderr.isatty()}
    trained = steps.fit(config, encoder, new, held_out, **options)
    return warm.centred_on_window(config, trained, examples)


def _checkpoints(inputs: Artifacts, properties: Properties) -> str | None:
    """Returns the same folder for the same work, so that a run finds what a killed run left."""
    if not files.local_path(properties["root"]):
        return None
    uris = {key: [artifact.uri for artifact in inputs[key]] for key in sorted(inputs)}
    fingerprint = Source.of(inputs["examples"][0].uri).fingerprint
    name = files.digest(uris, fingerprint, properties["config"], properties["code"])
    return os.path.join(properties["root"], "checkpoints", name)
