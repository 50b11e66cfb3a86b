"""Which earlier model a run builds on, and which it must beat.

The standard resolver takes the last blessed model. That may never have been pushed, may have been
rolled back, and on a second run of one day has already trained on that day.
"""

from collections.abc import Callable
from typing import Any

from tfx.dsl.components.common.resolver import Resolver, ResolverStrategy
from tfx.types import Artifact, BaseChannel, Channel
from tfx.types.standard_artifacts import Model, PushedModel

from fwfm_keras.store import files
from tfx_pipeline.components.base import Artifacts
from tfx_pipeline.state import history


class PreviousStrategy(ResolverStrategy):
    def resolve_artifacts(self, store: Any, input_dict: Artifacts) -> Artifacts:
        (examples,) = input_dict["examples"]

        def is_earlier(model: Artifact) -> bool:
            if examples.span:
                return model.get_int_custom_property("span") < examples.span
            key = "input_fingerprint"
            return model.get_string_custom_property(key) != examples.get_string_custom_property(key)

        return _last_served(input_dict, is_earlier)


class BaselineStrategy(ResolverStrategy):
    def resolve_artifacts(self, store: Any, input_dict: Artifacts) -> Artifacts:
        (candidate,) = input_dict["candidate"]
        return _last_served(input_dict, lambda model: model.id != candidate.id)


def previous_resolver(examples: BaseChannel) -> Resolver:
    """Returns a resolver whose `model` is the last served one that was trained on earlier data.

    Args:
        examples: ExampleGen's output in this run.
    """
    return _resolver(PreviousStrategy, examples=examples).with_id("PreviousModel")


def baseline_resolver(candidate: BaseChannel) -> Resolver:
    """Returns a resolver whose `model` is the last served one, other than the candidate.

    Args:
        candidate: the Trainer's model in this run.
    """
    return _resolver(BaselineStrategy, candidate=candidate).with_id("BaselineModel")


def _resolver(strategy: type[ResolverStrategy], **inputs: BaseChannel) -> Resolver:
    return Resolver(strategy, model=Channel(type=Model), pushes=Channel(type=PushedModel), **inputs)


def _last_served(inputs: Artifacts, suits: Callable[[Artifact], bool]) -> Artifacts:
    models = {model.id: model for model in inputs["model"]}
    artifacts = (artifact.mlmd_artifact for artifact in (*inputs["model"], *inputs["pushes"]))
    served = (models[model.id] for model in history.served_models(artifacts))
    found = next((model for model in served if suits(model) and files.exists(model.uri)), None)
    return {key: [] for key in inputs} | {"model": [found] if found else []}
