"""Connects the components. This runs nothing."""

import tensorflow as tf
from tfx import components as stock
from tfx.dsl.components.base.base_node import BaseNode
from tfx.dsl.components.common.resolver import Resolver
from tfx.dsl.input_resolution.strategies.latest_blessed_model_strategy import (
    LatestBlessedModelStrategy,
)
from tfx.orchestration.pipeline import Pipeline
from tfx.proto import infra_validator_pb2
from tfx.types import BaseChannel, Channel
from tfx.types.standard_artifacts import Model, ModelBlessing

from fwfm_keras import InputError
from fwfm_keras.config import Config
from fwfm_keras.config.pipeline import Infra
from fwfm_keras.data import find_rates
from fwfm_keras.store.files import Location
from tfx_pipeline import components
from tfx_pipeline.components import records, scoring, search
from tfx_pipeline.components.verdict import slice_column
from tfx_pipeline.state import history
from tfx_pipeline.state.workspace import Workspace

# Beam's default runner downloads a program, and without an image TFX builds a package of itself.
_BEAM_DEFAULTS = {"--runner": "FnApiRunner", "--sdk_container_image": "unused"}


def create_pipeline(
    config: Config, output: Location | None = None, *, kubeflow: bool = False
) -> Pipeline:
    """Returns the TFX pipeline for a configuration, for any of TFX's runners.

    Args:
        config: the run's configuration.
        output: the TF Serving model folder. The default is `saved_models/<name>`.
        kubeflow: whether to use only what TFX can compile for Vertex AI Pipelines.
    """
    config = find_rates(config)
    workspace, options = Workspace.of(config, output), config.pipeline
    _check(config, workspace.root)
    nodes = []

    def add(node: BaseNode, *, after: BaseNode | None = None) -> BaseNode:
        if after:
            node.add_upstream_node(after)
        nodes.append(node)
        return node

    examples = add(components.ExampleGen(config, root=workspace.root)).outputs["examples"]
    # Before the other stages, so that a bad test file costs no training.
    tests = add(components.TestExampleGen(config)) if config.data.test else None
    described = add(components.StatisticsGen(config, examples=examples), after=tests)
    statistics = described.outputs["statistics"]
    schema = add(components.SchemaGen(config)).outputs["schema"]
    resolver = _last_blessed() if kubeflow else components.previous_resolver(examples)
    previous = add(resolver).outputs["model"]
    validator = components.ExampleValidator(
        config,
        examples=examples,
        statistics=statistics,
        schema=schema,
        previous_model=previous,
        output=workspace.output,
    )
    add(validator)

    warm = {"base_model": previous} if options.days and options.days.warm_start else {}
    transform = add(components.Transform(config, examples=examples, **warm), after=validator)
    data = {"examples": examples, "transform_graph": transform.outputs["transform_graph"]}
    tuned = {}
    if options.tune:
        tuner = add(components.Tuner(config, **data))
        tuned["hyperparameters"] = tuner.outputs["best_hyperparameters"]
    trainer = components.Trainer(
        config,
        root=workspace.root,
        output=workspace.output,
        statistics=statistics,
        **data,
        **warm,
        **tuned,
    )
    model = add(trainer).outputs["model"]

    evaluator = components.Evaluator(
        config,
        examples=examples,
        model=model,
        output=workspace.output,
        **({"test_examples": tests.outputs["examples"]} if tests else {}),
    )
    blessings = {"model_blessing": add(evaluator).outputs["blessing"]}
    if options.infra:
        infra = add(_infra_validator(options.infra, model, examples))
        blessings["infra_blessing"] = infra.outputs["blessing"]
    pusher = add(components.Pusher(config, output=workspace.output, model=model, **blessings))
    if options.score:
        unlabelled = add(components.ScoreExampleGen(config), after=pusher).outputs["examples"]
        add(components.bulk_inferrer(unlabelled, model, list(config.data.labels)))

    given = {argument.partition("=")[0] for argument in options.beam_args}
    defaults = [f"{flag}={value}" for flag, value in _BEAM_DEFAULTS.items() if flag not in given]
    return Pipeline(
        workspace.name,
        workspace.root,
        metadata_connection_config=None if kubeflow else history.connection_config(workspace),
        components=nodes,
        # Vertex AI runs no drivers, so its cache would not notice a new day's files.
        enable_cache=not kubeflow,
        beam_pipeline_args=[*defaults, *options.beam_args],
    )


def _check(config: Config, root: str) -> None:
    """Finds mistakes that would otherwise appear only after training, or never."""
    scheme, is_url, _ = root.partition("://")
    if is_url and scheme not in tf.io.gfile.get_registered_schemes():
        raise InputError(
            f"TFX cannot keep its artifacts in {root}, because TensorFlow cannot read {scheme}:// "
            "URLs. Set `pipeline.root` to a local folder or a gs:// URL."
        )
    options, gates = config.pipeline, config.pipeline.gates
    if options.days and config.data.validation:
        raise InputError(
            "`pipeline.days` evaluates on a fraction of the newest day. Remove `data.validation`."
        )
    if config.train.distribute == "multi_worker":
        raise InputError(
            "train.distribute: the pipeline's Trainer is one process, so use `mirrored`. Several "
            "workers can each run `fwfm train`, or `tfx_pipeline.modules.run_fn`."
        )
    for name in gates.data.ignore:
        if name not in config.fields and name not in config.columns:
            raise InputError(f"pipeline.gates.data.ignore: {name!r} is not a field.")
    columns = records.example_columns(config)
    for limits in gates.model.slices:
        if columns.get(slice_column(config, limits)) != "token":
            raise InputError(f"pipeline.gates.model.slices: {limits.field!r} is not a token field.")
    if "auc" not in config.task.metric_names and any(
        limits.min_auc is not None
        for limits in (gates.model, *gates.model.slices, *gates.model.labels.values())
    ):
        raise InputError(f"pipeline.gates.model: a {config.task.name} has no AUC. Use `max_loss`.")
    for name in options.score.keys if options.score else ():
        if name in scoring.score_names(list(config.data.labels)):
            raise InputError(f"pipeline.score.keys: {name!r} is the name that a score will have.")
    for key, choices in (options.tune.space if options.tune else {}).items():
        for choice in choices:
            search.apply(config, {key: choice})


def _last_blessed() -> Resolver:
    channels = {"model": Channel(type=Model), "model_blessing": Channel(type=ModelBlessing)}
    return Resolver(LatestBlessedModelStrategy, **channels).with_id("PreviousModel")


def _infra_validator(
    infra: Infra, model: BaseChannel, examples: BaseChannel
) -> stock.InfraValidator:
    server = infra_validator_pb2.ServingSpec()
    server.tensorflow_serving.tags.append(infra.serving_version)
    (server.local_docker if infra.engine == "docker" else server.kubernetes).SetInParent()
    requests = infra_validator_pb2.RequestSpec(split_name=records.EVAL, num_examples=3)
    requests.tensorflow_serving.signature_names.append("serving_default")
    return stock.InfraValidator(model, server, examples, requests)
