"""Trainer and Tuner."""

import contextlib
import functools
import inspect
import json
import logging
import os
import uuid
from typing import Any

from tfx import components
from tfx.dsl.components.base.base_executor import BaseExecutor
from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.proto import trainer_pb2
from tfx.types import BaseChannel
from tfx.types import standard_artifacts as types

from fwfm_keras import InputError, data
from fwfm_keras.config import Config
from fwfm_keras.training.warm import NotAlike
from tfx_pipeline import fitting, history, records, search, storage
from tfx_pipeline.components import base
from tfx_pipeline.components.base import Artifacts, Properties
from tfx_pipeline.components.transform import read_encoder
from tfx_pipeline.components.validator import unseen_shares
from tfx_pipeline.history import SUMMARY
from tfx_pipeline.lineage import Lineage
from tfx_pipeline.model_folder import ModelFolder
from tfx_pipeline.records import EVAL, HISTORY, TRAIN
from tfx_pipeline.source import Source, file_digest

# Enough to notice a file that is delivered again weeks later, without growing for ever.
_INHERITED_FILES = 2000


class Executor(BaseExecutor):
    def Do(self, inputs: Artifacts, outputs: Artifacts, properties: Properties) -> None:
        (examples,), (model,) = inputs["examples"], outputs["model"]
        tuned = _tuned_settings(inputs)
        config, source = search.apply(base.config_of(properties), tuned), Source.of(examples.uri)
        checkpoints, eval_files = (
            _checkpoints(inputs, properties),
            records.shards(examples.uri, EVAL),
        )
        resumed = checkpoints and storage.children(checkpoints)
        fit = functools.partial(
            fitting.fit,
            config,
            read_encoder(config, inputs["transform_graph"][0].uri),
            records.shards(examples.uri, HISTORY, TRAIN),
            eval_files,
            checkpoints=checkpoints,
            logs=outputs["model_run"][0].uri,
        )
        earlier, start = _choose_base(inputs, source)
        try:
            trained = fit(base=earlier)
        except NotAlike as reason:
            trained, earlier, start = fit(), None, f"from scratch. {reason}"

        folder = ModelFolder(model.uri)
        fitting.save(trained, config, folder, eval_files)
        storage.copy(inputs["statistics"][0].uri, folder.statistics)
        lineage = Lineage(
            id=uuid.uuid4().hex,
            source=source,
            columns={
                name: "number" if kind == "number" else "token"
                for name, kind in trained.encoder.columns.items()
            },
            base=earlier.uri if earlier else None,
            inherited_files=earlier.lineage().trained_files[-_INHERITED_FILES:] if earlier else [],
            unseen=unseen_shares(config, trained.encoder, examples.uri)[0],
        )
        lineage.write(Lineage.path(folder.saved_model))
        if checkpoints:
            storage.remove(os.path.dirname(checkpoints))  # other dead runs' too

        model.set_string_custom_property(history.MODEL_ID, lineage.id)
        model.set_int_custom_property("span", source.newest.span)
        model.set_string_custom_property("input_fingerprint", source.fingerprint)
        notes = [f"{config.model.preset} on {trained.device}"]
        notes += [f"{key} = {value}" for key, value in tuned.items()]
        logging.info("Trained %s.", notes[0])  # Other runners than ours print no summary.
        notes += [f"epochs: {len(trained.history)}", *["resumed"] * bool(resumed), start]
        model.set_string_custom_property(SUMMARY, ", ".join(notes))


class Trainer(base.Configured, components.Trainer):
    """Warm-starts from `base_model` where it can, and keeps checkpoints under `root`."""

    SPEC_CLASS = base.make_spec(
        {
            "examples": types.Examples,
            "transform_graph": types.TransformGraph,
            "statistics": types.ExampleStatistics,
        },
        {"model": types.Model, "model_run": types.ModelRun},
        optional={"base_model": types.Model, "hyperparameters": types.HyperParameters},
        parameters=["root"],
    )
    EXECUTOR_SPEC = ExecutorClassSpec(Executor)

    def __init__(self, config: Config, **arguments: Any) -> None:
        super().__init__(config, **custom_config(config), **arguments)


class Tuner(components.Tuner):
    """The stock Tuner on `pipeline.tune`. Each trial trains from scratch."""

    def __init__(self, config: Config, examples: BaseChannel, transform_graph: BaseChannel) -> None:
        splits = [HISTORY, TRAIN] if config.pipeline.days else [TRAIN]
        super().__init__(
            examples,
            transform_graph=transform_graph,
            tuner_fn="tfx_pipeline.modules.tuner_fn",
            train_args=trainer_pb2.TrainArgs(splits=splits),
            custom_config=custom_config(config),
        )


def custom_config(config: Config) -> dict[str, str]:
    """All that training depends on, with digests of the user's own model code and catalogue."""
    sections = dict.fromkeys(Config.model_fields, True) | {"pipeline": {"tune"}}
    found = base.settings(config, **sections)
    paths = []
    for place in (inspect.getsourcefile(config.model.function()), config.serving.catalog):
        with contextlib.suppress(InputError):  # it may exist only where the Trainer runs
            paths += data.find_files(place) if place else []
    own = (file_digest(path, os.path.getsize(path)) for path in paths)
    return found | {"code": storage.digest(found["code"], *own)}


def _tuned_settings(inputs: Artifacts) -> dict[str, Any]:
    if not inputs.get("hyperparameters"):
        return {}
    (path,) = storage.children(inputs["hyperparameters"][0].uri)
    return search.chosen(json.loads(storage.read_bytes(path)))


def _choose_base(inputs: Artifacts, source: Source) -> tuple[ModelFolder | None, str]:
    model = ModelFolder.given(inputs, "base_model")
    # On Vertex AI, the resolver may offer a model that has had today's rows already.
    while model and (lineage := model.lineage()).source.newest.span >= source.newest.span:
        model = ModelFolder(lineage.base) if lineage.base else None
    if not model:
        return None, "from scratch"
    return model, f"warm start from {lineage.source.newest.name or 'the served model'}"


def _checkpoints(inputs: Artifacts, properties: Properties) -> str | None:
    """The same folder for the same work, so that a run finds what a killed one left."""
    if storage.is_url(properties["root"]):
        return None
    uris = {key: [artifact.uri for artifact in inputs[key]] for key in sorted(inputs)}
    fingerprint = Source.of(inputs["examples"][0].uri).fingerprint
    name = storage.digest(uris, fingerprint, properties["config"], properties["code"])
    return os.path.join(properties["root"], "checkpoints", name)
